import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { shortHash } from "../../runtime/definition/ids.ts"
import type { Attempt } from "../../runtime/supervisor/attempt.ts"
import { defined } from "./calls.ts"
import {
  asidePath,
  type Checkpoint,
  type Destination,
  partialPath,
  partialPaths,
  removePartials
} from "./checkpoint.ts"
import { writePieces } from "./copy.ts"
import { checkFree, fileExists, move, notAFile, settleAside } from "./move.ts"
import type { Resumable, Source } from "./sources.ts"
import { FileError, folderOf, ifAllowed, isRefusal, type OpenFile, type Volume } from "./Volume.ts"

/** How far a transfer has come. */
export interface Progress {
  /** The path that it goes to. */
  readonly to: string
  readonly bytes: number
  /** If the source states its size. */
  readonly total: number | undefined
}

/** Hears of a transfer's progress. It is called often, and the transfer waits for it. */
export type OnProgress = (progress: Progress) => Effect.Effect<void> | void

/** One attempt at a transfer. */
export interface Delivery<E> {
  readonly source: Source<E>
  readonly target: Volume
  readonly destination: Destination
  readonly attempt: Attempt<Checkpoint>
  readonly onProgress: OnProgress | undefined
}

const flush = { flush: true }

/** Finds what earlier attempts have copied, and gives it this attempt's name. */
const takeOver = Effect.fnUntraced(function* (
  { attempt, destination, target }: Delivery<unknown>,
  earlier: Checkpoint
): Effect.fn.Return<Resumable | undefined, FileError> {
  const { bytes, generation, since, tag, version } = earlier
  if (bytes === 0 || version === undefined) return undefined
  const path = partialPath(destination, tag, generation + 1)
  for (let older = generation; older >= since; older--) {
    const oldPath = partialPath(destination, tag, older)
    const found = yield* ifAllowed(target.stat(oldPath))
    if (found === undefined) continue
    if (found.size < bytes) return undefined
    yield* attempt.heartbeat({ ...earlier, generation: generation + 1 }, flush)
    const renamed = oldPath === path || (yield* ifAllowed(Effect.as(target.rename(oldPath, path), true)))
    return renamed ? { bytes, version, open: target.open(path, "read") } : undefined
  }
  return undefined
})

/** Opens the final name. Without `overwrite`, it empties only a file that this transfer is known to have made. */
const openInPlace = Effect.fnUntraced(function* (
  { attempt, destination, target }: Delivery<unknown>,
  checkpoint: Checkpoint
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { mode, overwrite, to } = destination
  if (overwrite || checkpoint.stage !== "opening") {
    return yield* Effect.catchIf(target.open(to, "truncate", mode), isRefusal, (refusal) =>
      Effect.andThen(checkFree(target, to, true), Effect.fail(refusal))
    )
  }
  const isRetry = checkpoint.generation > 1
  // The first attempt found the name free, so an empty file is what an OPEN without a reply has left.
  const isOwn = isRetry && (yield* ifAllowed(target.stat(to)))?.size === 0
  const file = yield* Effect.mapError(target.open(to, isOwn ? "truncate" : "create", mode), (error) => {
    if (error.code !== "FILE_EXISTS" && error.code !== "EEXIST") return error
    if (!isRetry) return fileExists(to)
    const message = `${JSON.stringify(to)} exists, and may or may not be from an attempt that was cut off. Check it, or pass overwrite: true.`
    return new FileError({ category: "CLIENT_ERROR", code: "FILE_EXISTS", path: to, message })
  })
  yield* attempt.heartbeat({ ...checkpoint, stage: "copying" }, flush)
  return file
})

/** Starts in a new file, because an abandoned attempt may still be writing to an old one. */
const startAnew = Effect.fnUntraced(function* (
  delivery: Delivery<unknown>,
  checkpoint: Checkpoint
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { attempt, destination, target } = delivery
  const { createDirectories, mode, overwrite, temporaryName, to } = destination
  const { generation, tag, total = Infinity } = checkpoint
  const isFirst = generation === 1
  const direct = temporaryName === false
  // A small file is copied sooner than asked about. The rename checks again.
  if (isFirst && (direct ? !overwrite : total > target.requestSize)) yield* checkFree(target, to, overwrite)
  if (createDirectories && folderOf(to) !== "") yield* target.makeDirectory(folderOf(to))
  yield* attempt.heartbeat(checkpoint, flush)
  if (!direct && !isFirst) yield* removePartials(target, destination, tag, generation)
  const open = direct
    ? openInPlace(delivery, checkpoint)
    : target.open(partialPath(destination, tag, generation), "truncate", mode)
  return yield* Effect.mapError(open, (error) => {
    if (error.category !== "NOT_FOUND") return error
    const message = `The folder for ${JSON.stringify(to)} does not exist. Make it, or pass createDirectories: true.`
    return new FileError({ category: error.category, code: error.code, path: to, message })
  })
})

