// Carries on in a partial file. A server may empty it, append to it, refuse it or have lost some of it, and may report
// success all the same. So a resumed copy is read back whole before it gets its name.
import * as Bytes from "effect/Bytes"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type Checkpoint, partialPath } from "./checkpoint.ts"
import { emptySum, endsBy, isStillThere, type Sum, sumUpTo } from "./compare.ts"
import { addToChecksum, type Pace, type Piece, readFully, writePieces } from "./copy.ts"
import { newSha256, type Sha256 } from "./sha256.ts"
import type { OpenSource, Resumable } from "./sources.ts"
import type { Transfer } from "./Transfer.ts"
import { FileError, ifAllowed, isRefusal, type OpenFile, type Volume } from "./Volume.ts"

/** Asks for another try in the same attempt, on a new connection. The checkpoint says where that starts. */
export class ResumeFailed extends Data.TaggedError("ResumeFailed") {}

/** What earlier attempts have copied, and the size that its volume states for it. */
export interface PartialFile extends Resumable {
  readonly checksum: number | undefined
  readonly size: number
}

/**
 * Some servers disconnect or stall on every resume. The first unanswered resume may be a network fault, so one more is
 * tried.
 */
const maxUnansweredResumes = 2

/** The size of the overlap, and of the first write to a file under its final name. */
const trialSize = 16 * 1024

/**
 * Finds the partial file of earlier attempts, and gives it the next generation's name. Without a stored checksum, the
 * file can be verified only against a source on the worker's disk.
 */
