// Opens the file that a copy from the first byte goes to.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { type Checkpoint, hasOwnNames, partialPath, removePartials } from "./checkpoint.ts"
import { checkFree, fileExists } from "./move.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, type OpenFile, parentOf, refusalOf, type Volume } from "./Volume.ts"

type Opening = Effect.Effect<OpenFile, FileError, Scope.Scope>

/** Starts over under the final name, in place of this transfer's own half of a file. */
const reopenOwn = ({ destination: { overwrite, to } }: Transfer, target: Volume, mode: number | undefined): Opening => {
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
  started: Checkpoint,
  mode: number | undefined
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { overwrite, to } = transfer.destination
  if (started.stage !== "opening") return yield* reopenOwn(transfer, target, mode)
  const isRetry = started.generation > 1
  // An empty file is assumed to be ours, left by an OPEN whose reply was lost.
  const found = isRetry ? yield* ifAllowed(target.stat(to)) : undefined
  const isOwn = found?.type === "file" && found.size === 0
  const open = isOwn ? reopenOwn(transfer, target, mode) : target.open(to, overwrite ? "truncate" : "create", mode)
  if (overwrite) return yield* open
  const file = yield* Effect.mapError(open, (error) => {
    if (error.code !== "FILE_EXISTS" && error.code !== "EEXIST") return error
    if (!isRetry) return fileExists(to)
    const message = `${JSON.stringify(to)} exists, and may or may not be from an attempt that was cut off. Check it, or pass overwrite: true.`
    return new FileError({ category: "CLIENT_ERROR", code: "FILE_EXISTS", path: to, message })
  })
  yield* transfer.save({ ...started, stage: "copying" })
  return file
})

/** The permissions of a new file. Its owner always reads and writes, since a retry has to open it again. */
const narrowest = (...permissions: ReadonlyArray<number | undefined>): number | undefined => {
  const stated = permissions.filter(Predicate.isNotUndefined)
  return stated.length === 0 ? undefined : stated.reduce((all, each) => all & each, 0o066) | 0o600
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

/** A copy from the first byte. */
export interface Start {
  readonly started: Checkpoint
  /** The permissions of the source. */
  readonly permissions: number | undefined
  /** Whether to find out now, and not only at the rename, that the name is taken. */
  readonly checksName: boolean
}

/** Starts in a new file, because an abandoned attempt may still be writing to an old one. */
export const startAnew = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume,
  { checksName, permissions, started }: Start
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { destination } = transfer
  const { createDirectories, overwrite, temporaryName, to } = destination
  const { generation, tag } = started
  const isFirst = generation === 1
  const direct = temporaryName === false
  // The old file is inspected because its permissions limit the new file's, and because some servers would replace a
  // folder.
  const looksAtOld = overwrite && (destination.mode === undefined || direct || target.replacesAnything)
  const old = checksName || looksAtOld ? yield* checkFree(target, to, overwrite) : undefined
  const mode = destination.mode ?? narrowest(permissions, old?.permissions)
  // A file that is written over would keep permissions which its new content must not have.
  if (direct && old?.permissions !== undefined && (old.permissions & 0o066 & ~mode!) !== 0)
    yield* ifAllowed(target.setPermissions(to, old.permissions & (mode! | 0o700)))
  const folder = createDirectories ? parentOf(to) : undefined
  // A drop box may refuse to make or show a folder that exists, so the refusal counts only if opening the file fails
  // too.
  const folderRefusal = folder === undefined ? undefined : yield* refusalOf(target.makeDirectory(folder))
  yield* transfer.save(started)
  // The first hidden name of a transfer is new, whereas a caller's `temporaryName` may be left from another call.
  const leftBehind = direct ? [] : isFirst && hasOwnNames(destination) ? transfer.earlierTags : [tag]
  for (const each of leftBehind) yield* removePartials(target, destination, each, generation)
  const open = direct
    ? openInPlace(transfer, target, started, mode)
    : target.open(partialPath(destination, tag, generation), "truncate", mode)
  return yield* Effect.catchIf(open, isRefusal, (refusal) => {
    const isMissing = refusal.category === "NOT_FOUND"
    if (folderRefusal !== undefined && (isMissing || folderRefusal.category === "CLIENT_ERROR"))
      return Effect.fail(folderRefusal)
    return isMissing ? explainNotFound(target, to, refusal) : Effect.fail(refusal)
  })
})
