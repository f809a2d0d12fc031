import * as Effect from "effect/Effect"
import { FileError, ifAllowed, isRefusal, type Volume } from "./Volume.ts"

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

/** Fails if a folder is at the path, or a file that may not be replaced. */
export const checkFree = (volume: Volume, path: string, overwrite = false): Effect.Effect<void, FileError> =>
  Effect.flatMap(ifAllowed(volume.stat(path)), (found) => {
    if (found?.type === "directory") return Effect.fail(notAFile(path))
    return found === undefined || overwrite ? Effect.void : Effect.fail(fileExists(path))
  })

/** A rename. Where a file cannot be replaced in one step, the old one waits under the name `aside`. */
export interface Move {
  readonly from: string
  readonly to: string
  readonly overwrite: boolean
  readonly aside: string
}

/** Puts back a file that was set aside and not replaced, or removes one that was. */
export const settleAside = Effect.fnUntraced(function* (volume: Volume, { aside, to }: Pick<Move, "aside" | "to">) {
  if ((yield* ifAllowed(volume.stat(aside))) === undefined) return
  yield* (yield* volume.stat(to)) === undefined ? volume.rename(aside, to) : volume.remove(aside)
}, ifAllowed)

/** Renames with the same result on every server, whether its own rename overwrites or refuses. */
export const move = (volume: Volume, { aside, from, overwrite, to }: Move): Effect.Effect<void, FileError> => {
  if (!overwrite) return Effect.andThen(checkFree(volume, to), volume.rename(from, to))
  const inSteps = Effect.fnUntraced(function* (refusal: FileError) {
    const old = yield* volume.stat(to)
    if (old === undefined) return yield* volume.rename(from, to)
    if (old.type === "directory") return yield* notAFile(to)
    if (old.type !== "file") return yield* refusal
    yield* volume.rename(to, aside)
    yield* Effect.tapError(volume.rename(from, to), () => Effect.ignore(settleAside(volume, { aside, to })))
    yield* ifAllowed(volume.remove(aside))
  })
  return Effect.catchIf(
    volume.replace(from, to),
    (error) => isRefusal(error) && error.category !== "NOT_FOUND",
    inSteps
  )
}
