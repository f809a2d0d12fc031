// Opens a TCP connection through an HTTP or a SOCKS proxy, for NodeSftp and NodeRest.
import * as Data from "effect/Data"
import { once } from "node:events"
import * as Http from "node:http"
import * as Https from "node:https"
import { connect, isIPv6, type Socket } from "node:net"
import { SocksClient } from "socks"
import { safely } from "../internal/errors.ts"
import { messageOf } from "../internal/text.ts"
import { classify, fromStatus } from "../policy/Classification.ts"
import type { Problem } from "./endpoints.ts"
import { basic } from "./rest/auth.ts"
import { reveal, type Secret } from "./secret.ts"

/** A proxy gave no connection. The message has its address, and never its login. */
export class ProxyError extends Data.TaggedError("ProxyError")<Problem> {}

/** A proxy's URL, taken apart. */
export interface Proxy {
  readonly isSocks: boolean
  /** The proxy's URL, without the login. */
  readonly url: URL
  readonly username: string
  readonly password: string
}

/** The error message for a `proxy` option that `parseProxy` rejects. */
export const proxyProblem =
  'proxy must be a URL such as "http://user:password@host:3128" or "socks5://host:1080". Percent-encode its login.'

/** Reads the `proxy` option. */
export const parseProxy = (given: Secret | URL): Proxy | undefined =>
  safely(() => {
    const url = new URL(given instanceof URL ? given : reveal(given))
    if (!/^(https?|socks5h?):$/.test(url.protocol) || url.hostname === "") return undefined
    const [username, password] = [decodeURIComponent(url.username), decodeURIComponent(url.password)]
    return {
      isSocks: url.protocol.startsWith("socks"),
      url: new URL(`${url.protocol}//${url.host}`),
      username,
      password
    }
  })

/** The header that logs in to an HTTP proxy, if it has a login. */
export const proxyHeaders = ({ password, username }: Proxy): Record<string, string> =>
  username === "" ? {} : { "proxy-authorization": basic(username, password) }

const unbracketed = (host: string): string => host.replace(/^\[|\]$/g, "")

const failure = ({ url }: Proxy, { category, code }: Pick<Problem, "category" | "code">, what: string): ProxyError =>
  new ProxyError({ category, code, message: `The proxy ${url.host} ${what}`, noEffect: true })

const throughHttp = async (proxy: Proxy, host: string, port: number, signal: AbortSignal): Promise<Socket> => {
  const path = `${isIPv6(host) ? `[${host}]` : host}:${port}`
  const options = { method: "CONNECT", path, headers: { host: path, ...proxyHeaders(proxy) }, agent: false, signal }
  const request = (proxy.url.protocol === "https:" ? Https : Http).request(proxy.url, options).end()
  const [{ statusCode }, socket, head] = (await once(request, "connect")) as [Http.IncomingMessage, Socket, Buffer]
  if (statusCode === 200) return (socket.unshift(head), socket)
  socket.destroy()
  const advice = statusCode === 407 ? " Check the login in the option proxy." : ""
  throw failure(proxy, fromStatus(statusCode!), `answered ${statusCode} when it was asked for ${path}.${advice}`)
}

const throughSocks = async (proxy: Proxy, host: string, port: number, signal: AbortSignal): Promise<Socket> => {
  const address = { host: unbracketed(proxy.url.hostname), port: Number(proxy.url.port || 1080) }
  const socket = connect(address)
  signal.addEventListener("abort", () => socket.destroy())
  await once(socket, "connect", { signal })
  const login = { userId: proxy.username, password: proxy.password }
  return SocksClient.createConnection({
    command: "connect",
    proxy: { ...address, type: 5, ...login },
    destination: { host, port },
    existing_socket: socket
  }).then(
    () => socket,
    (error) => {
      const text = messageOf(error)
      const kind = /authentication|NotAllowed/i.test(text)
        ? ({ category: "AUTHENTICATION", code: "PROXY_REFUSED" } as const)
        : ({ category: "NETWORK", code: "PROXY_FAILED" } as const)
      throw failure(proxy, kind, `gave no connection to ${host}:${port}: ${text}`)
    }
  )
}

/** Connects to a host, whose name the proxy resolves. Listen to the socket at once: it may have begun to flow. */
export const tunnel = (proxy: Proxy, host: string, port: number, signal: AbortSignal): Promise<Socket> =>
  (proxy.isSocks ? throughSocks : throughHttp)(proxy, unbracketed(host), port, signal).then(
    (socket) => socket.setNoDelay(true),
    (error) => {
      if (error instanceof ProxyError) throw error
      const known = classify(error)
      const kind = known.category === "UNKNOWN" ? ({ category: "NETWORK", code: "PROXY_FAILED" } as const) : known
      throw failure(proxy, kind, `cannot be reached: ${messageOf(error)}`)
    }
  )
