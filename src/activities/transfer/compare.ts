// Reads files back, to see what they hold.
import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { addToChecksum, type Pace, readFully, readRange } from "./copy.ts"
import type { Sha256 } from "./sha256.ts"
import { type FileError, type OpenFile, refusalOf, type Volume } from "./Volume.ts"

/** The checksum of a file's first `bytes`. */
export interface Sum {
  readonly bytes: number
  readonly checksum: number
}

/** The sum of no bytes. */
export const emptySum: Sum = { bytes: 0, checksum: 0 }

/**
 * Continues a checksum up to `end` or to the end of the file. `onProgress` is called after each read, and `hash` also
 * gets the bytes.
 */
export const sumUpTo = (
  file: OpenFile,
  from: Sum,
  end: number,
  pace: Pace,
  onProgress: (sum: Sum) => Effect.Effect<void>,
  hash?: Sha256
): Effect.Effect<Sum, FileError> =>
  Stream.runFoldEffect(
    readRange(file, from.bytes, end, pace),
    () => from,
    (before, { bytes, done }) => {
      const sum = { bytes: before.bytes + bytes.length, checksum: addToChecksum(before.checksum, bytes) }
      hash?.update(bytes)
      done?.()
      return Effect.as(onProgress(sum), sum)
    }
  )

/** Whether a file ends at or before `length`. This uses a read, because a stated size may be stale or refused. */
export const endsBy = (file: OpenFile, length: number): Effect.Effect<boolean, FileError> =>
  Effect.map(file.read(new Uint8Array(1), length), (count) => count === 0)

/** Checks a file by opening it, because `stat` may answer from a cache about a file that has gone since. */
export const isStillThere = (volume: Volume, path: string): Effect.Effect<boolean, FileError> =>
  Effect.map(refusalOf(Effect.scoped(volume.open(path, "read"))), (refusal) => refusal?.category !== "NOT_FOUND")

/** A file on a volume. */
export type Place = readonly [volume: Volume, path: string]

/**
 * Whether a copy has the same bytes as a file on the worker's disk. A mailbox server removes a copy that has been read,
 * and then the answer is no.
 */
export const hasSameBytes = Effect.fnUntraced(function* (
  [disk, ownPath]: Place,
  [volume, path]: Place,
  window: number | undefined,
  beat: Effect.Effect<void>
) {
  const [own, copy] = [yield* disk.open(ownPath, "read"), yield* volume.open(path, "read")]
  const size = (yield* disk.stat(ownPath))?.size ?? 0
  let same = 0
  yield* Stream.runForEachWhile(
    readRange(copy, 0, size, { requestSize: volume.requestSize, window: window ?? volume.window }),
    Effect.fnUntraced(function* ({ bytes, position }) {
      const isSame = Bytes.Equivalence(bytes, yield* readFully(own, new Uint8Array(bytes.length), position))
      if (isSame) same += bytes.length
      return yield* Effect.as(beat, isSame)
    })
  )
  if (same < size || !(yield* endsBy(copy, size))) return false
  yield* copy.close
  return yield* isStillThere(volume, path)
}, Effect.scoped)
