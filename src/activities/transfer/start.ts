// Opens the file that a copy from the first byte goes to.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Checkpoint, hasOwnNames, partialPath, removePartials } from "./checkpoint.ts"
import { checkFree, fileExists } from "./move.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, type OpenFile, parentOf, refusalOf, type Volume } from "./Volume.ts"

type Opening = Effect.Effect<OpenFile, FileError, Scope.Scope>

/** Starts over under the final name, in place of this transfer's own half of a file. */
const reopenOwn = ({ destination: { mode, overwrite, to } }: Transfer, target: Volume): Opening => {
  const truncate = target.open(to, "truncate", mode)
  // Removing the old file shuts out an abandoned attempt that still writes to it. With `overwrite` it is truncated
  // instead, because it has to keep its permissions.
  if (!overwrite) return Effect.andThen(ifAllowed(target.remove(to)), truncate)
  // Some servers refuse to open any file that exists.
  return Effect.catchIf(truncate, isRefusal, (refusal) =>
    Effect.flatMap(refusalOf(target.remove(to)), (kept) => (kept ? Effect.fail(refusal) : truncate))
  )
}

/** Opens the final name. Without `overwrite`, it empties only a file that this transfer is known to have made. */
const openInPlace = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume,
  started: Checkpoint
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { mode, overwrite, to } = transfer.destination
  if (started.stage !== "opening") return yield* reopenOwn(transfer, target)
  const isRetry = started.generation > 1
  // An empty file is assumed to be ours, left by an OPEN whose reply was lost.
  const found = isRetry ? yield* ifAllowed(target.stat(to)) : undefined
  const isOwn = found?.type === "file" && found.size === 0
  const open = isOwn ? reopenOwn(transfer, target) : target.open(to, overwrite ? "truncate" : "create", mode)
  if (overwrite) {
    return yield* Effect.catchIf(open, isRefusal, (refusal) =>
      Effect.andThen(checkFree(target, to, true), Effect.fail(refusal))
    )
  }
  const file = yield* Effect.mapError(open, (error) => {
    if (error.code !== "FILE_EXISTS" && error.code !== "EEXIST") return error
    if (!isRetry) return fileExists(to)
    const message = `${JSON.stringify(to)} exists, and may or may not be from an attempt that was cut off. Check it, or pass overwrite: true.`
    return new FileError({ category: "CLIENT_ERROR", code: "FILE_EXISTS", path: to, message })
  })
  yield* transfer.save({ ...started, stage: "copying" })
  return file
})

/** Opens a temporary name. If the final rename would overwrite a folder, it checks for one in the same round trip. */
const openPartial = ({ destination }: Transfer, target: Volume, path: string, isChecked: boolean): Opening => {
  const { mode, overwrite, to, window = 2 } = destination
  const open = target.open(path, "truncate", mode)
  if (isChecked || !overwrite || !target.replacesAnything) return open
  const both = Effect.all([open, Effect.exit(checkFree(target, to, true))], { concurrency: window })
  return Effect.flatMap(both, ([file, checked]) => Effect.as(checked, file))
}

/**
 * Turns "not found" into an error about the missing folder, unless the folder exists: some servers report any refusal
 * that way.
 */
const explainNotFound = Effect.fnUntraced(function* (target: Volume, to: string, error: FileError) {
  const path = parentOf(to)
  if (path === undefined || (yield* ifAllowed(target.stat(path)))?.type === "directory") return yield* error
  const message = `The folder for ${JSON.stringify(to)} does not exist. Make ${JSON.stringify(path)}, or pass createDirectories: true.`
  return yield* new FileError({ category: error.category, code: error.code, path, message })
})

/** Starts in a new file, because an abandoned attempt may still be writing to an old one. */
export const startAnew = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume,
  started: Checkpoint
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { destination } = transfer
  const { createDirectories, overwrite, temporaryName, to } = destination
  const { generation, tag, total = Infinity } = started
  const isFirst = generation === 1
  const direct = temporaryName === false
  // Copying a small file is quicker than checking its destination first, and the rename checks in any case.
  const checksFirst = isFirst && (direct ? !overwrite : total > target.requestSize)
  if (checksFirst) yield* checkFree(target, to, overwrite)
  const folder = createDirectories ? parentOf(to) : undefined
  // A drop box may refuse to make or to show a folder that is there, so only the file can tell whether that matters.
  const folderRefusal = folder === undefined ? undefined : yield* refusalOf(target.makeDirectory(folder))
  yield* transfer.save(started)
  // Our own first name is new. A name of the caller's may be left from another call.
  const leftBehind = direct ? [] : isFirst && hasOwnNames(destination) ? transfer.earlierTags : [tag]
  for (const each of leftBehind) yield* removePartials(target, destination, each, generation)
  const open = direct
    ? openInPlace(transfer, target, started)
    : openPartial(transfer, target, partialPath(destination, tag, generation), checksFirst)
  return yield* Effect.catchIf(open, isRefusal, (refusal) => {
    const isMissing = refusal.category === "NOT_FOUND"
    if (folderRefusal !== undefined && (isMissing || folderRefusal.category === "CLIENT_ERROR"))
      return Effect.fail(folderRefusal)
    return isMissing ? explainNotFound(target, to, refusal) : Effect.fail(refusal)
  })
})
