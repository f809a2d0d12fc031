import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import type { HttpMethod } from "effect/http/HttpMethod"
import type * as Scope from "effect/Scope"
import { shortHash } from "../../internal/ids.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { LiveAttempt } from "../../runtime/supervisor/LiveAttempt.ts"
import { bytesOf, defaultMaxBytes } from "../content.ts"
import { discard } from "../transfer/checkpoint.ts"
import { deliver } from "../transfer/deliver.ts"
import { localVolume } from "../transfer/localVolume.ts"
import type { FileError } from "../transfer/Volume.ts"
import { makeTokens, type OAuth2, type Tokens } from "./auth.ts"
import { checkOptions } from "./checkOptions.ts"
import { decodeBody } from "./decodeBody.ts"
import { byVerb, type Definitions, definitionsOf, type Request, type StoredReply, type Verb } from "./definitions.ts"
import { urlSource } from "./download.ts"
import { type Connection, exchange } from "./exchange.ts"
import { checking } from "./invalid.ts"
import { encodeMultipart } from "./multipart.ts"
import { mayRepeatKey, noRepeat, type Repeat, Repeats } from "./repeats.ts"
import { hasLargeInteger, isSuccess } from "./reply.ts"
import { labelOf } from "./request.ts"
import { failWithStatus, readBody, readExcerpt } from "./response.ts"
import { type Options, parseUrl, resolveUrl, type Server, toServer } from "./server.ts"
import { type Hop, makeTransport, type Transport } from "./transport.ts"

const fromFileError = ({ category, code, message }: FileError): RestError =>
  new RestError({ category, code, message, noEffect: true })

const sendsKey = (server: Server, verb: Verb): boolean =>
  server.idempotencyHeader !== undefined && (verb === "post" || verb === "patch")

/** Escapes an idempotency key. A caller's own may have characters that a header cannot hold, or spaces at its ends. */
const toKeyHeader = (key: string): string => key.replace(/[^!-$&-~]/gu, encodeURIComponent)

const toHop = Effect.fnUntraced(function* (
  server: Server,
  verb: Verb,
  request: Request,
  attempt: Pick<Attempt, "idempotencyKey">
) {
  const url = yield* checking(() => resolveUrl(server, request.url))
  const headers = { ...request.headers }
  // A media type that is set on the handler wins over these defaults.
  const own = url.origin === server.origin ? server.headers : {}
  if (request.as === "json" && own.accept === undefined) headers.accept ??= "application/json"
  if (request.bodyType !== undefined) headers["content-type"] ??= own["content-type"] ?? request.bodyType
  if (sendsKey(server, verb)) headers[server.idempotencyHeader!] ??= toKeyHeader(attempt.idempotencyKey)
  const hop: Hop = {
    method: verb.toUpperCase() as HttpMethod,
    url,
    headers,
    body: request.body && bytesOf(request.body)
  }
  if (request.parts === undefined) return hop
  const boundary = `pulse-${shortHash(attempt.idempotencyKey)}`
  headers["content-type"] = `multipart/form-data; boundary=${boundary}`
  return { ...hop, body: yield* Effect.mapError(encodeMultipart(request.parts, boundary), fromFileError) }
})

/** The headers to keep in history: no cookies, and no credential that another header, such as a link, repeats. */
const storedHeaders = ({ credentials }: Server, response: HttpClientResponse): StoredReply["headers"] => {
  const { "set-cookie": _, ...headers }: Record<string, string> = response.headers
  for (const name in headers) headers[name] = credentials.scrub(headers[name]!)
  return headers
}

const keyInUse = {
  category: "SERVICE_UNAVAILABLE",
  why: "an earlier request with its idempotency key may still be running"
} as const

