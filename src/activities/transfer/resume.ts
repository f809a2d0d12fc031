// Carries on in a partial file. A server may empty it, append to it, refuse it or have lost some of it, and may report
// success all the same. So a resumed copy counts only as far as reading it back has shown it to be right.
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { samplesOf } from "./blocks.ts"
import { type Checkpoint, partialPath } from "./checkpoint.ts"
import { blocksMatch, type Comparison, endsBy, endsMatch } from "./compare.ts"
import { type Piece, writePieces } from "./copy.ts"
import type { OpenSource, Resumable } from "./sources.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, type OpenFile, type Volume } from "./Volume.ts"

/** Asks for another try in the same attempt, on a new connection. The checkpoint says where that starts. */
export class ResumeFailed extends Data.TaggedError("ResumeFailed") {}

/** What earlier attempts have copied, and the size that its volume states for it. */
export interface PartialFile extends Resumable {
  readonly size: number
}

/**
 * Some servers disconnect or stall on every resume. The first time may be the network, so the second is the last try.
 */
const maxUnansweredResumes = 2

/** The size of the first write, which shows what the server does with a position. */
const trialWriteSize = 16 * 1024

/** Samples are tiny, so more of them are in flight than writes. */
const sampleWindow = 256

/** Finds what earlier attempts have copied, and gives it the next generation's name. */
export const takeOver = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume
): Effect.fn.Return<PartialFile | undefined, FileError> {
  const { checkpoint: earlier, destination } = transfer
  if (earlier === undefined || destination.resume === false) return undefined
  const { bytes, generation, samples, since, tag, unansweredResumes = 0, version } = earlier
  if (bytes === 0 || version === undefined || unansweredResumes >= maxUnansweredResumes) return undefined
  const path = partialPath(destination, tag, generation + 1)
  for (let older = generation; older >= since; older--) {
    const oldPath = partialPath(destination, tag, older)
    const found = yield* ifAllowed(target.stat(oldPath))
    if (found === undefined) continue
    if (found.size < bytes) return undefined
    yield* transfer.save({ ...earlier, generation: generation + 1 })
    const renamed = oldPath === path || (yield* ifAllowed(Effect.as(target.rename(oldPath, path), true)))
    return renamed ? { bytes, version, samples, size: found.size } : undefined
  }
  return undefined
})

/** One try at writing the rest of a source into a partial file. */
export interface Resume<E> {
  readonly transfer: Transfer
  readonly target: Volume
  readonly source: OpenSource<E>
  readonly partial: PartialFile
  /** The checkpoint of this generation, to be stored once the file has taken a write. */
  readonly started: Checkpoint
}

const verify = (check: Effect.Effect<boolean, FileError>): Effect.Effect<void, FileError | ResumeFailed> =>
  Effect.flatMap(check, (holds) => (holds ? Effect.void : Effect.fail(new ResumeFailed())))

/** For a server, if the source is no file that its copy could be compared with. */
const writeRestOfStream = Effect.fnUntraced(function* <E>({ partial, source, started, target, transfer }: Resume<E>) {
  const { destination } = transfer
  const path = partialPath(destination, started.tag, started.generation)
  const check = Effect.fnUntraced(function* (
    copy: OpenFile,
    length: number,
    samples: number | undefined,
    size: number
  ) {
    const sampling = {
      copy,
      blockSize: target.requestSize,
      window: destination.window ?? sampleWindow,
      beat: transfer.beat
    }
    yield* verify(Effect.map(samplesOf(sampling, length), (found) => found === samples))
    yield* verify(endsBy(copy, size))
  })
  const confirm = (bytes: number, samples?: number): Effect.Effect<void> => transfer.confirm(started, bytes, samples)
  const file = yield* target.open(path, "resume")
  const trial = Effect.fnUntraced(function* (first: Piece) {
    const end = first.position + first.bytes.length
    if (first.bytes.length > 0) yield* file.write(first.bytes, first.position)
    yield* check(file, end, first.samples, Math.max(end, partial.size))
    yield* confirm(end, first.samples)
    return { position: end, bytes: new Uint8Array() }
  })
  const pieces = Stream.mapEffect(source.pieces, (piece, index) => (index === 0 ? trial(piece) : Effect.succeed(piece)))
  yield* writePieces(pieces, file, destination.window ?? target.window, confirm)
  yield* file.finish(destination.fsync ?? false)
  const { bytes, samples } = transfer.checkpoint!
  yield* check(yield* target.open(path, "read"), bytes, samples, bytes)
})

