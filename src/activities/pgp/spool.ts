// Holds a stream back until it has ended well. The file has no name and its key is only in memory, so neither outlives the process.
import { createCipheriv, createDecipheriv, randomBytes, randomUUID } from "node:crypto"
import { type FileHandle, open, unlink } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { PgpError, reasonOf } from "./PgpError.ts"

/** Less than this stays in memory. */
const frameBytes = 1024 * 1024
/** A reader gets pieces of this size, so a parser works on little at a time. */
const pieceBytes = 64 * 1024

/** Bytes in pieces of at most 64 KiB, without a copy. */
export const inPieces = (bytes: Uint8Array): Array<Uint8Array> =>
  Array.from({ length: Math.ceil(bytes.length / pieceBytes) }, (_, n) =>
    bytes.subarray(n * pieceBytes, (n + 1) * pieceBytes)
  )

/** A part of the file, encrypted on its own. The tag proves that the disk has given back what was written. */
interface Frame {
  readonly position: number
  readonly length: number
  readonly nonce: Uint8Array
  readonly tag: Uint8Array
}

const openNameless = async (folder: string): Promise<FileHandle> => {
  const path = join(folder, `pulse-spool-${randomUUID()}`)
  const file = await open(path, "wx+", 0o600)
  await unlink(path).catch((error) => file.close().then(() => Promise.reject(error)))
  return file
}

/** Runs a stream to its end, and then gives a stream of the same bytes. */
export const spool = Effect.fnUntraced(function* <E, R>(
  input: Stream.Stream<Uint8Array, E, R>,
  folder: string
): Effect.fn.Return<Stream.Stream<Uint8Array, PgpError>, E | PgpError, R | Scope.Scope> {
  const key = randomBytes(32)
  const frames: Array<Frame> = []
  let waiting: Array<Uint8Array> = []
  let [written, waitingBytes] = [0, 0]

  const onDisk = <A>(run: () => Promise<A>): Effect.Effect<A, PgpError> =>
    Effect.tryPromise({
      try: run,
      catch: (error) =>
        new PgpError({
          category: "SERVER_ERROR",
          code: "SPOOL_FAILED",
          message: `Pgp.decrypt cannot spool in ${folder}, after ${written} bytes (${reasonOf(error)}). Set spoolFolder to a writable folder with room for the content.`
        })
    })
  const opened = yield* Effect.acquireRelease(
    onDisk(() => openNameless(folder)),
    (file) => Effect.ignore(onDisk(() => file.close()))
  ).pipe(Effect.provideContext(yield* Effect.context<Scope.Scope>()), Effect.cached)

  const write = async (file: FileHandle): Promise<void> => {
    const nonce = randomBytes(12)
    const cipher = createCipheriv("aes-256-gcm", key, nonce)
    await file.writeFile(Buffer.concat([...waiting.map((bytes) => cipher.update(bytes)), cipher.final()]))
    frames.push({ position: written, length: waitingBytes, nonce, tag: cipher.getAuthTag() })
    written += waitingBytes
    ;[waiting, waitingBytes] = [[], 0]
  }
  const read = async (file: FileHandle, { length, nonce, position, tag }: Frame): Promise<Uint8Array> => {
    const { buffer } = await file.read(Buffer.alloc(length), 0, length, position)
    const decipher = createDecipheriv("aes-256-gcm", key, nonce).setAuthTag(tag)
    const bytes = decipher.update(buffer)
    decipher.final()
    return bytes
  }

  yield* Stream.runForEach(input, (bytes) => {
    waiting.push(bytes)
    waitingBytes += bytes.length
    return waitingBytes < frameBytes ? Effect.void : Effect.flatMap(opened, (file) => onDisk(() => write(file)))
  })
  return Stream.fromArray(frames).pipe(
    Stream.rechunk(1),
    Stream.mapEffect((frame) => Effect.flatMap(opened, (file) => onDisk(() => read(file, frame)))),
    Stream.concat(Stream.sync(() => Buffer.concat(waiting))),
    Stream.flatMap((bytes) => Stream.fromArray(inPieces(bytes))),
    Stream.rechunk(1)
  )
})
