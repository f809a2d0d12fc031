import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { inBlocks } from "./blocks.ts"
import { defined } from "./calls.ts"
import {
  checkApart,
  type Checkpoint,
  type Destination,
  hasOwnNames,
  partialPath,
  partialPaths,
  removePartials
} from "./checkpoint.ts"
import { writePieces } from "./copy.ts"
import { checkFree, notAFile } from "./move.ts"
import { namedAfter } from "./names.ts"
import { markDone, publish, publishAgain } from "./publish.ts"
import { resume, ResumeFailed, takeOver } from "./resume.ts"
import type { Source } from "./sources.ts"
import { startAnew } from "./start.ts"
import { type Keeper, type OnProgress, Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, type Volume } from "./Volume.ts"

export type { OnProgress, Progress } from "./Transfer.ts"

/** One attempt at a transfer. */
export interface Delivery<E> {
  readonly source: Source<E>
  /** A volume, or how to connect to one. */
  readonly target: Volume | Effect.Effect<Volume, FileError, Scope.Scope>
  readonly destination: Destination
  readonly attempt: Keeper
  /** The time to give the file, where the volume lets us. */
  readonly modifiedAt?: number | undefined
  readonly onProgress: OnProgress | undefined
}

/** Makes a complete copy in the next generation's file, and says whether it has just found the destination free. */
const copyToPartial = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  { modifiedAt, source: openSource }: Delivery<E>,
  target: Volume
): Effect.fn.Return<boolean, E | FileError | ResumeFailed, Scope.Scope> {
  const { checkpoint: earlier, destination, tag } = transfer
  const generation = (earlier?.generation ?? 0) + 1
  const partial = yield* takeOver(transfer, target)
  const source = yield* (target.isRemote ? inBlocks(openSource, transfer.beat) : openSource)(
    partial,
    target.requestSize
  )
  const { offset, pieces, total, version, whole } = source
  const started: Checkpoint = {
    bytes: offset,
    ...(total !== undefined && { total }),
    ...(version !== undefined && { version }),
    stage: earlier?.stage ?? "opening",
    tag,
    generation,
    since: generation
  }
  const setTime =
    modifiedAt === undefined
      ? undefined
      : ifAllowed(target.setModifiedAt(partialPath(destination, tag, generation), modifiedAt))
  if (partial !== undefined && offset > 0) {
    yield* resume({ transfer, target, source, partial, started })
    return yield* Effect.as(setTime ?? Effect.void, false)
  }

  const file = yield* startAnew(transfer, target, started)
  const confirm = (bytes: number, samples?: number): Effect.Effect<void> => transfer.confirm(started, bytes, samples)
  yield* confirm(0)
  if (whole === undefined) yield* writePieces(pieces, file, destination.window ?? target.window, confirm)
  // A refused close may be a write that failed late, so nothing counts as copied after one.
  const finish = Effect.tapError(file.finish(destination.fsync ?? false, whole), (error) =>
    isRefusal(error) ? transfer.discardProgress() : Effect.void
  )
  if (setTime) yield* finish
  const last = setTime ?? finish
  // For a small file, the check that comes before the rename shares the last round trip.
  const { fsync, overwrite, to, window = 2 } = destination
  const checks = whole !== undefined && target.isRemote && !earlier && hasOwnNames(destination) && !overwrite && !fsync
  if (!checks) yield* last
  else yield* (yield* Effect.all([last, Effect.exit(checkFree(target, to))], { concurrency: window }))[1]
  if (whole !== undefined) yield* confirm(whole.length)
  // `startAnew` has removed these, but a server may confirm that and keep a file which a lost connection still had open.
  if (earlier !== undefined && hasOwnNames(destination))
    yield* removePartials(target, destination, tag, earlier.generation)
  return checks
}, Effect.scoped)

/** The codes with which a server may turn down a name. */
const nameRefusals = ["PERMISSION_DENIED", "NO_SUCH_FILE", "FAILURE"]

/**
 * Rewrites an error to name the destination, since the caller knows no temporary name. That is still shown if the
 * server may have refused the name itself.
 */
const namingDestination = <E>(error: E | FileError, { checkpoint, destination, tag }: Transfer): E | FileError => {
  if (!(error instanceof FileError) || !hasOwnNames(destination)) return error
  const name = (): string => `the temporary file for ${JSON.stringify(destination.to)}`
  let { message, path } = error
  for (const partial of partialPaths(destination, tag, (checkpoint?.generation ?? 0) + 1)) {
    message = message.replace(JSON.stringify(partial), name).replace(`'${partial}'`, name)
    if (path !== partial) continue
    path = destination.to
    if (nameRefusals.includes(error.code))
      message = `${message.replace(/\.$/, "")}. That file is ${JSON.stringify(partial)}. If the server allows only certain names, pass temporaryName: false.`
  }
  return new FileError(defined({ category: error.category, code: error.code, noEffect: error.noEffect, message, path }))
}

/** Copies a source to a temporary name and renames it, carrying on from wherever an earlier attempt got to. */
export const deliver = Effect.fnUntraced(function* <E>(
  delivery: Delivery<E>
): Effect.fn.Return<{ bytes: number }, E | FileError> {
  const { attempt, destination, onProgress } = delivery
  if (/(^|\/)\.{0,2}$/.test(destination.to)) return yield* notAFile(destination.to)
  const { doneFile, temporaryName, to } = destination
  const marker = doneFile === undefined ? undefined : namedAfter(doneFile, to)
  yield* checkApart([destination])
  const transfer = new Transfer(destination, attempt, onProgress)
  const onOneConnection = Effect.gen(function* () {
    const target = Effect.isEffect(delivery.target) ? yield* delivery.target : delivery.target
    const stage = transfer.checkpoint?.stage
    const isDelivered = stage === "marking" || (stage === "renaming" && (yield* publishAgain(transfer, target)))
    if (!isDelivered) {
      const isChecked = yield* copyToPartial(transfer, delivery, target)
      if (temporaryName !== false) yield* publish(transfer, target, isChecked)
    }
    if (marker !== undefined) yield* markDone(transfer, target, marker)
  }).pipe(Effect.scoped)
  // This ends, because a failed resume either discards the progress or counts against a limit.
  const untilDone: Effect.Effect<void, E | FileError> = Effect.catch(onOneConnection, (error) =>
    error instanceof ResumeFailed ? untilDone : Effect.fail(namingDestination(error, transfer))
  )
  yield* untilDone
  return { bytes: transfer.checkpoint!.bytes }
})
