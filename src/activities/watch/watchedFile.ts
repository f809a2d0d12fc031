// A run that a watch has started reads only the version of the file that it was started for.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { shortHash } from "../../internal/ids.ts"
import type { WatchedFile } from "../../runtime/watches/label.ts"
import { asidePath } from "../transfer/checkpoint.ts"
import { fileSource, type FileSourceOptions } from "../transfer/fileSource.ts"
import { nameOf, stemOf, within } from "../transfer/names.ts"
import type { Source } from "../transfer/sources.ts"
import { type FileError, isVersion, lookAt, versionOf, type Volume } from "../transfer/Volume.ts"

export { toWatchedFile, type WatchedFile, watchedFileOf } from "../../runtime/watches/label.ts"

/**
 * A file's path in the folder that it is moved to. Choice 0 keeps the name, and later choices are like
 * `a.20260302T013000Z.csv`.
 */
export const movedPath = (folder: string, name: string, at: number, choice: number): string => {
  const [stem, time] = [stemOf(name), new Date(at).toISOString().replace(/[-:]|\.\d+/g, "")]
  const addition = choice === 0 ? "" : choice === 1 ? `.${time}` : `.${time}-${choice}`
  return within(folder, stem + addition + name.slice(stem.length))
}

/** A name beside a watched file that no listing of ours shows, and that no sender writes to. */
export const hiddenPath = (path: string, file: WatchedFile, use: "file" | "marker" | "trial"): string =>
  asidePath(path, shortHash(`${use} ${versionOf(file)} ${file.at} ${nameOf(path)}`))

/**
 * The path that a file was moved to after its run failed, if it is there. The plain name in that folder may belong to
 * an earlier file.
 */
export const findAmongFailed = Effect.fnUntraced(function* (volume: Volume, name: string, file: WatchedFile) {
  if (file.failureFolder === undefined) return undefined
  for (let choice = 1; ; choice++) {
    const path = movedPath(file.failureFolder, name, file.at, choice)
    const found = yield* lookAt(volume, path)
    if (isVersion(found, file)) return path
    if (found === undefined) break
  }
  const plain = within(file.failureFolder, name)
  return isVersion(yield* lookAt(volume, plain), file) ? plain : undefined
})

/**
 * Where a watched file is now. A resumed run may find it in the failure folder, or under its hidden name on the way
 * there.
 */
const locate = Effect.fnUntraced(function* (volume: Volume, path: string, file: WatchedFile) {
  if (file.failureFolder === undefined) return path
  const failed = yield* findAmongFailed(volume, nameOf(path), file)
  // A name that contains the run's time can only be this version's. A file under the plain name may be the next file,
  // with the same size and time.
  if (failed !== undefined && nameOf(failed) !== nameOf(path)) return failed
  for (const each of [hiddenPath(path, file, "file"), path])
    if (isVersion(yield* lookAt(volume, each), file)) return each
  return failed ?? path
})

/**
 * A file on a server, as a source. If a watch started the caller's run for this file, the file must be that version,
 * unless the call has another `expected`.
 */
export const watchedSource = (
  connect: Effect.Effect<Volume, FileError, Scope.Scope>,
  path: string,
  options: FileSourceOptions,
  watched: WatchedFile | undefined
): Source<FileError> => {
  if (watched === undefined || !isVersion(watched, options.expected ?? watched))
    return fileSource(connect, path, options)
  return Effect.fnUntraced(function* (...request) {
    const volume = yield* connect
    const source = fileSource(Effect.succeed(volume), yield* locate(volume, path, watched), {
      ...options,
      expected: watched
    })
    return yield* source(...request)
  })
}
