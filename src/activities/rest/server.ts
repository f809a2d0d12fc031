import type * as HttpClient from "effect/http/HttpClient"
import * as Redacted from "effect/Redacted"
import { withoutSlash } from "../../internal/paths.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { reveal, type Secret } from "../secret.ts"
import type { OnProgress } from "../transfer/Transfer.ts"
import { type Auth, basic } from "./auth.ts"
import { invalid } from "./invalid.ts"
import { checkHeader } from "./request.ts"
import { Secrets } from "../Secrets.ts"

/**
 * Where an API is, and what goes with every request to it. An unknown option, an empty credential or two kinds of
 * `auth` fail the Layer with `INVALID_OPTION`.
 */
export interface Options {
  /** The URL that each call's URL is appended to. Without it, calls must give whole URLs, and carry no credentials. */
  readonly baseUrl?: Secret | URL | undefined
  readonly auth?: Auth | undefined
  /**
   * Headers for every request. A call's own headers win, and a `Content-Type` here replaces the default for a `body`.
   * Errors hide a value that is `Redacted`, or whose name suggests a credential.
   */
  readonly headers?: Readonly<Record<string, Secret>> | undefined
  /** Query parameters for every request. Errors hide their values. */
  readonly query?: Readonly<Record<string, Secret>> | undefined
  /**
   * The header in which POST and PATCH carry a key that is the same on every attempt. `"Idempotency-Key"` by default.
   * `false` sends no key.
   */
  readonly idempotencyHeader?: string | false | undefined
  /** Takes the place of the `HttpClient` service, where one API needs a proxy or a client certificate of its own. */
  readonly client?: HttpClient.HttpClient | undefined
  /** Called with the progress of each `download`. */
  readonly onProgress?: OnProgress | undefined
}

/** A handler's options, ready for use. */
export interface Server {
  readonly origin: string | undefined
  /** The base URL without its login, its query and a closing slash. */
  readonly prefix: string | undefined
  /** `headers` and `query` are sent to `origin` only. */
  readonly headers: Readonly<Record<string, string>>
  readonly query: ReadonlyArray<readonly [string, string]>
  readonly idempotencyHeader: string | undefined
  /** The credentials, which are hidden in the headers of a reply. */
  readonly credentials: Secrets
  /** The credentials and the path of the base URL, which are hidden in errors. */
  readonly configured: Secrets
}

/** Parses an HTTP URL. The error does not show it, because it may hold a secret. */
export const parseUrl = (what: string, text: string, base?: URL): URL => {
  const url = URL.parse(text, base)
  if (url?.protocol === "http:" || url?.protocol === "https:") return url
  throw invalid("INVALID_URL", `${what} is not a valid URL that starts with http:// or https://.`)
}

const credentialName = /auth|token|key|secret|passw|cookie|session|signature|credential|jwt/i

/** Throws a `RestError` that names an invalid option. */
export const toServer = (options: Options): Server => {
  const { auth, baseUrl, idempotencyHeader = "Idempotency-Key" } = options
  const base =
    baseUrl === undefined ? undefined : parseUrl("baseUrl", baseUrl instanceof URL ? baseUrl.href : reveal(baseUrl))
  if (base === undefined && (auth ?? options.headers ?? options.query) !== undefined) {
    throw invalid("INVALID_URL", "auth, headers and query are sent only to the origin of baseUrl. Set baseUrl.")
  }
  const [credentials, configured] = [new Secrets(), new Secrets()]
  const hide = (value: Secret, isCredential = Redacted.isRedacted(value)): string => {
    // A secret read from a file tends to end in a line break.
    const text = reveal(value).trim()
    for (const secrets of isCredential ? [credentials, configured] : [configured]) secrets.add(text)
    return text
  }
  const headers: Record<string, string> = {}
  const query = [...(base?.searchParams ?? [])].map(([name, value]) => [name, hide(value, true)] as const)
  const twice = (name: string): RestError =>
    invalid("INVALID_OPTION", `Two of auth, headers and a login in baseUrl set the header "${name}". Keep one.`)
  const setHeader = (name: string, value: string): void => {
    const key = checkHeader(name, value)
    if (Object.hasOwn(headers, key)) throw twice(key)
    headers[key] = value
  }
  const setLogin = (username: string, password: string): void => {
    hide(password || username, true)
    setHeader("authorization", basic(username, password))
    hide(headers.authorization!.slice("Basic ".length), true)
  }

  const path = withoutSlash(base?.pathname ?? "")
  for (const segment of [path, ...path.split("/").filter((each) => each.length >= 12)])
    hide(segment, Redacted.isRedacted(baseUrl))
  if (base?.username) setLogin(hide(decodeURIComponent(base.username)), decodeURIComponent(base.password))
  for (const [name, value] of Object.entries(options.headers ?? {}))
    setHeader(name, Redacted.isRedacted(value) || credentialName.test(name) ? hide(value, true) : value.trim())
  for (const [name, value] of Object.entries(options.query ?? {})) query.push([name, hide(value, true)])
  if (auth !== undefined && "bearer" in auth) setHeader("authorization", `Bearer ${hide(auth.bearer, true)}`)
  if (auth !== undefined && "basic" in auth) setLogin(reveal(auth.basic.username), reveal(auth.basic.password))
  if (auth !== undefined && "apiKey" in auth) {
    if ("header" in auth.apiKey) setHeader(auth.apiKey.header, hide(auth.apiKey.value, true))
    else query.push([auth.apiKey.query, hide(auth.apiKey.value, true)])
  }
  if (auth !== undefined && "oauth2" in auth && "authorization" in headers) throw twice("authorization")
  return {
    origin: base?.origin,
    prefix: base && base.origin + path,
    headers,
    query,
    idempotencyHeader: idempotencyHeader === false ? undefined : checkHeader(idempotencyHeader, ""),
    credentials,
    configured
  }
}

/** The whole URL of a call. */
export const resolveUrl = ({ prefix }: Server, url: string): URL => {
  if (/^[a-z][a-z\d+.-]*:\/\//i.test(url)) return parseUrl("The call's URL", url)
  if (prefix === undefined)
    throw invalid("INVALID_URL", "The call's URL is not a whole one, and its handler has no baseUrl.")
  return parseUrl("The call's URL", /^($|[/?])/.test(url) ? prefix + url : `${prefix}/${url}`)
}

/** Takes the credentials that a server has echoed out of a URL that is to be stored. The handler sends its own. */
export const removeCredentials = ({ credentials }: Server, url: URL): void => {
  const echoed = [...url.searchParams].filter(([name, value]) => credentialName.test(name) && credentials.has(value))
  for (const [name, value] of echoed) url.searchParams.delete(name, value)
}

/** Takes the handler's own query out of a URL that a server has sent, since that may be a credential. */
export const removeOwnQuery = ({ query }: Server, url: URL): void => {
  for (const [name, value] of query) if (url.searchParams.has(name, value)) url.searchParams.delete(name, value)
}
