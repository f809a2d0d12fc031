// The connections of one set of options.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { Socket } from "node:net"
import { createSecureContext, type SecureContext } from "node:tls"
import { buildConnector, type Dispatcher, Agent as UndiciAgent } from "undici"
import { unknownOption } from "../../../internal/options.ts"
import { messageOf } from "../../../internal/text.ts"
import type { RestError } from "../../../runtime/model/ServiceErrors.ts"
import { parseProxy, type Proxy, proxyHeaders, proxyProblem, tunnel } from "../../proxy.ts"
import { type Secret, withLineBreaks } from "../../secret.ts"
import { passOverContinue } from "../informational.ts"
import { invalid } from "../invalid.ts"
import type { Secrets } from "../../Secrets.ts"
import { addSocket } from "./idleSockets.ts"

/** The text or the bytes of a certificate or a key, and not its path. */
export type Pem = string | Uint8Array | Redacted.Redacted<string | Uint8Array>

/** A private authority, and a client certificate. Only the origins of `baseUrl` and `tokenUrl` get the certificate. */
export interface Tls {
  /** The authorities to trust, in place of the system's. */
  readonly ca?: Pem | undefined
  readonly cert?: Pem | undefined
  readonly key?: Pem | undefined
  /** A `.p12` or `.pfx` file, in place of `cert` and `key`. */
  readonly pfx?: Pem | undefined
  readonly passphrase?: Secret | undefined
  /** The name to expect in the server's certificate, if that is not the host of the URL. */
  readonly servername?: string | undefined
}

/** How to reach an API. */
export interface NetworkOptions {
  readonly tls?: Tls | undefined
  /** A URL such as `http://user:password@host:3128` or `socks5://host:1080`. No environment variable is read. */
  readonly proxy?: Secret | URL | undefined
}

/** Sends requests. */
export interface Agent {
  readonly dispatch: (
    url: URL,
    options: Omit<Dispatcher.DispatchOptions, "path">,
    handler: Dispatcher.DispatchHandler
  ) => void
  /** The error of a socket, while undici deals with it. */
  readonly socketError: () => Error | undefined
}

const tlsOptions: Record<keyof Tls, true> = {
  ca: true,
  cert: true,
  key: true,
  pfx: true,
  passphrase: true,
  servername: true
}

const connectTimeout = 20_000

const plain = (given: unknown): unknown => {
  const value = Redacted.isRedacted(given) ? Redacted.value(given) : given
  return value instanceof Uint8Array ? Buffer.from(value) : value
}

/**
 * Checks the TLS options now. Node accepts a certificate without its key, or an invalid authority, and fails only when
 * it connects.
 */
const tlsProblem = (tls: Tls): string | undefined => {
  const unknown = unknownOption(tls, tlsOptions)
  if (unknown !== undefined) return `tls has no option "${unknown}". It has ${Object.keys(tlsOptions).join(", ")}.`
  if ((tls.cert === undefined) !== (tls.key === undefined)) return "tls.cert and tls.key must be given together."
  const notPem = (["ca", "cert", "key"] as const).find(
    (name) => tls[name] !== undefined && !String(plain(tls[name])).includes("-----BEGIN ")
  )
  return notPem && `tls.${notPem} must be text that starts with "-----BEGIN", and not the path of its file.`
}

const contextOf = (tls: Tls): Effect.Effect<SecureContext, RestError> => {
  const problem = tlsProblem(tls)
  if (problem !== undefined) return invalid("INVALID_OPTION", problem)
  const { servername: _, ...material } = tls
  const unescaped = (value: unknown, name: string): unknown =>
    Predicate.isString(value) && name !== "passphrase" ? withLineBreaks(value) : value
  return Effect.try({
    try: () =>
      createSecureContext(
        Record.map(material as Record<string, unknown>, (value, name) => unescaped(plain(value), name))
      ),
    catch: (error) =>
      invalid("INVALID_OPTION", `tls cannot be used. Check the key and its passphrase: ${messageOf(error)}`)
  })
}

