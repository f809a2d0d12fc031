import * as Effect from "effect/Effect"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { RestError } from "../../runtime/errors/ServiceErrors.ts"
import type { OpenSource, Source } from "../transfer/sources.ts"
import type { Request } from "./definitions.ts"
import { type Connection, exchange } from "./exchange.ts"
import { isSuccess } from "./reply.ts"
import { type Asker, bodyOf, failWithStatus, lengthOf, readExcerpt } from "./response.ts"
import type { Hop } from "./transport.ts"

/** What `If-Range` may name: a strong ETag, or a date that is older than its reply, so that no change can share it. */
const versionOf = ({ headers }: HttpClientResponse): string | undefined => {
  const { date = "", etag, "last-modified": modified = "" } = headers
  if ((headers["content-encoding"] ?? "identity") !== "identity") return undefined
  if (etag !== undefined) return etag.startsWith("W/") ? undefined : etag
  return Date.parse(modified) < Date.parse(date) ? modified : undefined
}

/** The size of the whole, if a response is exactly the rest of `version` from `offset` on. */
const totalIfRest = (response: HttpClientResponse, offset: number, version: string): number | undefined => {
  const {
    etag,
    "content-encoding": encoding = "identity",
    "content-range": range = "",
    "last-modified": modified
  } = response.headers
  const [first, last, total] = /^bytes (\d+)-(\d+)\/(\d+)$/.exec(range)?.slice(1).map(Number) ?? []
  // Some servers honour Range and ignore If-Range.
  const isSame = ((version.endsWith("GMT") ? modified : etag) ?? version) === version
  return response.status === 206 && isSame && encoding === "identity" && first === offset && last! + 1 === total
    ? total
    : undefined
}

const toSource = (
  asker: Asker,
  response: HttpClientResponse,
  found: Omit<OpenSource<never>, "pieces">
): OpenSource<RestError> => {
  let end = found.offset
  const checkEnd = Effect.suspend(() =>
    end === (found.total ?? end)
      ? Effect.void
      : new RestError({
          category: "NETWORK",
          code: "BROKEN_REPLY",
          message: `${asker.label} ended after ${end} of ${found.total} bytes.`
        })
  )
  const pieces = Stream.map(bodyOf(asker, response), (bytes) => ({
    position: (end += bytes.length) - bytes.length,
    bytes
  }))
  return { ...found, pieces: Stream.onEnd(pieces, checkEnd) }
}

/** A URL as the source of a transfer. It resumes only where the server vouches that the resource is the same. */
export const urlSource = (
  connection: Connection,
  asker: Asker,
  hop: Hop,
  statuses: Request["statuses"]
): Source<RestError> =>
  Effect.fnUntraced(function* (resumable) {
    const get = (headers?: Hop["headers"]): ReturnType<typeof exchange> =>
      exchange(connection, asker, { ...hop, headers: { "accept-encoding": "identity", ...hop.headers, ...headers } })
    let response = yield* get(resumable && { range: `bytes=${resumable.bytes}-`, "if-range": resumable.version })
    if (resumable !== undefined && (response.status === 206 || response.status === 416)) {
      const { bytes: offset, version } = resumable
      const total = totalIfRest(response, offset, version)
      if (total !== undefined) return toSource(asker, response, { offset, total, version })
      yield* readExcerpt(asker, response)
      response = yield* get()
    }
    if (!isSuccess(response.status) || response.status === 206) return yield* failWithStatus(asker, response, statuses)
    return toSource(asker, response, { offset: 0, total: lengthOf(response), version: versionOf(response) })
  })
