import * as Effect from "effect/Effect"
import { FileError, ifAllowed, isRefusal, refusalOf, type Stat, type Volume } from "./Volume.ts"

/** The error for a destination that is taken. */
export const fileExists = (path: string): FileError =>
  new FileError({
    category: "CLIENT_ERROR",
    code: "FILE_EXISTS",
    path,
    message: `${JSON.stringify(path)} exists. Pass overwrite: true to replace it.`
  })

/** The error for a destination that is a folder. */
export const notAFile = (path: string): FileError =>
  new FileError({
    category: "CLIENT_ERROR",
    code: "NOT_A_FILE",
    path,
    message: `${JSON.stringify(path)} names a folder. Give the destination's whole path, with its own name at the end.`
  })

/**
 * Fails if the path holds a folder, or a file that may not be replaced. Gives the file that is to be replaced, if there
 * is one.
 */
export const checkFree = (
  volume: Volume,
  path: string,
  overwrite = false
): Effect.Effect<Stat | undefined, FileError> =>
  Effect.flatMap(ifAllowed(volume.stat(path)), (found) => {
    if (found?.type === "directory") return Effect.fail(notAFile(path))
    return found === undefined || overwrite ? Effect.succeed(found) : Effect.fail(fileExists(path))
  })

/** Renames to a name that has been found free. If another file has taken it since, that is the error. */
export const renameToFree = (volume: Volume, from: string, to: string): Effect.Effect<void, FileError> =>
  Effect.catchIf(
    volume.rename(from, to),
    ({ code }) => code === "FAILURE" || code === "EEXIST",
    (refusal) => Effect.andThen(checkFree(volume, to), Effect.fail(refusal))
  )

/** A rename. Where a file cannot be replaced in one step, the old one waits under the name `aside`. */
export interface Move {
  readonly from: string
  readonly to: string
  readonly overwrite: boolean
  readonly aside: string
}

/** Restores a file that was set aside and never replaced. If it was replaced, the old file is removed. */
export const settleAside = Effect.fnUntraced(function* (volume: Volume, { aside, to }: Pick<Move, "aside" | "to">) {
  const exists = (path: string): Effect.Effect<boolean | undefined, FileError> =>
    ifAllowed(Effect.map(volume.stat(path), (found) => found !== undefined))
  if ((yield* exists(aside)) === false) return
  // Where `stat` is denied, the rename decides: a server that needed these steps refuses to rename over a file.
  yield* (yield* exists(to)) ? volume.remove(aside) : volume.rename(aside, to)
}, ifAllowed)

/** Replaces a file on a server that has refused to do so in one step. */
const replaceInSteps = Effect.fnUntraced(function* (volume: Volume, { aside, from, to }: Move, refusal: FileError) {
  const type = yield* ifAllowed(Effect.map(volume.stat(to), (old) => old?.type ?? "missing"))
  if (type === "missing") return yield* volume.rename(from, to)
  if (type === "directory") return yield* notAFile(to)
  if (type !== "file" && type !== undefined) return yield* refusal
  const notSetAside = yield* refusalOf(volume.rename(to, aside))
  if (notSetAside?.category === "NOT_FOUND") return yield* volume.rename(from, to)
  if (notSetAside !== undefined) {
    const { category, code, message } = notSetAside
    return yield* new FileError({ category, code, message, path: to })
  }
  yield* Effect.tapError(volume.rename(from, to), () => Effect.ignore(settleAside(volume, { aside, to })))
  const notRemoved = yield* refusalOf(volume.remove(aside))
  // A path that can be neither inspected nor removed may be a folder, which must not vanish under a hidden name.
  if (notRemoved !== undefined && type === undefined && (yield* refusalOf(volume.rename(to, from))) === undefined) {
    yield* volume.rename(aside, to)
    return yield* refusal
  }
})

/** Renames with the same result on every server, whether its own rename overwrites or refuses. */
export const move = (volume: Volume, plan: Move): Effect.Effect<void, FileError> => {
  const { from, overwrite, to } = plan

  if (!overwrite) return Effect.andThen(checkFree(volume, to), renameToFree(volume, from, to))
  return Effect.catchIf(
    volume.replace(from, to),
    (error) => isRefusal(error) && error.category !== "NOT_FOUND",
    (refusal) => replaceInSteps(volume, plan, refusal)
  )
}
