import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { OpenSource, Source } from "../transfer/sources.ts"
import type { Request } from "./definitions.ts"
import type { Connection } from "./connection.ts"
import { codingsOf } from "./contentEncoding.ts"
import { exchange } from "./exchange.ts"
import { isSuccess } from "./reply.ts"
import {
  type ErrorContext,
  failWithStatus,
  lengthOf,
  type RawReply,
  readExcerpt,
  type StatusContext
} from "./response.ts"
import type { Hop } from "./transport.ts"

/**
 * The resource's version for `If-Range`: a strong ETag, or else a `Last-Modified` that is older than the reply. A time
 * in the reply's own second could be shared by a later change.
 */
const versionOf = (response: RawReply): string | undefined => {
  const { date = "", etag, "last-modified": modified = "" } = response.headers
  if (codingsOf(response).length > 0) return undefined
  if (etag !== undefined) return etag.startsWith("W/") ? undefined : etag
  return Date.parse(modified) < Date.parse(date) ? modified : undefined
}

/** Whether a response says that it is a range. Some servers send one with the status 200. */
const isRange = ({ headers, status }: RawReply): boolean =>
  status === 206 || (status === 200 && /^bytes[ =]\d/i.test(headers["content-range"] ?? ""))

/** The size of the whole, if a response is a range from `offset` to the end. */
const totalIfFrom = (response: RawReply, offset: number): number | undefined => {
  const range = /^bytes (\d+)-(\d+)\/(\d+)$/i.exec(response.headers["content-range"] ?? "")
  const [first, last, total] = range?.slice(1).map(Number) ?? []
  const isPlain = codingsOf(response).length === 0
  return isRange(response) && isPlain && first === offset && last! + 1 === total ? total : undefined
}

/** Some servers honour Range and ignore If-Range. */
const isOfVersion = ({ headers }: RawReply, version: string): boolean =>
  (headers[version.endsWith("GMT") ? "last-modified" : "etag"] ?? version) === version

const noFile = {
  category: "CLIENT_ERROR",
  why: "it has sent no file. If one comes later, retry it by statuses"
} as const

/** The successes that carry no file. */
const meanings: Record<number, StatusContext["meaning"]> = {
  202: { category: "SERVICE_UNAVAILABLE", why: "the file is not ready yet" },
  204: noFile,
  205: noFile
}

const toSource = (
  errorContext: ErrorContext,
  response: RawReply,
  found: Omit<OpenSource<never>, "pieces">
): OpenSource<RestError> => {
  let end = found.offset
  const checkEnd = Effect.suspend(() =>
    end === (found.total ?? end)
      ? Effect.void
      : new RestError({
          category: "NETWORK",
          code: "BROKEN_REPLY",
          message: `${errorContext.label} ended after ${end} of ${found.total} bytes.`
        })
  )
  const pieces = Stream.map(response.body(), (bytes) => ({
    position: (end += bytes.length) - bytes.length,
    bytes
  }))
  return { ...found, pieces: Stream.onEnd(pieces, checkEnd) }
}

/** A URL as the source of a transfer. It resumes only where the server vouches that the resource is the same. */
export const urlSource = (
  connection: Connection,
  errorContext: ErrorContext,
  hop: Hop,
  statuses: Request["statuses"]
): Source<RestError> =>
  Effect.fnUntraced(function* (resumable) {
    const get = (headers?: Hop["headers"]): Effect.Effect<RawReply, RestError, Scope.Scope> => {
      const request = { ...hop, headers: { "accept-encoding": "identity", ...hop.headers, ...headers } }
      return Effect.map(
        exchange(connection, errorContext, request, { statuses: statuses ?? {} }),
        ({ response }) => response
      )
    }
    let response = yield* get(resumable && { range: `bytes=${resumable.bytes}-`, "if-range": resumable.version })
    // A range or a 416 answers our own Range header, so the caller's `statuses` do not apply to it.
    if (resumable !== undefined && (isRange(response) || response.status === 416)) {
      const { bytes: offset, version } = resumable
      const total = isOfVersion(response, version) ? totalIfFrom(response, offset) : undefined
      if (total !== undefined) return toSource(errorContext, response, { offset, total, version })
      yield* readExcerpt(errorContext, response)
      response = yield* get()
    }
    const { status } = response
    const total = status === 206 ? totalIfFrom(response, 0) : lengthOf(response)
    const isFile = status === 206 ? total !== undefined : isSuccess(status) && meanings[status] === undefined
    if (!isFile || statuses?.[status] !== undefined)
      return yield* failWithStatus(errorContext, response, { statuses, meaning: meanings[status] })
    return toSource(errorContext, response, { offset: 0, total, version: versionOf(response) })
  })
