// Removing and renaming. Both are safe to repeat after a lost reply, and work where `stat` is denied.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { shortHash } from "../../internal/ids.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { callKeyOf } from "../../runtime/supervisor/ownerKeys.ts"
import { asidePath } from "../transfer/checkpoint.ts"
import { checkFree, type Move, move } from "../transfer/move.ts"
import {
  FileError,
  type FileInfo,
  ifAllowed,
  isRefusal,
  lookAt,
  noSuchFile,
  parentOf,
  refusalOf
} from "../transfer/Volume.ts"
import type { Remote } from "./remote.ts"
import { withOwnVersion } from "../watch/ownVersion.ts"
import { hiddenPath, type WatchedFile } from "../watch/watchedFile.ts"

/** Wraps a server so that a denied `stat` falls back to opening the path. Only the `type` of such a result is real. */
const withStatFallback = (remote: Remote): Remote => {
  const found = (type: FileInfo["type"]): FileInfo => ({ type, size: 0, modifiedAt: 0 })
  const byOpening = Effect.fnUntraced(function* (path: string, denial: FileError) {
    if ((yield* refusalOf(Stream.runHead(remote.entries(path)))) === undefined) return found("directory")
    const refusal = yield* refusalOf(Effect.scoped(remote.open(path, "read")))
    if (refusal === undefined) return found("file")
    return refusal.category === "NOT_FOUND" ? undefined : yield* denial
  })
  return {
    ...remote,
    stat: (path) => Effect.catchIf(remote.stat(path), isRefusal, (denial) => byOpening(path, denial))
  }
}

/** The type of the file at a path, or `"unknown"` if the server refuses to tell. */
const typeAt = (remote: Remote, path: string): Effect.Effect<FileInfo["type"] | "missing" | "unknown", FileError> =>
  Effect.catchIf(
    Effect.map(remote.stat(path), (found) => found?.type ?? "missing"),
    isRefusal,
    () => Effect.succeed("unknown" as const)
  )

interface Removal {
  readonly path: string
  readonly ifExists?: boolean
  readonly version?: WatchedFile
}

const removeAny = Effect.fnUntraced(function* (
  remote: Remote,
  { ifExists, path, version }: Removal,
  attempt: Attempt<"sent">
) {
  yield* attempt.heartbeat("sent", { flush: true })
  const refusal = yield* refusalOf(remote.remove(path, version))
  if (refusal === undefined) return
  const type = yield* typeAt(withStatFallback(remote), path)
  if (type === "directory") return yield* remote.removeDirectory(path)
  const isGone = type === "missing" || (type === "unknown" && refusal.category === "NOT_FOUND")
  if (!isGone || (!ifExists && Option.isNone(attempt.checkpoint))) return yield* refusal
})

/**
 * Removes a file, a link or an empty folder. If a watch started the run for this file, only that `version` is removed.
 */
export const remove = Effect.fnUntraced(function* (
  volume: Remote,
  removal: Removal,
  attempt: Attempt<"sent">,
  version?: WatchedFile
): Effect.fn.Return<void, FileError> {
  if (version === undefined) return yield* removeAny(volume, removal, attempt)
  const { ifExists, path } = removal
  const isRemoved = yield* withOwnVersion({ volume, path, version }, ({ from }) =>
    Effect.as(removeAny(volume, { ...removal, path: from, version }, attempt), true)
  )
  if (isRemoved || ifExists || Option.isSome(attempt.checkpoint)) return
  // A version that its sender has replaced counts as removed.
  if ((yield* lookAt(volume, path)) === undefined) return yield* noSuchFile(path)
})