const fill = Effect.fnUntraced(function* <E>(
  delivery: Delivery<E>,
  earlier: Checkpoint | undefined
): Effect.fn.Return<Checkpoint, E | FileError, Scope.Scope> {
  const { attempt, destination, onProgress, source, target } = delivery
  const tag = earlier?.tag ?? shortHash(attempt.idempotencyKey)
  const generation = (earlier?.generation ?? 0) + 1
  const { offset, pieces, total, version, whole } = yield* source(
    earlier && (yield* takeOver(delivery, earlier)),
    target.requestSize
  )
  let checkpoint: Checkpoint = {
    bytes: offset,
    ...(total !== undefined && { total }),
    ...(version !== undefined && { version }),
    stage: earlier?.stage ?? "opening",
    tag,
    generation,
    since: generation
  }
  const file = yield* offset === 0
    ? startAnew(delivery, checkpoint)
    : target.open(partialPath(destination, tag, generation), "resume")
  const confirm = (bytes: number): Effect.Effect<void> => {
    checkpoint = { ...checkpoint, stage: "copying", bytes }
    const told = onProgress?.({ to: destination.to, bytes, total })
    return Effect.isEffect(told) ? Effect.andThen(attempt.heartbeat(checkpoint), told) : attempt.heartbeat(checkpoint)
  }
  yield* confirm(offset)
  if (whole === undefined) yield* writePieces(pieces, file, destination.window ?? target.window, confirm)
  // A refused close may be a write that failed late, so nothing counts as copied after one.
  yield* Effect.tapError(file.finish(destination.fsync ?? false, whole), (error) =>
    error.category === "NETWORK" ? Effect.void : attempt.heartbeat({ ...checkpoint, bytes: 0 })
  )
  if (whole !== undefined) yield* confirm(whole.length)
  return checkpoint
}, Effect.scoped)

const publish = Effect.fnUntraced(function* (
  { destination, target }: Delivery<unknown>,
  { generation, tag }: Checkpoint,
  again: boolean
) {
  const { overwrite = false, to } = destination
  const rename = { from: partialPath(destination, tag, generation), to, overwrite, aside: asidePath(to, tag) }
  if (!again) return yield* move(target, rename)
  const isGone = Effect.map(target.stat(rename.from), (found) => found === undefined)
  if (!(yield* isGone)) {
    // The rename of an abandoned attempt may still get there first.
    yield* Effect.catch(move(target, rename), (error) =>
      Effect.flatMap(isGone, (gone) => (gone ? Effect.void : Effect.fail(error)))
    )
  }
  if (overwrite) yield* settleAside(target, rename)
})

/** A temporary name means nothing to a caller, who has given only the destination. */
const namingDestination = <E>(error: E | FileError, { attempt, destination }: Delivery<unknown>): E | FileError => {
  if (!(error instanceof FileError) || destination.temporaryName === false) return error
  const { generation = 0, tag = shortHash(attempt.idempotencyKey) } = Option.getOrUndefined(attempt.checkpoint) ?? {}
  const name = (): string => `the temporary file for ${JSON.stringify(destination.to)}`
  let { message, path } = error
  for (const partial of partialPaths(destination, tag, generation + 1)) {
    message = message.replace(JSON.stringify(partial), name).replace(`'${partial}'`, name)
    if (path === partial) path = destination.to
  }
  return new FileError(defined({ category: error.category, code: error.code, noEffect: error.noEffect, message, path }))
}

/** Copies a source to a temporary name and renames it, carrying on from wherever an earlier attempt got to. */
export const deliver = Effect.fnUntraced(
  function* <E>(delivery: Delivery<E>): Effect.fn.Return<{ bytes: number }, E | FileError> {
    const { attempt, destination } = delivery
    if (/(^|\/)\.{0,2}$/.test(destination.to)) return yield* notAFile(destination.to)
    const earlier = Option.getOrUndefined(attempt.checkpoint)
    const again = earlier?.stage === "renaming"
    const copied = again ? earlier : yield* fill(delivery, earlier)
    if (destination.temporaryName !== false) {
      if (!again) yield* attempt.heartbeat({ ...copied, stage: "renaming" }, flush)
      yield* publish(delivery, copied, again)
    }
    return { bytes: copied.bytes }
  },
  (effect, delivery) => Effect.mapError(effect, (error) => namingDestination(error, delivery))
)
