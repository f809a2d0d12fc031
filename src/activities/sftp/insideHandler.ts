// A retried handler makes its calls again. This file keeps it from repeating a finished delivery, or a finished
// removal, since by then the name may belong to a new file.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { forgetFinished, onceAcrossRetries } from "../../runtime/supervisor/innerRecords.ts"
import { measured } from "../contentSize.ts"
import type { Transferred } from "../transfer/calls.ts"
import type { Destination } from "../transfer/checkpoint.ts"
import { downloadOnce } from "../transfer/downloadOnce.ts"
import { localVolume } from "../transfer/localVolume.ts"
import type { Supply } from "../transfer/sources.ts"
import { FileError, ifAllowed, isMissing } from "../transfer/Volume.ts"
import type { Definitions } from "./definitions.ts"

/** The fields by which the payloads say what they change. */
interface Change {
  readonly tenant?: string
  readonly destination?: Destination
  readonly from?: unknown
  readonly to?: string
  readonly path?: string
  readonly content?: unknown
  readonly ifExists?: boolean
}

/** What a call leaves at its path. */
type Outcome = "file" | "folder" | "nothing"

/**
 * The calls that are remembered across retries. `downloadFolder` is left out, because it skips the files that it has
 * copied and must find new files.
 */
const outcomes: { readonly [Name in keyof Definitions]?: Outcome } = {
  write: "file",
  writeStream: "file",
  upload: "file",
  copy: "file",
  rename: "file",
  sendByRename: "file",
  uploadFolder: "folder",
  remove: "nothing"
}

/** The size of each `writeStream` call's content, once one of the call's own attempts has read it to its end. */
const sizesRead = new WeakMap<Supply<unknown>, number>()

const notingSize = (supply: Supply<unknown>): Supply<unknown> => ({
  ...supply,
  from: (offset) => measured(supply.from(offset), (size) => sizesRead.set(supply, offset + size))
})

/**
 * The size of the content that a retried handler passes to a finished call. The bytes cannot be compared, since they
 * differ each time that a file is encrypted. A stream is always read to its end, because the handler may count or check
 * its content.
 */
const sizeNow = Effect.fnUntraced(function* (
  operation: keyof Definitions,
  { content, from }: Change,
  attempt: Attempt
) {
  if (operation === "upload") return (yield* ifAllowed((yield* localVolume).stat(from as string)))?.size
  if (operation !== "writeStream") return undefined
  const supply = content as Supply<unknown>
  if (sizesRead.has(supply)) return sizesRead.get(supply)
  let size: number | undefined
  yield* Stream.runForEach(
    measured(supply.from(0), (whole) => (size = whole)),
    () => attempt.heartbeat()
  )
  return size
})

/**
 * The error for content whose size has changed. Skipping the call would lose the new content, and repeating it could
 * deliver the old content twice.
 */
const sentOther = (path: string, sent: number, size: number): FileError =>
  new FileError({
    category: "CLIENT_ERROR",
    code: "SOURCE_REPLACED",
    path,
    message: `An earlier attempt has delivered ${JSON.stringify(path)} with ${sent} bytes, and its content now has ${size}. Check what the receiver has. To avoid this, choose the content in an earlier step.`
  })

/**
 * Runs one attempt of an operation. Inside another activity's handler, it records a finished change with that outer
 * attempt.
 */
export const insideHandler = <R>(
  client: string,
  operation: keyof Definitions,
  payload: Change,
  attempt: Attempt,
  work: (payload: Change) => Effect.Effect<unknown, unknown, R>
): Effect.Effect<unknown, unknown, R> => {
  const { destination, ifExists, path, tenant, to } = payload
  if (operation === "download")
    return downloadOnce(attempt, destination!.to, () => work(payload) as Effect.Effect<Transferred, unknown, R>)
  const outcome = outcomes[operation]
  if (outcome === undefined) return work(payload)
  const parts = (destination?.to ?? to ?? path!)
    .split("/")
    .filter((part, index) => part !== "." && (part || index === 0))
  const subjectOf = (left: Outcome, depth = parts.length): string =>
    JSON.stringify([client, tenant, left, parts.slice(0, depth)])
  // A removal cancels the record of a delivery to its path, so a retry sends the file again. A delivery cancels the
  // record of a removal, so a retry makes room again.
  const undone =
    outcome === "nothing"
      ? [subjectOf("file"), subjectOf("folder"), ...parts.map((_, depth) => subjectOf("folder", depth))]
      : [subjectOf("nothing")]
  const asked =
    operation === "writeStream" ? { ...payload, content: notingSize(payload.content as Supply<unknown>) } : payload
  const change = Effect.flatMap(forgetFinished(attempt, undone), (restore) =>
    // The removal runs without `ifExists`, because only then does it report that there was no file, and so no delivery
    // to forget.
    Effect.catchIf(work(ifExists ? { ...asked, ifExists: false } : asked), isMissing, (error) =>
      ifExists ? restore : Effect.andThen(restore, Effect.fail(error))
    )
  )
  return onceAcrossRetries(attempt, () => change, {
    subject: subjectOf(outcome),
    // With its checkpoint, a removal that has found no file would succeed the next time.
    resumes: outcome !== "nothing",
    keep: (result) => Effect.succeed((result ?? null) as Schema.Json),
    size: () => sizesRead.get(payload.content as Supply<unknown>),
    recall: Effect.fnUntraced(function* (kept: Schema.Json, sent = (kept as Transferred | null)?.bytes) {
      const size = yield* sizeNow(operation, payload, attempt)
      if (size === undefined || size === sent) return Option.some(kept ?? undefined)
      return destination!.overwrite ? Option.none() : yield* sentOther(destination!.to, sent!, size)
    })
  })
}
