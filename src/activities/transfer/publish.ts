// Gives a complete copy its final name, once.
import * as Effect from "effect/Effect"
import { asidePath, hasOwnNames, partialPath } from "./checkpoint.ts"
import { type Move, move, settleAside } from "./move.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, refusalOf, type Volume } from "./Volume.ts"

const moveOf = ({ checkpoint, destination, tag }: Transfer): Move => {
  const { overwrite = false, to } = destination
  return { from: partialPath(destination, tag, checkpoint!.generation), to, overwrite, aside: asidePath(to, tag) }
}

/** Two transfers to one destination share a temporary name of the caller's, so it may hold half of the other's file. */
const checkOwn = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, path: string) {
  const found = yield* ifAllowed(target.stat(path))
  const { bytes } = transfer.checkpoint!
  if (found === undefined || found.size === bytes) return
  yield* transfer.discardProgress()
  const message = `${JSON.stringify(path)} has ${found.size} bytes and not ${bytes}. Another transfer may be writing to it.`
  return yield* new FileError({ category: "SERVER_ERROR", code: "SIZE_MISMATCH", path, message })
})

/** Renames the copy that this attempt has completed. `isChecked` says that its name has just been found free. */
export const publish = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, isChecked: boolean) {
  const rename = moveOf(transfer)
  if (!hasOwnNames(transfer.destination)) yield* checkOwn(transfer, target, rename.from)
  yield* transfer.save({ ...transfer.checkpoint!, stage: "renaming" })
  yield* move(target, rename, isChecked)
})

/** Makes the empty file that tells a receiver of a delivery. */
export const markDone = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, path: string) {
  yield* transfer.save({ ...transfer.checkpoint!, stage: "marking" })
  const { fsync = false, mode } = transfer.destination
  const create = Effect.flatMap(target.open(path, "create", mode), (file) => file.finish(fsync))
  const refusal = yield* refusalOf(Effect.scoped(create))
  if (refusal === undefined || (yield* ifAllowed(target.stat(path))) !== undefined) return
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

/** Checks a file by opening it, because `stat` may answer from a cache about a file that has been delivered since. */
const isStillThere = (target: Volume, path: string): Effect.Effect<boolean, FileError> =>
  Effect.map(refusalOf(Effect.scoped(target.open(path, "read"))), (refusal) => refusal?.category !== "NOT_FOUND")

/**
 * Finishes the rename of an earlier attempt, and says whether the file is delivered. If its temporary name is gone, it
 * is. If the server has not kept the copy whole, it has to be made again.
 */
export const publishAgain = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume
): Effect.fn.Return<boolean, FileError> {
  const rename = moveOf(transfer)
  const statCopy = ifAllowed(Effect.map(target.stat(rename.from), (found) => found ?? ("gone" as const)))
  const found = yield* statCopy
  const isDamaged =
    found === "gone"
      ? yield* removesHidden(target, rename.from)
      : found !== undefined && found.size !== transfer.checkpoint!.bytes && (yield* isStillThere(target, rename.from))
  if (isDamaged) {
    if (rename.overwrite) yield* settleAside(target, rename)
    yield* transfer.discardProgress()
    return false
  }
  if (found !== "gone") {
    // The rename of an abandoned attempt may still get there first.
    yield* Effect.catchIf(move(target, rename), isRefusal, (refusal) =>
      Effect.flatMap(statCopy, (now) =>
        now === "gone" || (now === undefined && refusal.category === "NOT_FOUND") ? Effect.void : Effect.fail(refusal)
      )
    )
  }
  if (rename.overwrite) yield* ifAllowed(target.remove(rename.aside))
  return true
})