const writeRest = Effect.fnUntraced(function* <E>({ partial, source, started, target, transfer }: Resume<E>) {
  const { destination } = transfer
  const path = partialPath(destination, started.tag, started.generation)
  const original = source.original?.file
  const against = (from: OpenFile, copy: OpenFile): Comparison => ({
    source: from,
    copy,
    blockSize: target.requestSize,
    window: destination.window ?? sampleWindow,
    beat: transfer.beat
  })
  const confirm = (bytes: number): Effect.Effect<void> => transfer.confirm(started, bytes)

  const file = yield* target.open(path, "resume")
  let { pieces }: { pieces: Stream.Stream<Piece, E | FileError | ResumeFailed> } = source
  if (original === undefined) yield* confirm(source.offset)
  else {
    const files = against(original, file)
    // This also notices a source that changed within one second, which SFTP's modification times cannot show.
    yield* verify(endsMatch(files, source.offset))
    const afterTrialWrite = Effect.fnUntraced(function* (first: Piece) {
      const trial = first.bytes.subarray(0, trialWriteSize)
      const end = first.position + trial.length
      if (trial.length > 0) yield* file.write(trial, first.position)
      yield* verify(endsMatch(files, end))
      yield* verify(endsBy(file, Math.max(end, partial.size)))
      yield* confirm(end)
      // A remote copy is normally checked after it is closed. Under its final name a receiver could take it before
      // that.
      if (!target.isRemote || destination.temporaryName === false) yield* verify(blocksMatch(files, end))
      return { ...first, position: end, bytes: first.bytes.subarray(trial.length) }
    })
    pieces = Stream.mapEffect(pieces, (piece, index) => (index === 0 ? afterTrialWrite(piece) : Effect.succeed(piece)))
  }
  yield* writePieces(pieces, file, destination.window ?? target.window, confirm)
  yield* file.finish(destination.fsync ?? false)
  if (original === undefined || !target.isRemote) return

  // What a server shows on a handle may be a cache, and not what it stores when that is closed.
  const { bytes } = transfer.checkpoint!
  const stored = against(original, yield* target.open(path, "read"))
  yield* verify(endsMatch(stored, bytes))
  yield* verify(blocksMatch(stored, bytes))
  yield* verify(endsBy(stored.copy, bytes))
})

/** Copies the rest. Where that is refused or cannot be verified, it retires its connection and fails with `ResumeFailed`. */
export const resume = Effect.fnUntraced(function* <E>(
  plan: Resume<E>
): Effect.fn.Return<void, E | FileError | ResumeFailed, Scope.Scope> {
  const { source, target, transfer } = plan
  const taken = transfer.checkpoint!
  if (source.original !== undefined || target.isRemote)
    yield* transfer.save({ ...taken, unansweredResumes: (taken.unansweredResumes ?? 0) + 1 })
  yield* Effect.catch(
    source.original === undefined && target.isRemote ? writeRestOfStream(plan) : writeRest(plan),
    Effect.fnUntraced(function* (error) {
      const isRejected = error instanceof ResumeFailed || (error instanceof FileError && isRefusal(error))
      const isUnanswered = transfer.checkpoint!.unansweredResumes !== undefined
      if (!isRejected && !isUnanswered) return yield* Effect.fail(error)
      // The failure of a stream says nothing about the server.
      if (!isRejected && !(error instanceof FileError))
        return yield* Effect.andThen(transfer.save(taken), Effect.fail(error))
      // The server may still be working through requests on the old handle.
      yield* target.disconnect
      yield* source.original?.volume.disconnect ?? Effect.void
      if (isRejected) yield* transfer.discardProgress()
      return yield* new ResumeFailed()
    })
  )
})
