// Moves or removes one version of a watched file. A sender may replace the file at any moment, so the file is first
// renamed to a hidden name, and only the file under that name is touched.
import * as Effect from "effect/Effect"
import { isStillThere } from "../transfer/compare.ts"
import { checkFree, renameToFree } from "../transfer/move.ts"
import { nameOf } from "../transfer/names.ts"
import {
  FileError,
  folderOf,
  ifAllowed,
  isRefusal,
  isVersion,
  lookAt,
  refusalOf,
  type Stat,
  versionOf,
  type Volume
} from "../transfer/Volume.ts"
import { findAmongFailed, hiddenPath, movedPath, type WatchedFile } from "./watchedFile.ts"

/** The version of a file that has had a run, and where it was watched. */
export interface OwnVersion {
  readonly volume: Volume
  readonly path: string
  readonly version: WatchedFile
}

/** Where a version is held, and where this attempt has found it. */
export interface Held {
  readonly from: string
  readonly origin: "watched" | "hidden" | "failed"
}

/** Whether the file at a path is this version. */
export const isAt = ({ version, volume }: OwnVersion, path: string): Effect.Effect<boolean, FileError> =>
  Effect.map(lookAt(volume, path), (found) => isVersion(found, version))

/** The file's own name in a folder if that is known to be free, and otherwise one with a time in it. */
export const freePath = Effect.fnUntraced(function* ({ path, version, volume }: OwnVersion, folder: string) {
  for (let choice = 0; ; choice++) {
    const moved = movedPath(folder, nameOf(path), version.at, choice)
    const isFree = yield* ifAllowed(Effect.map(volume.stat(moved), (found) => found === undefined))
    if (isFree ?? choice > 0) return moved
  }
})

/** Whether the server gives a file a new time when it is renamed, as one in front of an object store does. */
const renamingChangesTime = Effect.fnUntraced(function* ({ path, version, volume }: OwnVersion, held: Stat) {
  const [hidden, trial] = [hiddenPath(path, version, "file"), hiddenPath(path, version, "trial")]
  // SFTP's times are whole seconds.
  yield* Effect.sleep("1100 millis")
  yield* volume.rename(hidden, trial)
  yield* volume.rename(trial, hidden)
  return versionOf(yield* lookAt(volume, hidden)) !== versionOf(held)
})

/**
 * Whether the version is still in its folder. In a folder that the login cannot enter, OpenSSH denies `stat` and lists
 * nothing.
 */
const isInPlace = Effect.fnUntraced(function* ({ path, version, volume }: OwnVersion) {
  const found = yield* lookAt(volume, path)
  if (found !== undefined) return isVersion(found, version)
  const denial = yield* refusalOf(volume.stat(path))
  if (denial === undefined || !(yield* isStillThere(volume, path))) return false
  return yield* new FileError({ category: "SERVER_ERROR", code: denial.code, path, message: denial.message })
})

/**
 * Gives the version its hidden name, unless an earlier attempt has done so. If the server refuses the rename, the file
 * keeps its own name.
 */
const hold = Effect.fnUntraced(function* (own: OwnVersion): Effect.fn.Return<Held | undefined, FileError> {
  const { path, version, volume } = own
  const [hidden, trial] = [hiddenPath(path, version, "file"), hiddenPath(path, version, "trial")]
  if (yield* lookAt(volume, hidden)) return { from: hidden, origin: "hidden" }
  const failed = yield* findAmongFailed(volume, nameOf(path), version)
  // A name that contains the run's time can only be this version's. A file under the plain name may be the next file,
  // with the same size and time.
  if (failed !== undefined && nameOf(failed) !== nameOf(path)) return { from: failed, origin: "failed" }
  if (yield* isInPlace(own)) {
    if ((yield* refusalOf(volume.rename(path, hidden))) === undefined) return { from: hidden, origin: "watched" }
    if (yield* isInPlace(own)) return { from: path, origin: "watched" }
  }
  if (yield* lookAt(volume, trial))
    return yield* Effect.as(volume.rename(trial, hidden), { from: hidden, origin: "hidden" } as const)
  return failed === undefined ? undefined : { from: failed, origin: "failed" }
})

/**
 * Finds the version, and calls `takeAway` to move or remove it. Gives `undefined` if the version is gone or has been
 * replaced.
 */
export const withOwnVersion = Effect.fnUntraced(function* <A>(
  own: OwnVersion,
  takeAway: (held: Held) => Effect.Effect<A, FileError>
): Effect.fn.Return<A | undefined, FileError> {
  const { path, version, volume } = own
  const held = yield* hold(own)
  if (held === undefined) return undefined
  if (held.from !== hiddenPath(path, version, "file")) return yield* takeAway(held)
  const found = yield* lookAt(volume, held.from)
  const isSame = found === undefined || versionOf(found) === versionOf(version)
  if (!isSame && !(found.size === version.size && (yield* renamingChangesTime(own, found)))) {
    // The next version arrived just before the rename. It is renamed back, so that it gets its own run.
    yield* renameToFree(volume, held.from, yield* freePath(own, folderOf(path) || "."))
    return undefined
  }
  // A file that cannot be moved or removed gets its name back, unless the watch would then take it for a new file.
  const putBack = Effect.andThen(checkFree(volume, path), () => volume.rename(held.from, path))
  return yield* Effect.tapError(takeAway(held), (error) =>
    isSame && isRefusal(error) ? ifAllowed(putBack) : Effect.void
  )
})