export const takeOver = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume,
  isSourceLocal: boolean
): Effect.fn.Return<PartialFile | undefined, FileError> {
  const { checkpoint: earlier, destination } = transfer
  if (earlier === undefined || destination.resume === false) return undefined
  const { bytes, checksum, generation, since, tag, unansweredResumes = 0, version } = earlier
  if (bytes === 0 || version === undefined || unansweredResumes >= maxUnansweredResumes) return undefined
  if (checksum === undefined && !isSourceLocal) return undefined
  const path = partialPath(destination, tag, generation + 1)
  for (let older = generation; older >= since; older--) {
    const oldPath = partialPath(destination, tag, older)
    const found = yield* ifAllowed(target.stat(oldPath))
    if (found === undefined) continue
    if (found.size < bytes) return undefined
    yield* transfer.save({ ...earlier, generation: generation + 1 })
    const renamed = oldPath === path || (yield* ifAllowed(Effect.as(target.replace(oldPath, path), true)))
    return renamed ? { bytes, version, overlap: Math.min(bytes, trialSize), checksum, size: found.size } : undefined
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

const verify = (holds: boolean): Effect.Effect<void, ResumeFailed> =>
  holds ? Effect.void : Effect.fail(new ResumeFailed())

/** Whether a resume has failed for good, because the server has refused it or the copy is wrong. */
const isRejection = (error: unknown): boolean =>
  error instanceof ResumeFailed || (error instanceof FileError && isRefusal(error))

const paceOf = ({ destination }: Transfer, { requestSize, window }: Volume): Pace => ({
  requestSize,
  window: destination.window ?? window
})

/** The source's pieces after its overlap. They fail unless the overlap is what the copy ends with. */
const afterOverlap = Effect.fnUntraced(function* <E>({ partial, source }: Resume<E>, copy: OpenFile) {
  const size = partial.bytes - source.offset
  const copied = yield* readFully(copy, new Uint8Array(size), source.offset)
  yield* verify(copied.length === size)
  // A source that ignores its offset gives its first bytes, so an overlap that equals the file's first bytes would
  // prove nothing.
  if (size > 0 && source.checksumOf === undefined)
    yield* verify(!Bytes.Equivalence(copied, yield* readFully(copy, new Uint8Array(size), 0)))
  let proven = 0
  const withoutOverlap = (piece: Piece): Effect.Effect<Piece, ResumeFailed> => {
    const again = piece.bytes.subarray(0, size - proven)
    const isSame = Bytes.Equivalence(again, copied.subarray(proven, (proven += again.length)))
    const rest = { ...piece, position: piece.position + again.length, bytes: piece.bytes.subarray(again.length) }
    return Effect.as(verify(isSame), rest)
  }
  return Stream.mapEffect(source.pieces, withoutOverlap).pipe(
    Stream.filter(({ bytes }) => bytes.length > 0),
    Stream.onEnd(Effect.suspend(() => verify(proven === size)))
  )
})

const writeRest = Effect.fnUntraced(function* <E>(plan: Resume<E>) {
  const { partial, source, started, target, transfer } = plan
  const { beat, destination } = transfer
  const pace = paceOf(transfer, target)
  const file = yield* target.open(partialPath(destination, started.tag, started.generation), "resume")
  let sum = { bytes: partial.bytes, checksum: source.checksumOf ? undefined : partial.checksum }
  const confirm = ({ bytes, position }: Piece): Effect.Effect<void> => {
    const checksum = sum.checksum === undefined ? undefined : addToChecksum(sum.checksum, bytes)
    sum = { bytes: position + bytes.length, checksum }
    return transfer.confirm(started, sum.bytes, checksum)
  }
  const checksumSoFar = (hash?: Sha256): Effect.Effect<number, E> =>
    source.checksumOf?.(sum.bytes, beat, hash) ?? Effect.succeed(sum.checksum!)

  // A receiver may take a file under its final name as soon as it has its full size. So such a file is verified now,
  // before the rest is written.
  const checkInPlace = Effect.fnUntraced(function* (first: Piece) {
    const trial = first.bytes.subarray(0, trialSize)
    yield* file.write(trial, first.position)
    yield* confirm({ position: first.position, bytes: trial })
    const found = yield* sumUpTo(file, emptySum, sum.bytes, pace, () => beat)
    yield* verify(
      found.checksum === (yield* checksumSoFar()) && (yield* endsBy(file, Math.max(sum.bytes, partial.size)))
    )
    return { ...first, position: sum.bytes, bytes: first.bytes.subarray(trial.length) }
  })
  const rest = Stream.mapEffect(Stream.unwrap(afterOverlap(plan, file)), (piece, index) =>
    index === 0 && destination.temporaryName === false ? checkInPlace(piece) : Effect.succeed(piece)
  )
  // rclone writes a file anew when its handle is closed, so a rejected copy must be closed before it is removed.
  yield* Effect.tapError(writePieces(rest, file, pace.window, confirm), (error) =>
    isRejection(error) ? Effect.ignore(file.close) : Effect.void
  )
  yield* file.finish(destination.fsync)
  const hash = transfer.wantsSha256 && source.checksumOf ? newSha256() : undefined
  const sums = { checksum: yield* checksumSoFar(hash), ...(hash && { sha256: hash.digest("hex") }) }
  yield* transfer.save({ ...started, stage: "checking", bytes: sum.bytes, ...sums })
})

/**
 * Reads the copy back, from where an earlier attempt stopped. It opens a new handle, because the handle that wrote the
 * copy may show only a cache.
 */
const readBack = Effect.fnUntraced(function* (transfer: Transfer, target: Volume) {
  const { checked = emptySum, unansweredResumes: _, ...complete } = transfer.checkpoint!
  const path = partialPath(transfer.destination, complete.tag, complete.generation)
  const copy = yield* target.open(path, "read")
  // A source that is not on the worker's disk cannot be read again, so the copy is hashed, in one go.
  const hash = transfer.wantsSha256 && complete.sha256 === undefined ? newSha256() : undefined
  const note = (sum: Sum): Effect.Effect<void> => transfer.note({ ...complete, checked: sum })
  const found = yield* sumUpTo(copy, hash ? emptySum : checked, complete.bytes, paceOf(transfer, target), note, hash)
  yield* verify(found.bytes === complete.bytes && found.checksum === complete.checksum)
  yield* verify(yield* endsBy(copy, complete.bytes))
  yield* copy.close
  // A mailbox server removes what has been read back.
  yield* verify(yield* isStillThere(target, path))
  if (hash) yield* transfer.note({ ...transfer.checkpoint!, sha256: hash.digest("hex") })
}, Effect.scoped)

/**
 * Runs a step of a resume. If the step is refused or cannot be verified, its connections are retired and it fails with
 * `ResumeFailed`.
 */
const orStartOver = Effect.fnUntraced(function* <E, R>(
  transfer: Transfer,
  volumes: ReadonlyArray<Volume | undefined>,
  step: Effect.Effect<void, E | FileError | ResumeFailed, R>
): Effect.fn.Return<void, E | FileError | ResumeFailed, R> {
  const before = transfer.checkpoint!
  if (volumes.some((volume) => volume?.isRemote))
    yield* transfer.save({ ...before, unansweredResumes: (before.unansweredResumes ?? 0) + 1 })
  yield* Effect.catch(
    step,
    Effect.fnUntraced(function* (error) {
      const isRejected = isRejection(error)
      const isUnanswered = transfer.checkpoint!.unansweredResumes !== undefined
      if (!isRejected && !isUnanswered) return yield* Effect.fail(error)
      // The failure of a stream says nothing about the server.
      if (!isRejected && !(error instanceof FileError))
        return yield* Effect.andThen(transfer.save(before), Effect.fail(error))
      // The server may still be working through requests on the old handle.
      for (const volume of volumes) yield* volume?.disconnect ?? Effect.void
      if (isRejected) yield* transfer.discardProgress()
      return yield* new ResumeFailed()
    })
  )
})

/** Copies the rest, and leaves the transfer at the stage `checking`. */
export const resume = <E>(plan: Resume<E>): Effect.Effect<void, E | FileError | ResumeFailed> =>
  orStartOver(plan.transfer, [plan.target, plan.source.volume], Effect.scoped(writeRest(plan)))

/** Checks a resumed copy in every byte. */
export const checkWhole = (transfer: Transfer, target: Volume): Effect.Effect<void, FileError | ResumeFailed> =>
  (transfer.checkpoint!.unansweredResumes ?? 0) >= maxUnansweredResumes
    ? Effect.andThen(transfer.discardProgress(), Effect.fail(new ResumeFailed()))
    : orStartOver(transfer, [target], readBack(transfer, target))
