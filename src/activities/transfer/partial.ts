// Copies a source to its temporary name.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { defined } from "../../internal/options.ts"
import { inBlocks } from "./blocks.ts"
import { type Checkpoint, hasOwnNames, removePartials } from "./checkpoint.ts"
import { addToChecksum, writePieces } from "./copy.ts"
import { checkFree } from "./move.ts"
import { type PartialFile, resume, type ResumeFailed, takeOver } from "./resume.ts"
import { newSha256 } from "./sha256.ts"
import type { OpenSource } from "./sources.ts"
import { startAnew } from "./start.ts"
import type { Delivery, Transfer } from "./Transfer.ts"
import { type FileError, ifAllowed, isMissing, isRefusal, type Volume } from "./Volume.ts"

/** Gives the copy a time, where the volume lets us. */
export const setTime = (transfer: Transfer, target: Volume, time: number | undefined): Effect.Effect<void, FileError> =>
  time === undefined ? Effect.void : ifAllowed(target.setModifiedAt(transfer.pathOfCopy, time))

/** A mailbox server may have removed a source that an earlier attempt has read whole. Then nothing is left to copy. */
const orNoRest = <E>(
  open: Effect.Effect<OpenSource<E>, E, Scope.Scope>,
  earlier: Checkpoint | undefined,
  partial: PartialFile | undefined
): typeof open =>
  partial !== undefined && earlier?.mayBeOnlyCopy && partial.bytes === earlier.total
    ? Effect.catchIf(open, isMissing, () =>
        Effect.succeed({ offset: partial.bytes, total: partial.bytes, version: partial.version, pieces: Stream.empty })
      )
    : open

/** Makes a complete copy in the next generation's file, and says whether it has just found the destination free. */
export const copyToPartial = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  { inspect, isSourceLocal = false, modifiedAt, source: given }: Delivery<E>,
  target: Volume
): Effect.fn.Return<boolean, E | FileError | ResumeFailed, Scope.Scope> {
  const { checkpoint: earlier, destination, tag } = transfer
  const { fsync, overwrite, temporaryName, to, window } = destination
  const generation = (earlier?.generation ?? 0) + 1
  const partial = yield* takeOver(transfer, target, isSourceLocal)
  const mayHoldOwnFile = temporaryName === false && earlier !== undefined
  if (!isSourceLocal && !partial && !inspect && !mayHoldOwnFile) yield* checkFree(target, to, overwrite)
  const openSource = target.isRemote ? inBlocks(given, transfer.beat) : given
  // Starting anew gives up an earlier copy, or a file that is written over. The source must be open before that.
  const opensLate = (earlier?.stage ?? "opening") === "opening" && temporaryName !== false
  const source = yield* orNoRest(openSource(partial, target.requestSize, opensLate), earlier, partial)
  const { offset, permissions, total, version } = source
  const started: Checkpoint = {
    bytes: offset,
    ...defined({ total, version }),
    stage: earlier?.stage ?? "opening",
    tag,
    generation,
    since: generation,
    ...((source.volume?.isRemote ?? earlier?.mayBeOnlyCopy) && { mayBeOnlyCopy: true })
  }
  if (partial !== undefined && offset > 0)
    return yield* Effect.as(resume({ transfer, target, source, partial, started }), false)

  // Copying a small local file is quicker than checking its destination first, and the rename checks in any case.
  const checksName = isSourceLocal && !earlier && (temporaryName === false || source.whole === undefined)
  const file = yield* startAnew(transfer, target, { started, permissions, checksName })
  yield* transfer.confirm(started, 0)
  const whole = source.whole && (yield* source.whole)
  const hash = transfer.wantsSha256 ? newSha256() : undefined
  if (whole !== undefined) hash?.update(whole)
  else {
    let checksum = isSourceLocal || version === undefined || destination.resume === false ? undefined : 0
    yield* writePieces(source.pieces, file, window ?? target.window, ({ bytes, position }) => {
      hash?.update(bytes)
      if (checksum !== undefined) checksum = addToChecksum(checksum, bytes)
      return transfer.confirm(started, position + bytes.length, checksum)
    })
  }
  // A refused close may be a write that failed late, so nothing counts as copied after one.
  const finish = Effect.tapError(file.finish(fsync, whole), (error) =>
    isRefusal(error) ? transfer.discardProgress() : Effect.void
  )
  if (modifiedAt !== undefined) yield* finish
  const last = modifiedAt === undefined ? finish : setTime(transfer, target, modifiedAt)
  // For a small file, the check that comes before the rename shares the last round trip.
  const checks =
    whole !== undefined && target.isRemote && isSourceLocal && !earlier && hasOwnNames(destination) && !overwrite
  if (!checks) yield* last
  else yield* (yield* Effect.all([last, Effect.exit(checkFree(target, to))], { concurrency: window ?? 2 }))[1]
  if (whole !== undefined) yield* transfer.confirm(started, whole.length)
  if (hash) yield* transfer.note({ ...transfer.checkpoint!, sha256: hash.digest("hex") })
  // `startAnew` has removed the earlier partial files, but rclone confirms a removal and keeps a file that a lost
  // connection still has open. If that connection is open even now, the file stays.
  if (earlier !== undefined && hasOwnNames(destination))
    yield* removePartials(target, destination, tag, earlier.generation)
  return checks
}, Effect.scoped)