/** A server does not say which of a rename's two paths it could not find. */
const explainNotFound = Effect.fnUntraced(function* (remote: Remote, { from, to }: Move, isRetry: boolean) {
  const folder = parentOf(to)
  const notFound = (path: string, message: string): FileError =>
    new FileError({ category: "NOT_FOUND", code: "NO_SUCH_FILE", path, message })
  const source = yield* typeAt(remote, from)
  const target = folder === undefined || folder === parentOf(from) ? "directory" : yield* typeAt(remote, folder)
  const isSourceThere = source !== "missing" && source !== "unknown"
  if (folder !== undefined && target !== "directory" && (isSourceThere || target !== "unknown"))
    return notFound(
      folder,
      `The folder for ${JSON.stringify(to)} does not exist. Make ${JSON.stringify(folder)} first, or pass createDirectories: true.`
    )
  if (isSourceThere) return undefined
  const orFolder = target === "unknown" ? `, or the folder for ${JSON.stringify(to)},` : ""
  const doubt = isRetry ? ` An attempt that was cut off may have renamed it. Check ${JSON.stringify(to)}.` : ""
  return notFound(from, `${JSON.stringify(from)}${orFolder} does not exist.${doubt}`)
})

/** SFTP has no status for a rename between two file systems, so a server says only "Failure". */
const withLikelyCause = (refusal: FileError, { from, to }: Move): FileError => {
  if (refusal.code !== "FAILURE" || parentOf(from) === parentOf(to)) return refusal
  const message = `${refusal.message}. Most likely the two folders are on different file systems. Copy the file with upload({ from: client.file(path), to }), and then remove it.`
  return new FileError({ category: refusal.category, code: refusal.code, path: to, message })
}

/** What a `rename` is asked to do. */
export interface Renaming {
  readonly from: string
  readonly to: string
  readonly overwrite?: boolean
  readonly createDirectories?: boolean
}

const renameAny = Effect.fnUntraced(function* (
  server: Remote,
  { createDirectories, from, overwrite = false, to }: Renaming,
  attempt: Attempt<"sent">
) {
  const remote = withStatFallback(server)
  const plan = { from, to, overwrite, aside: asidePath(to, shortHash(callKeyOf(attempt))) }
  const isRetry = Option.isSome(attempt.checkpoint)
  const type = yield* typeAt(remote, from)
  if (type !== "missing") {
    const folder = createDirectories ? parentOf(to) : undefined
    if (folder !== undefined) yield* remote.makeDirectory(folder)
    if (overwrite && type !== "directory" && remote.replacesAnything) yield* checkFree(remote, to, true)
    yield* attempt.heartbeat("sent", { flush: true })
    const refusal = yield* refusalOf(move(remote, plan))
    if (refusal?.category === "NOT_FOUND") return yield* (yield* explainNotFound(remote, plan, isRetry)) ?? refusal
    if (refusal !== undefined) return yield* withLikelyCause(refusal, plan)
  } else if (!isRetry) return yield* noSuchFile(from)
  if (isRetry && overwrite) yield* ifAllowed(remote.remove(plan.aside))
})

/** Renames a file or a folder. If a watch started the run for this file, only that `version` is renamed. */
export const rename = Effect.fnUntraced(function* (
  volume: Remote,
  renaming: Renaming,
  attempt: Attempt<"sent">,
  version?: WatchedFile
): Effect.fn.Return<void, FileError> {
  if (version === undefined) return yield* renameAny(volume, renaming, attempt)
  const { from: path, to } = renaming
  const isRenamed = yield* withOwnVersion({ volume, path, version }, ({ from }) =>
    Effect.as(from === to ? Effect.void : renameAny(volume, { ...renaming, from }, attempt), true)
  )
  if (isRenamed) return
  const [isRetry, next] = [Option.isSome(attempt.checkpoint), yield* lookAt(volume, path)]
  // The next version may have arrived after a rename whose reply was lost. Then only the clean-up of that earlier
  // attempt is left.
  if (isRetry && (next === undefined || (yield* lookAt(volume, to))?.size === version.size))
    return yield* renameAny(volume, { ...renaming, from: hiddenPath(path, version, "file") }, attempt)
  if (next === undefined) return yield* noSuchFile(path)
  const message = `${JSON.stringify(path)} has been replaced since this run began. It stays, and gets a run of its own.`
  return yield* new FileError({ category: "CLIENT_ERROR", code: "SOURCE_REPLACED", path, message })
})