const throughProxy =
  (proxy: Proxy, direct: buildConnector.connector): buildConnector.connector =>
  (options, done) => {
    const isSecure = options.protocol === "https:"
    const port = Number(options.port) || (isSecure ? 443 : 80)
    const giveUp = new AbortController()
    const timer = setTimeout(() => giveUp.abort(), connectTimeout).unref()
    tunnel(proxy, options.hostname, port, giveUp.signal)
      .finally(() => clearTimeout(timer))
      .then(
        (httpSocket) => (isSecure ? direct({ ...options, httpSocket }, done) : done(null, httpSocket)),
        (error: Error) => done(error, null)
      )
  }

/** The origins of `baseUrl` and `tokenUrl`. Without a `baseUrl`, every origin counts as the API's. */
export interface OwnOrigins {
  readonly api: string | undefined
  readonly tokens: string | undefined
}

/** Makes an agent, whose connections are closed with the Scope. A proxy's login is added to `secrets`. */
export const makeAgent = Effect.fnUntraced(function* (
  { proxy: given, tls }: NetworkOptions,
  secrets: Secrets,
  own: OwnOrigins
): Effect.fn.Return<Agent, RestError, Scope.Scope> {
  const proxy = given === undefined ? undefined : parseProxy(given)
  if (given !== undefined && proxy === undefined) return yield* invalid("INVALID_OPTION", proxyProblem)
  const login = proxy ? proxyHeaders(proxy) : {}
  for (const secret of [proxy?.password, login["proxy-authorization"]?.slice("Basic ".length)])
    secrets.add(secret ?? "")
  const common = { timeout: connectTimeout, allowH2: false }
  const withCertificate = buildConnector({ ...common, ...(tls && { secureContext: yield* contextOf(tls) }) })
  const without = buildConnector({ ...common, ...(tls?.ca && { secureContext: yield* contextOf({ ca: tls.ca }) }) })
  // A client certificate is a credential, so it follows no redirect to another origin.
  const direct: buildConnector.connector = (options, done) => {
    const origin = `${options.protocol}//${options.host}`
    if (origin !== (own.api ?? origin)) return (origin === own.tokens ? withCertificate : without)(options, done)
    withCertificate({ ...options, ...(tls?.servername && { servername: tls.servername }) }, done)
  }

  let socketError: Error | undefined
  const watch = (socket: Socket | null): void => {
    socket?.prependListener("error", (error) => {
      socketError = error
      queueMicrotask(() => (socketError = undefined))
    })
  }
  // undici's own timeouts are turned off, so that only the activity's timeouts apply.
  const open = (connect: buildConnector.connector): Effect.Effect<Dispatcher, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const agent: UndiciAgent = new UndiciAgent({
          headersTimeout: 0,
          bodyTimeout: 0,
          allowH2: false,
          connect: (options, done) =>
            connect(options, (...result) => {
              const [, socket] = result
              watch(socket)
              if (socket) addSocket(socket, agent)
              done(...result)
              socket?.prependOnceListener("readable", () => passOverContinue(socket))
            })
        })
        return agent
      }),
      (agent) => Effect.promise(() => agent.destroy())
    )
  const agent = yield* open(proxy ? throughProxy(proxy, direct) : direct)
  // Many proxies allow a tunnel only to port 443, and all take a plain request with its whole URL.
  const toProxy = proxy && !proxy.isSocks ? yield* open(buildConnector(common)) : undefined
  return {
    dispatch(url, options, handler) {
      const path = url.pathname + url.search
      if (toProxy === undefined || url.protocol === "https:")
        return void agent.dispatch({ ...options, origin: url.origin, path }, handler)
      const headers = { host: url.host, ...options.headers, ...login } as Record<string, string>
      toProxy.dispatch({ ...options, origin: proxy!.url.origin, path: url.origin + path, headers }, handler)
    },
    socketError: () => socketError
  }
})
