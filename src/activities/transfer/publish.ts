// Gives a complete copy its final name, once.
import * as Effect from "effect/Effect"
import { asidePath, partialPath } from "./checkpoint.ts"
import { type Move, move, settleAside } from "./move.ts"
import type { Transfer } from "./Transfer.ts"
import { type FileError, ifAllowed, isRefusal, refusalOf, type Volume } from "./Volume.ts"

const moveOf = ({ checkpoint, destination, tag }: Transfer): Move => {
  const { overwrite = false, to } = destination
  return { from: partialPath(destination, tag, checkpoint!.generation), to, overwrite, aside: asidePath(to, tag) }
}

/** Renames the copy that this attempt has completed. */
export const publish = (transfer: Transfer, target: Volume): Effect.Effect<void, FileError> =>
  Effect.andThen(transfer.save({ ...transfer.checkpoint!, stage: "renaming" }), move(target, moveOf(transfer)))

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
