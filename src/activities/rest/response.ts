// Reads responses, and turns what went wrong into a `RestError`.
import * as Bytes from "effect/Bytes"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { oneLine } from "../../internal/text.ts"
import { type Category, fromStatus } from "../../policy/Classification.ts"
import { isRateLimited, retryAfterMillis } from "../../policy/retryAfter.ts"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import { decodeAs } from "../content.ts"
import { codingsOf } from "./contentEncoding.ts"
import type { Request } from "./definitions.ts"
import { charsetOf } from "./mediaType.ts"
import { excerptLength, isSuccess } from "./reply.ts"
import type { Secrets } from "../Secrets.ts"

/** What an error needs to know about its request. `label` names the request, without the handler's part of its URL. */
export interface ErrorContext {
  readonly label: string
  readonly secrets: Pick<Secrets, "scrub">
}

/**
 * A response whose body may be read once, through either `body` or `whole`. The body is decompressed, and is empty if
 * the response has none.
 */
export interface RawReply {
  readonly status: number
  readonly headers: Readonly<Record<string, string | undefined>>
  readonly body: () => Stream.Stream<Uint8Array, RestError>
  readonly whole: Effect.Effect<Uint8Array, RestError>
}

/** The error for a body that could not be read to its end. `message` says why. */
export const brokenReply = (message: string): RestError =>
  new RestError({ category: "NETWORK", code: "BROKEN_REPLY", message })

/** The length of the body that will be read, if it is stated. */
export const lengthOf = (response: RawReply): number | undefined => {
  const { "content-length": length = "" } = response.headers
  return /^\d+$/.test(length) && codingsOf(response).length === 0 ? Number(length) : undefined
}

/** Reads chunks into `chunks` until there are more than `limit` bytes, and says whether that happened. */
const readInto = (
  chunks: Array<Uint8Array>,
  body: Stream.Stream<Uint8Array, RestError>,
  limit: number
): Effect.Effect<boolean, RestError> => {
  let size = 0
  const keep = (chunk: Uint8Array): Effect.Effect<boolean> => {
    chunks.push(chunk)
    return Effect.succeed((size += chunk.length) <= limit)
  }
  return Effect.map(Stream.runForEachWhile(body, keep), () => size > limit)
}

/** Reads a whole body, and stops as soon as it is known to be too long. */
export const readBody = (
  errorContext: ErrorContext,
  response: RawReply,
  limit: number
): Effect.Effect<Uint8Array, RestError> => {
  const tooLarge = (): RestError =>
    new RestError({
      category: "VALIDATION",
      code: "REPLY_TOO_LARGE",
      status: response.status,
      message: `${errorContext.label} answered with more than ${limit} bytes. Use download, or raise maxBytes.`
    })
  const length = lengthOf(response)
  if (length !== undefined) return length > limit ? tooLarge() : response.whole
  const chunks: Array<Uint8Array> = []
  return Effect.flatMap(readInto(chunks, response.body(), limit), (over) =>
    over ? tooLarge() : Effect.succeed(Bytes.concat(chunks))
  )
}

/**
 * Reads the start of a body for an error message. Only the status matters, so this never fails and waits at most 1s.
 */
export const readExcerpt = Effect.fnUntraced(function* (errorContext: ErrorContext, response: RawReply) {
  const chunks: Array<Uint8Array> = []
  // This reads well past the excerpt, so that a secret at the excerpt's end is whole and can be scrubbed.
  yield* Effect.ignore(Effect.timeout(readInto(chunks, response.body(), 8 * excerptLength), "1 second"))
  const text = Result.try(() =>
    decodeAs(charsetOf(response.headers["content-type"]) ?? "utf-8", Bytes.concat(chunks), false)
  )
  return errorContext.secrets
    .scrub(Result.getOrElse(text, () => ""))
    .slice(0, excerptLength)
    .toWellFormed()
})

/** What a status means for one request, where that differs from its usual meaning. */
export interface StatusContext {
  readonly statuses?: Request["statuses"]
  /** Replaces the status's usual category, and `why` explains that. The caller's `statuses` still win. */
  readonly meaning?: { readonly category: Category; readonly why: string } | undefined
  /** The write was answered with a redirect to its result, so it has taken effect even if reading the result fails. */
  readonly hasActed?: boolean
}

/** Fails with the error for a status that the call does not accept. */
export const failWithStatus = Effect.fnUntraced(function* (
  errorContext: ErrorContext,
  response: RawReply,
  { hasActed = false, meaning, statuses }: StatusContext = {}
): Effect.fn.Return<never, RestError> {
  const { headers, status } = response
  const header = (name: string): string | undefined => headers[name]
  const isLimited = isRateLimited(status, header)
  const { category, noEffect } = fromStatus(isLimited ? 429 : status)
  const retryAfter = retryAfterMillis(header, yield* Clock.currentTimeMillis, isLimited)
  const start = yield* readExcerpt(errorContext, response)
  // The body of a success is the caller's data, and may be a secret.
  const body = isSuccess(status) ? "" : start
  const excerpt = body.trim() === "" ? "" : `: ${oneLine(body, 200)}`
  return yield* new RestError({
    category: statuses?.[status] ?? meaning?.category ?? (status < 400 ? "CLIENT_ERROR" : category),
    code: fromStatus(status).code,
    status,
    ...(!isSuccess(status) && { body }),
    message: `${errorContext.label} answered ${status}${meaning ? ` (${meaning.why})` : ""}${excerpt}`,
    ...(noEffect && !hasActed && { noEffect }),
    ...(retryAfter !== undefined && { retryAfter })
  })
})
