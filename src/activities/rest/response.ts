// Reads responses, and turns what went wrong into a `RestError`.
import * as Bytes from "effect/Bytes"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { classify, fromStatus } from "../../policy/Classification.ts"
import { chainOf } from "../../policy/internal/knownErrors.ts"
import { RestError } from "../../runtime/errors/ServiceErrors.ts"
import { messageOf, oneLine } from "../../runtime/errors/text.ts"
import type { Request } from "./definitions.ts"
import { excerptLength } from "./reply.ts"
import type { Secrets } from "./Secrets.ts"

/** Who is asking, for errors. `label` names the request without the handler's part of its URL. */
export interface Asker {
  readonly label: string
  readonly secrets: Secrets
}

/** The error for a request that got no reply, or only part of one. Effect's own message would show the whole URL. */
export const brokenOff = ({ label, secrets }: Asker, error: HttpClientError): RestError => {
  const root = chainOf(error).at(-1)
  const detail = root === error.reason ? error.reason._tag : secrets.scrub(messageOf(root))
  const message = `${label} failed: ${detail}`
  if (detail === "bad port")
    return new RestError({ category: "VALIDATION", code: "INVALID_URL", message, noEffect: true })
  const { category, code, noEffect = false } = classify(error)
  // A body that breaks off is a matter of the network, though Effect calls it a failure to decode.
  if (code === "DecodeError") return new RestError({ category: "NETWORK", code: "BROKEN_REPLY", message })
  return new RestError({ category, code, message, ...(noEffect && { noEffect }) })
}

/** A response's body, which is empty if it has none. */
export const bodyOf = (asker: Asker, response: HttpClientResponse): Stream.Stream<Uint8Array, RestError> =>
  Stream.catch(response.stream, (error) =>
    error.reason._tag === "EmptyBodyError" ? Stream.empty : Stream.fail(brokenOff(asker, error))
  )

/** The length of the body that will be read, if it is stated. */
export const lengthOf = ({ headers }: HttpClientResponse): number | undefined =>
  /^\d+$/.test(headers["content-length"] ?? "") && (headers["content-encoding"] ?? "identity") === "identity"
    ? Number(headers["content-length"])
    : undefined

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
  asker: Asker,
  response: HttpClientResponse,
  limit: number
): Effect.Effect<Uint8Array, RestError> => {
  const tooLarge = (): RestError =>
    new RestError({
      category: "VALIDATION",
      code: "REPLY_TOO_LARGE",
      status: response.status,
      message: `${asker.label} answered with more than ${limit} bytes. Use download, or raise maxBytes.`
    })
  const length = lengthOf(response)
  if (length !== undefined) {
    if (length > limit) return tooLarge()
    return Effect.mapBoth(response.arrayBuffer, {
      onSuccess: (buffer) => new Uint8Array(buffer),
      onFailure: (error) => brokenOff(asker, error)
    })
  }
  const chunks: Array<Uint8Array> = []
  return Effect.flatMap(readInto(chunks, bodyOf(asker, response), limit), (over) =>
    over ? tooLarge() : Effect.succeed(Bytes.concat(chunks))
  )
}

/** The charset that a content type declares, or UTF-8. */
export const charsetOf = (contentType = ""): string => /;\s*charset="?([^\s";]+)/i.exec(contentType)?.[1] ?? "utf-8"

/** The start of a body that is not wanted for itself. The status is the news, so this neither fails nor waits long. */
export const readExcerpt = Effect.fnUntraced(function* (asker: Asker, response: HttpClientResponse) {
  const chunks: Array<Uint8Array> = []
  // Enough beyond the excerpt that a secret at its end is whole, and so can be recognised.
  yield* Effect.ignore(Effect.timeout(readInto(chunks, bodyOf(asker, response), 8 * excerptLength), "1 second"))
  const text = Result.try(() =>
    new TextDecoder(charsetOf(response.headers["content-type"])).decode(Bytes.concat(chunks))
  )
  return asker.secrets
    .scrub(Result.getOrElse(text, () => ""))
    .slice(0, excerptLength)
    .toWellFormed()
})

/** Fails with the error for a status that is not an answer. */
export const failWithStatus = Effect.fnUntraced(function* (
  asker: Asker,
  response: HttpClientResponse,
  statuses?: Request["statuses"]
): Effect.fn.Return<never, RestError> {
  const { headers, status } = response
  const { category, code, noEffect } = fromStatus(status)
  const asked = Headers.parseRetryAfter(headers["retry-after"] ?? "")
  const now = yield* Clock.currentTimeMillis
  const retryAfter = Result.isSuccess(asked) ? Duration.toMillis(Headers.retryAfterDelay(asked.success, now)) : 0
  const body = yield* readExcerpt(asker, response)
  return yield* new RestError({
    category: statuses?.[status] ?? (status < 400 ? "CLIENT_ERROR" : category),
    code,
    status,
    body,
    message: `${asker.label} answered ${status}${body.trim() === "" ? "" : `: ${oneLine(body, 200)}`}`,
    ...(noEffect && { noEffect }),
    ...(retryAfter > 0 && { retryAfter: Math.min(retryAfter, Number.MAX_SAFE_INTEGER) })
  })
})
