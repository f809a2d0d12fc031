// Gives a complete copy its final name, once.
import * as Effect from "effect/Effect"
import { checkDelivered } from "../formats/format1Delivery.ts"
import { asidePath, type Checkpoint, hasOwnNames, partialPath } from "./checkpoint.ts"
import { isStillThere } from "./compare.ts"
import { checkFree, type Move, move, renameToFree, settleAside } from "./move.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, type FileInfo, ifAllowed, isRefusal, type OpenMode, refusalOf, type Volume } from "./Volume.ts"

const moveOf = ({ checkpoint, destination, tag }: Transfer): Move => {
  const { overwrite = false, to } = destination
  return { from: partialPath(destination, tag, checkpoint!.generation), to, overwrite, aside: asidePath(to, tag) }
}

/**
 * Checks the size of a copy under the caller's `temporaryName`. Two transfers to one destination share that name, so it
 * may hold half of the other transfer's file.
 */
const checkOwn = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, path: string) {
  const found = yield* ifAllowed(target.stat(path))
  const { bytes } = transfer.checkpoint!
  if (found === undefined || found.size === bytes) return
  yield* transfer.discardProgress()
  const message = `${JSON.stringify(path)} has ${found.size} bytes and not ${bytes}. Another transfer may be writing to it.`
  return yield* new FileError({ category: "SERVER_ERROR", code: "SIZE_MISMATCH", path, message })
})

/**
 * Renames a copy. If the rename certainly did not happen, the checkpoint records that, so that the copy may be
 * discarded.
 */
const rename = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, isChecked: boolean) {
  const plan = moveOf(transfer)
  const { renamed, stage } = transfer.checkpoint!
  const wasTried = stage === "renaming" && renamed !== "no"
  const prepare = Effect.andThen(
    transfer.save({ ...transfer.checkpoint!, stage: "renaming", renamed: "maybe" }),
    // The worker's disk checks the name as it renames.
    isChecked || plan.overwrite || !target.isRemote ? Effect.void : Effect.asVoid(checkFree(target, plan.to))
  )
  const afterRefusal = Effect.fnUntraced(function* (error: FileError) {
    if (!isRefusal(error) || error.category === "NOT_FOUND") return
    // A drop box may be refusing the repeat of a rename that has already worked.
    if (wasTried && (yield* target.stat(plan.from)) === undefined) return
    if (yield* isStillThere(target, plan.from)) yield* transfer.notRenamed()
  }, Effect.ignore)
  yield* wasTried ? Effect.tapError(prepare, afterRefusal) : Effect.onError(prepare, () => transfer.notRenamed())
  yield* Effect.tapError(plan.overwrite ? move(target, plan) : renameToFree(target, plan.from, plan.to), afterRefusal)
})

/** Renames the copy that this attempt has completed. `isChecked` says that its name has just been found free. */
export const publish = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, isChecked: boolean) {
  if (!hasOwnNames(transfer.destination)) yield* checkOwn(transfer, target, moveOf(transfer).from)
  yield* rename(transfer, target, isChecked)
})

/** Makes the empty file that tells a receiver of a delivery. */
export const markDone = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, path: string) {
  yield* transfer.save({ ...transfer.checkpoint!, stage: "marking" })
  const { fsync, mode } = transfer.destination
  const make = (how: OpenMode): Effect.Effect<void, FileError> =>
    Effect.scoped(Effect.flatMap(target.open(path, how, mode), (file) => file.finish(fsync)))
  const refusal = yield* refusalOf(make("create"))
  if (refusal === undefined) return
  const old = yield* ifAllowed(target.stat(path))
  // A marker from an earlier delivery gets a new time, since a receiver may ignore a marker that is older than its
  // file.
  if (old?.type === "file" && old.size === 0) yield* ifAllowed(make("truncate"))
  if (old !== undefined) return
  const message = `${JSON.stringify(transfer.destination.to)} is delivered, but its doneFile could not be made. ${refusal.message}`
  return yield* new FileError({ category: refusal.category, code: refusal.code, path, message })
})

/**
 * Removes a file that the server hides from `stat`, and says whether there was one. It removes twice, because a server
 * that also confirms the second removal confirms any, which proves nothing.
 */
const removesHidden = Effect.fnUntraced(function* (target: Volume, path: string) {
  return (yield* refusalOf(target.remove(path))) === undefined && (yield* refusalOf(target.remove(path))) !== undefined
})

/** Whether a copy is neither whole nor delivered. `found` is what `stat` has said of it, if that is allowed. */
const isLost = Effect.fnUntraced(function* (
  { bytes, renamed }: Checkpoint,
  target: Volume,
  path: string,
  found: FileInfo | "gone" | undefined
) {
  const isUndelivered = renamed === "no"
  if (found === undefined) return isUndelivered
  if (found === "gone") return isUndelivered || (yield* removesHidden(target, path))
  const isDamaged = found.size !== bytes
  if (!isDamaged && !isUndelivered) return false
  return (yield* isStillThere(target, path)) ? isDamaged : isUndelivered
})

/**
 * Finishes the rename of an earlier attempt, and says whether the file is delivered. If the copy has been discarded, or
 * the server has not kept it whole, it has to be made again.
 */
export const publishAgain = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume
): Effect.fn.Return<boolean, FileError> {
  const plan = moveOf(transfer)
  const { renamed } = transfer.checkpoint!
  const statCopy = ifAllowed(Effect.map(target.stat(plan.from), (found) => found ?? ("gone" as const)))
  const found = yield* statCopy
  if (yield* isLost(transfer.checkpoint!, target, plan.from, found)) {
    if (plan.overwrite) yield* settleAside(target, plan)
    yield* transfer.discardProgress()
    return false
  }
  if (found !== "gone") {
    // The rename of an abandoned attempt may still get there first.
    yield* Effect.catchIf(rename(transfer, target, false), isRefusal, (refusal) =>
      Effect.flatMap(statCopy, (now) =>
        now === "gone" || (now === undefined && refusal.category === "NOT_FOUND") ? Effect.void : Effect.fail(refusal)
      )
    )
  } else if (renamed === undefined) yield* checkDelivered(transfer, target)
  if (plan.overwrite) yield* ifAllowed(target.remove(plan.aside))
  return true
})