const call = Effect.fnUntraced(function* (
  connection: Connection,
  verb: Verb,
  request: Request,
  attempt: Pick<Attempt, "idempotencyKey">,
  repeat: Repeat
): Effect.fn.Return<StoredReply, RestError, Scope.Scope> {
  const { server } = connection
  const errorContext = { label: labelOf(verb, request), secrets: server.configured }
  const { hasActed, response } = yield* toHop(server, verb, request, attempt).pipe(
    Effect.flatMap((hop) => exchange(connection, errorContext, hop, request)),
    Effect.tapError((error) => (error.noEffect ? repeat.didNothing : Effect.void))
  )
  const { status } = response
  yield* Effect.annotateCurrentSpan("http.response.status_code", status)
  if (status >= 400 && status < 500 && !hasActed) yield* repeat.didNothing
  const { accept, statuses } = request
  const isDeleted = verb === "delete" && (status === 404 || status === 410) && repeat.mayHaveActed
  const isAccepted = accept?.includes(status)
  if (!isAccepted && (statuses?.[status] !== undefined || !(isSuccess(status) || isDeleted))) {
    const isKeyInUse = status === 409 && !hasActed && mayRepeatKey(server, request, sendsKey(server, verb), repeat)
    return yield* failWithStatus(errorContext, response, {
      statuses,
      hasActed,
      meaning: isKeyInUse ? keyInUse : undefined
    })
  }
  const reply = { status, headers: storedHeaders(server, response) }
  if (verb === "head" || status === 304 || (isDeleted && !isAccepted))
    return yield* Effect.as(readExcerpt(errorContext, response), reply)
  const bytes = yield* readBody(errorContext, response, request.maxBytes ?? defaultMaxBytes)
  const body = bytes.length === 0 ? undefined : yield* decodeBody(errorContext, response, bytes, request.as)
  return body === undefined ? reply : { ...reply, body, ...(hasLargeInteger(body) && { exact: true }) }
})

const tokensFor = Effect.fnUntraced(function* (
  server: Server,
  transport: Transport,
  oauth2: OAuth2
): Effect.fn.Return<Tokens, RestError> {
  const url = yield* checking(() => parseUrl("tokenUrl", String(oauth2.tokenUrl)))
  const errorContext = { label: "POST to tokenUrl", secrets: server.configured }
  const post = Effect.fnUntraced(function* (headers: Record<string, string>, text: string) {
    const response = yield* transport(errorContext, { method: "POST", url, headers, body: bytesOf({ text }) })
    if (!isSuccess(response.status)) return yield* failWithStatus(errorContext, response)
    return new TextDecoder().decode(yield* readBody(errorContext, response, 1024 * 1024))
  }, Effect.scoped)
  return yield* makeTokens(oauth2, post, (secret) => {
    server.configured.add(secret)
    server.credentials.add(secret)
  })
})

/** The handlers of a REST client. */
export const handlersOf = Effect.fnUntraced(function* (
  name: string,
  options: Options
): Effect.fn.Return<ReadonlyArray<Handler>, RestError, HttpClient.HttpClient> {
  const { auth, onProgress } = options
  yield* checking(() => checkOptions(options))
  const server = yield* checking(() => toServer(options))
  const transport = makeTransport(options.client ?? (yield* HttpClient.HttpClient))
  const tokens = auth !== undefined && "oauth2" in auth ? yield* tokensFor(server, transport, auth.oauth2) : undefined
  const connection = { server, transport, tokens }
  const activities = definitionsOf(name)
  const repeats = new Repeats()
  const handlers: Record<keyof Definitions, Handler> = {
    ...byVerb((verb) =>
      activities[verb].implement((request, attempt) =>
        call(
          connection,
          verb,
          request,
          attempt,
          verb === "get" || verb === "head" ? noRepeat : repeats.begin(attempt as LiveAttempt)
        )
      )
    ),
    download: activities.download.implement(
      Effect.fnUntraced(function* ({ destination, request }, attempt) {
        const errorContext = { label: labelOf("get", request), secrets: server.configured }
        const hop = yield* toHop(server, "get", request, attempt)
        const wantsGzip = /\.(gz|gzip|tgz|svgz)$/i.test(destination.to)
        const source = urlSource(connection, errorContext, { ...hop, wantsGzip }, request.statuses)
        const delivery = deliver({ source, target: yield* localVolume, destination, attempt, onProgress })
        return yield* Effect.catchTag(delivery, "FileError", fromFileError)
      })
    ),
    discard: activities.discard.implement((leftovers) =>
      Effect.flatMap(localVolume, (disk) => discard(disk, leftovers))
    )
  }
  return Object.values(handlers)
})
