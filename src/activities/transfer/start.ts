// Opens the file that a copy from the first byte goes to.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Checkpoint, partialPath, removePartials } from "./checkpoint.ts"
import { checkFree, fileExists } from "./move.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, type OpenFile, parentOf, refusalOf, type Volume } from "./Volume.ts"

type Opening = Effect.Effect<OpenFile, FileError, Scope.Scope>

/** Starts over under the final name, in place of this transfer's own half of a file. */
const reopenOwn = ({ destination: { mode, overwrite, to } }: Transfer, target: Volume): Opening => {
  const truncate = target.open(to, "truncate", mode)
  // An abandoned attempt may still be writing to the old file, but one that was replaced has to keep its permissions.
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
  // An empty file is what an OPEN without a reply has left.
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

/** Opens a temporary name. Where the rename would not spare a folder, it looks for one in the same round trip. */
const openPartial = ({ destination }: Transfer, target: Volume, path: string, hasLooked: boolean): Opening => {
  const { mode, overwrite, to, window = 2 } = destination
  const open = target.open(path, "truncate", mode)
  if (hasLooked || !overwrite || !target.replacesAnything) return open
  const both = Effect.all([open, Effect.exit(checkFree(target, to, true))], { concurrency: window })
  return Effect.flatMap(both, ([file, checked]) => Effect.as(checked, file))
}

/** Blames the folder for a file that could not be made, unless that is there. Some servers call any refusal "not found". */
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
  // A small file is copied sooner than asked about. The rename checks again.
  const asksFirst = isFirst && (direct ? !overwrite : total > target.requestSize)
  if (asksFirst) yield* checkFree(target, to, overwrite)
  const folder = createDirectories ? parentOf(to) : undefined
  // A drop box may refuse to make or to show a folder that is there, so only the file can tell whether that matters.
  const folderRefusal = folder === undefined ? undefined : yield* refusalOf(target.makeDirectory(folder))
  yield* transfer.save(started)
  if (!direct && !isFirst) yield* removePartials(target, destination, tag, generation)
  const open = direct
    ? openInPlace(transfer, target, started)
    : openPartial(transfer, target, partialPath(destination, tag, generation), asksFirst)
  return yield* Effect.catchIf(open, isRefusal, (refusal) => {
    const isMissing = refusal.category === "NOT_FOUND"
    if (folderRefusal !== undefined && (isMissing || folderRefusal.category === "CLIENT_ERROR"))
      return Effect.fail(folderRefusal)
    return isMissing ? explainNotFound(target, to, refusal) : Effect.fail(refusal)
  })
})
