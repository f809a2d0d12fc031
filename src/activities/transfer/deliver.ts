import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { defined } from "./calls.ts"
import { type Checkpoint, type Destination, partialPaths, removePartials } from "./checkpoint.ts"
import { writePieces } from "./copy.ts"
import { notAFile } from "./move.ts"
import { publish, publishAgain } from "./publish.ts"
import { resume, ResumeFailed, takeOver } from "./resume.ts"
import type { Source } from "./sources.ts"
import { startAnew } from "./start.ts"
import { type OnProgress, Transfer } from "./Transfer.ts"
import { FileError, isRefusal, type Volume } from "./Volume.ts"

export type { OnProgress, Progress } from "./Transfer.ts"

/** One attempt at a transfer. */
export interface Delivery<E> {
  readonly source: Source<E>
  /** A volume, or how to connect to one. */
  readonly target: Volume | Effect.Effect<Volume, FileError, Scope.Scope>
  readonly destination: Destination
  readonly attempt: Attempt<Checkpoint>
  readonly onProgress: OnProgress | undefined
}

/** Makes a complete copy in the next generation's file. */
const copyToPartial = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  openSource: Source<E>,
  target: Volume
): Effect.fn.Return<void, E | FileError | ResumeFailed, Scope.Scope> {
  const { checkpoint: earlier, destination, tag } = transfer
  const generation = (earlier?.generation ?? 0) + 1
  const partial = yield* takeOver(transfer, target)
  const source = yield* openSource(partial, target.requestSize)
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
  if (partial !== undefined && offset > 0) return yield* resume({ transfer, target, source, partial, started })

  const file = yield* startAnew(transfer, target, started)
  const confirm = (bytes: number): Effect.Effect<void> => transfer.confirm(started, bytes)
  yield* confirm(0)
  if (whole === undefined) yield* writePieces(pieces, file, destination.window ?? target.window, confirm)
  // A refused close may be a write that failed late, so nothing counts as copied after one.
  yield* Effect.tapError(file.finish(destination.fsync ?? false, whole), (error) =>
    isRefusal(error) ? transfer.discardProgress() : Effect.void
  )
  if (whole !== undefined) yield* confirm(whole.length)
  // `startAnew` has removed these, but a server may confirm that and keep a file which a lost connection still had open.
  if (earlier !== undefined && destination.temporaryName !== false)
    yield* removePartials(target, destination, tag, earlier.generation)
}, Effect.scoped)

/** The codes with which a server may turn down a name. */
const nameRefusals = ["PERMISSION_DENIED", "NO_SUCH_FILE", "FAILURE"]

/**
 * Rewrites an error to name the destination, since the caller knows no temporary name. That is still shown if the
 * server may have refused the name itself.
 */
const namingDestination = <E>(error: E | FileError, { checkpoint, destination, tag }: Transfer): E | FileError => {
  if (!(error instanceof FileError) || destination.temporaryName === false) return error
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
  const { attempt, destination, onProgress, source } = delivery
  if (/(^|\/)\.{0,2}$/.test(destination.to)) return yield* notAFile(destination.to)
  const transfer = new Transfer(destination, attempt, onProgress)
  const onOneConnection = Effect.gen(function* () {
    const target = Effect.isEffect(delivery.target) ? yield* delivery.target : delivery.target
    if (transfer.checkpoint?.stage === "renaming" && (yield* publishAgain(transfer, target))) return
    yield* copyToPartial(transfer, source, target)
    if (destination.temporaryName !== false) yield* publish(transfer, target)
  }).pipe(Effect.scoped)
  // This ends, because a failed resume either discards the progress or counts against a limit.
  const untilDone: Effect.Effect<void, E | FileError> = Effect.catch(onOneConnection, (error) =>
    error instanceof ResumeFailed ? untilDone : Effect.fail(namingDestination(error, transfer))
  )
  yield* untilDone
  return { bytes: transfer.checkpoint!.bytes }
})
