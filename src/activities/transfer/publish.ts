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
 * Some servers hide uploads from `stat`, and such a file shows only by being removed. A server that would remove it a
 * second time confirms any removal, which shows nothing.
 */
const removesHidden = Effect.fnUntraced(function* (target: Volume, path: string) {
  return (yield* refusalOf(target.remove(path))) === undefined && (yield* refusalOf(target.remove(path))) !== undefined
})

/** What `stat` says may come from a cache, and be about a file that has been delivered since. */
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
  const look = ifAllowed(Effect.map(target.stat(rename.from), (found) => found ?? ("gone" as const)))
  const found = yield* look
  const isSpoilt =
    found === "gone"
      ? yield* removesHidden(target, rename.from)
      : found !== undefined && found.size !== transfer.checkpoint!.bytes && (yield* isStillThere(target, rename.from))
  if (isSpoilt) {
    if (rename.overwrite) yield* settleAside(target, rename)
    yield* transfer.discardProgress()
    return false
  }
  if (found !== "gone") {
    // The rename of an abandoned attempt may still get there first.
    yield* Effect.catchIf(move(target, rename), isRefusal, (refusal) =>
      Effect.flatMap(look, (now) =>
        now === "gone" || (now === undefined && refusal.category === "NOT_FOUND") ? Effect.void : Effect.fail(refusal)
      )
    )
  }
  if (rename.overwrite) yield* ifAllowed(target.remove(rename.aside))
  return true
})
