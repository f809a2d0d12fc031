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
  // Some servers hide what has been uploaded. If the file can be removed, it was not gone.
  const isSpoilt =
    found === "gone"
      ? (yield* refusalOf(target.remove(rename.from))) === undefined
      : found !== undefined && found.size !== transfer.checkpoint!.bytes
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
