// One attempt at a verb.
import * as Effect from "effect/Effect"
import type { HttpMethod } from "effect/http/HttpMethod"
import type * as Scope from "effect/Scope"
import { shortHash } from "../../internal/ids.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import type { RestError } from "../../runtime/model/ServiceErrors.ts"
import { bytesOf, defaultMaxBytes } from "../content.ts"
import type { Connection } from "./connection.ts"
import { RedactedValues, secretsOf } from "./credentials.ts"
import { decodeBody } from "./decodeBody.ts"
import { actsEachTime, type Request, type StoredReply, type Verb } from "./definitions.ts"
import { exchange } from "./exchange.ts"
import { checking, fromFileError } from "./invalid.ts"
import { targetOf, whereNext } from "./link.ts"
import { encodeMultipart } from "./multipart.ts"
import { mayRepeatKey, type Repeat } from "./repeats.ts"
import { hasLargeInteger, isSuccess } from "./reply.ts"
import { labelOf } from "./request.ts"
import { type ErrorContext, failWithStatus, type RawReply, readBody, readExcerpt } from "./response.ts"
import type { Server } from "./server.ts"
import type { Hop, StreamedBody } from "./transport.ts"

const sendsKey = (server: Server, verb: Verb): boolean => server.idempotencyHeader !== undefined && actsEachTime(verb)

/** Escapes an idempotency key. A caller's key may have characters that a header cannot hold, or spaces at its ends. */
const toKeyHeader = (key: string): string => key.replace(/[^!-$&-~]/gu, encodeURIComponent)

/** The first request of a call. */
export const toHop = Effect.fnUntraced(function* (
  server: Server,
  verb: Verb,
  request: Request,
  attempt: Pick<Attempt, "idempotencyKey">
) {
  const { headers: given, url } = yield* checking(() => targetOf(server, request))
  const headers = { ...given }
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
const storedHeaders = ({ credentials }: Server, response: RawReply): StoredReply["headers"] => {
  const headers: Record<string, string> = {}
  for (const name of Object.keys(response.headers))
    if (name !== "set-cookie") headers[name] = credentials.scrub(response.headers[name]!)
  return headers
}

const keyInUse = {
  category: "SERVICE_UNAVAILABLE",
  why: "an earlier request with its idempotency key may still be running"
} as const

/** The label by which errors name a request, and the secrets that they hide. */
export const errorContextOf = ({ configured }: Server, verb: Verb, request: Request): Effect.Effect<ErrorContext> =>
  Effect.map(Effect.service(RedactedValues), (redacted) => ({
    label: labelOf(verb, request),
    secrets: configured.including(() => secretsOf(request, redacted))
  }))

/** The statuses above 4xx which say that the server has not carried a request out. */
const refusals = [501, 503, 505]

/** Sends a request and reads its reply. `streamed` replaces the request's body. */
export const call = Effect.fnUntraced(function* (
  connection: Connection,
  verb: Verb,
  request: Request,
  attempt: Pick<Attempt, "idempotencyKey">,
  repeat: Repeat,
  streamed?: StreamedBody
): Effect.fn.Return<StoredReply, RestError, Scope.Scope> {
  const { server } = connection
  const errorContext = yield* errorContextOf(server, verb, request)
  const { hasActed, response, url } = yield* toHop(server, verb, request, attempt).pipe(
    Effect.flatMap((hop) => exchange(connection, errorContext, streamed ? { ...hop, body: streamed } : hop, request)),
    Effect.tapError((error) => (error.noEffect ? repeat.didNothing : Effect.void))
  )
  const { status } = response
  yield* Effect.annotateCurrentSpan("http.response.status_code", status)
  if (status >= 400 && status < 500 && !hasActed) yield* repeat.didNothing
  const { accept, statuses } = request
  const isRefusal =
    refusals.includes(status) || ["SERVICE_UNAVAILABLE", "RATE_LIMITED"].includes(statuses?.[status] ?? "")
  if (isRefusal && !hasActed) yield* repeat.wasRefused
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
  const isPage = request.paging !== undefined || request.findsNext
  const next = isPage && (yield* checking(() => whereNext(server, errorContext.label, request, response, url)))
  const reply = { status, headers: storedHeaders(server, response), ...next }
  if (verb === "head" || status === 304 || (isDeleted && !isAccepted))
    return yield* Effect.as(readExcerpt(errorContext, response), reply)
  const bytes = yield* readBody(errorContext, response, request.maxBytes ?? defaultMaxBytes)
  const body = bytes.length === 0 ? undefined : yield* decodeBody(errorContext, response, bytes, request.as)
  return body === undefined ? reply : { ...reply, body, ...(hasLargeInteger(body) && { exact: true }) }
})
