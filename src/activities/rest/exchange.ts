import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpTraceContext from "effect/http/HttpTraceContext"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import * as Tracer from "effect/Tracer"
import { isRateLimited } from "../../policy/retryAfter.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { Connection } from "./connection.ts"
import type { Request } from "./definitions.ts"
import { type ErrorContext, type RawReply, readExcerpt } from "./response.ts"
import { removeCredentials, removeOwnQuery, type Server } from "./server.ts"
import type { Hop } from "./transport.ts"

/** A request that is redirected more often than this fails with `TOO_MANY_REDIRECTS`. */
const maxRedirects = 10

/** The only headers that follow a redirect or a next page to another origin. */
const crossOriginHeaders = ["accept", "accept-encoding", "content-type", "range", "if-range"]

const withQuery = (url: URL, query: Server["query"]): URL => {
  if (query.length === 0) return url
  const copy = new URL(url)
  // Setting a parameter would encode the others anew.
  for (const [name] of query) if (copy.searchParams.has(name)) copy.searchParams.delete(name)
  copy.search += (copy.search && "&") + new URLSearchParams(query as Array<[string, string]>).toString()
  return copy
}

/** Some APIs answer a dead token with a 403. Others use that status for a rate limit, which no new token lifts. */
const isForbidden = ({ headers, status }: RawReply): boolean =>
  status === 403 && !isRateLimited(status, (name) => headers[name])

/** Sends a request to the handler's own origin, with its credentials. A refused token is replaced once. */
const sendWithCredentials = Effect.fnUntraced(function* (
  { server, tokens, transport }: Connection,
  errorContext: ErrorContext,
  hop: Hop
) {
  const context = yield* Effect.context<never>()
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  const trace =
    span?._tag === "Span" &&
    Context.get(context, HttpClient.TracerPropagationEnabled) &&
    HttpTraceContext.toHeaders(span)
  const url = withQuery(hop.url, server.query)
  const send = (token?: string): Effect.Effect<RawReply, RestError, Scope.Scope> =>
    transport(errorContext, {
      ...hop,
      url,
      headers: { ...trace, ...server.headers, ...(token && { authorization: `Bearer ${token}` }), ...hop.headers }
    })
  if (tokens === undefined) return yield* send()
  const token = yield* tokens.get
  const response = yield* send(token)
  const refusesToken = response.status === 401 || (isForbidden(response) && (yield* tokens.isSuspect(token)))
  if (!refusesToken) return response
  yield* readExcerpt(errorContext, response)
  yield* tokens.reject(token)
  const next = yield* tokens.get
  return yield* Effect.tap(send(next), (repeat) => tokens.noteRepeat(next, isForbidden(repeat)))
})

/** Clients give a header's bytes as Latin-1. A `Location` or a link is mostly UTF-8, and a proxy may have sent it twice. */
export const readReference = (header: string): string => {
  const location = /^(.+), \1$/.exec(header)?.[1] ?? header
  // Escaping the bytes, and the escapes that are there, lets `decodeURIComponent` check that they are UTF-8.
  const escaped = location.replace(/[%\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`)
  return Result.getOrElse(
    Result.try(() => decodeURIComponent(escaped)),
    () => location
  )
}

type Target = Pick<Hop, "url" | "headers">

/**
 * Applies the rules for following a URL that a server has named. Gives the URL and headers to send, or the reason for
 * not following it.
 */
export const follow = (server: Server, from: Target, url: URL | null): Target | string => {
  if (url === null || !/^https?:$/.test(url.protocol) || url.username !== "" || url.password !== "")
    return "to a URL that cannot be followed"
  if (from.url.protocol === "https:" && url.protocol === "http:") return "from HTTPS to HTTP"
  if (url.origin === from.url.origin) return { url, headers: from.headers }
  removeOwnQuery(server, url)
  removeCredentials(server, url)
  return { url, headers: Struct.pick(from.headers, crossOriginHeaders) as Hop["headers"] }
}

/** The request that a redirect asks for, or why it is not made. */
const redirected = (server: Server, hop: Hop, status: number, location: string): Hop | string => {
  const target = follow(server, hop, URL.parse(readReference(location), hop.url))
  if (typeof target === "string") return `a redirect ${target}`
  const reads = hop.method === "GET" || hop.method === "HEAD"
  // Browsers would send a GET instead, and a login page would look as if the write had succeeded.
  if (!reads && (status === 301 || status === 302))
    return `${status}, which does not say whether the ${hop.method} was carried out. Check baseUrl and auth, or pass accept: [${status}] if that is its success`
  const { headers, url } = target
  const becomesGet = !reads && status === 303
  return becomesGet
    ? { method: "GET", url, headers: Struct.omit(headers, ["content-type"]), body: undefined }
    : { ...hop, url, headers }
}

/** The last response of an exchange. */
export interface Exchanged {
  readonly response: RawReply
  /** A write was answered with a redirect to its result, and this is the response to the GET for that. */
  readonly hasActed: boolean
  /** Where the response came from. */
  readonly url: URL
}

/**
 * Sends a request and follows its redirects. Credentials are sent only until a redirect first leaves the handler's
 * origin.
 */
export const exchange = Effect.fnUntraced(function* (
  connection: Connection,
  errorContext: ErrorContext,
  first: Hop,
  { accept, statuses }: Pick<Request, "accept" | "statuses">
): Effect.fn.Return<Exchanged, RestError, Scope.Scope> {
  const { server, transport } = connection
  let isOwnOrigin = true
  for (let hop = first, count = 0; ; count++) {
    isOwnOrigin &&= hop.url.origin === server.origin
    const sent = isOwnOrigin ? sendWithCredentials(connection, errorContext, hop) : transport(errorContext, hop)
    // Drops `noEffect` after a redirect, because the first request may have taken effect.
    const response = yield* count === 0
      ? sent
      : Effect.mapError(sent, ({ category, code, message }) => new RestError({ category, code, message }))
    const { headers, status } = response
    const isRedirect = [301, 302, 303, 307, 308].includes(status) && headers.location !== undefined
    if (!isRedirect || accept?.includes(status) || statuses?.[status] !== undefined)
      return { response, hasActed: hop.method !== first.method, url: hop.url }
    yield* readExcerpt(errorContext, response)
    const tooMany = count === maxRedirects
    const next = tooMany ? `more than ${maxRedirects} redirects` : redirected(server, hop, status, headers.location!)
    if (typeof next === "string") {
      const code = tooMany ? "TOO_MANY_REDIRECTS" : "BAD_REDIRECT"
      return yield* new RestError({
        category: "CLIENT_ERROR",
        code,
        status,
        message: `${errorContext.label} answered with ${next}.`
      })
    }
    hop = next
  }
})
