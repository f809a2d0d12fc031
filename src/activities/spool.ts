// Buffers a stream on disk until it has ended without an error. The file has no name and its keys are only in memory,
// so neither outlives the process. Node's modules are loaded only when a stream needs the disk, so a module of
// workflows may import this file on Temporal.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { messageOf, oneLine } from "../internal/text.ts"
import { attemptIn } from "../runtime/supervisor/LiveAttempt.ts"

/** A stream of fewer bytes than this stays in memory. */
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
  readonly key: Uint8Array
  readonly tag: Uint8Array
}

/** Each frame has a key of its own, so the nonce may be fixed. */
const nonce = new Uint8Array(12)

const beat = Effect.withFiber(({ context }) => attemptIn(context)?.heartbeat() ?? Effect.void)

const openNameless = async (folder: string) => {
  const { open, unlink } = process.getBuiltinModule("node:fs/promises")
  const path = process.getBuiltinModule("node:path").join(folder, `pulse-spool-${crypto.randomUUID()}`)
  const file = await open(path, "wx+", 0o600)
  await unlink(path).catch((error) => file.close().then(() => Promise.reject(error)))
  return file
}

type FileHandle = Awaited<ReturnType<typeof openNameless>>

const append = async (file: FileHandle, position: number, chunks: ReadonlyArray<Uint8Array>): Promise<Frame> => {
  const { createCipheriv, randomBytes } = process.getBuiltinModule("node:crypto")
  const key = randomBytes(32)
  const cipher = createCipheriv("aes-256-gcm", key, nonce)
  const sealed = Buffer.concat([...chunks.map((bytes) => cipher.update(bytes)), cipher.final()])
  await file.writeFile(sealed)
  return { position, length: sealed.length, key, tag: cipher.getAuthTag() }
}

const read = async (file: FileHandle, { key, length, position, tag }: Frame): Promise<Uint8Array> => {
  const { buffer } = await file.read(Buffer.alloc(length), 0, length, position)
  const { createDecipheriv } = process.getBuiltinModule("node:crypto")
  const decipher = createDecipheriv("aes-256-gcm", key, nonce).setAuthTag(tag)
  const bytes = decipher.update(buffer)
  decipher.final()
  return bytes
}

/**
 * Runs a stream to its end, and then gives a stream of the same bytes. Both streams send heartbeats for the handler
 * that runs them. `toError` gets the description of a disk fault, and adds the subject of its sentence.
 */
export const spool = Effect.fnUntraced(function* <E, R, Fault>(
  input: Stream.Stream<Uint8Array, E, R>,
  spoolFolder: string | undefined,
  toError: (problem: string) => Fault
): Effect.fn.Return<Stream.Stream<Uint8Array, Fault>, E | Fault, R | Scope.Scope> {
  const frames: Array<Frame> = []
  let waiting: Array<Uint8Array> = []
  let [written, waitingBytes] = [0, 0]

  const folder = (): string => spoolFolder ?? process.getBuiltinModule("node:os").tmpdir()
  const onDisk = <A>(run: () => Promise<A>): Effect.Effect<A, Fault> =>
    Effect.tryPromise({
      try: run,
      catch: (error) =>
        toError(
          `cannot spool in ${folder()}, after ${written} bytes (${oneLine(messageOf(error), 200)}). Set spoolFolder to a writable folder with room for the content.`
        )
    })
  const opened = yield* Effect.acquireRelease(
    onDisk(() => openNameless(folder())),
    (file) => Effect.ignore(onDisk(() => file.close()))
  ).pipe(Effect.provideContext(yield* Effect.context<Scope.Scope>()), Effect.cached)

  const flush = Effect.gen(function* () {
    const file = yield* opened
    frames.push(yield* onDisk(() => append(file, written, waiting)))
    written += waitingBytes
    ;[waiting, waitingBytes] = [[], 0]
  })
  yield* Stream.runForEach(input, (bytes) => {
    waiting.push(bytes)
    waitingBytes += bytes.length
    return waitingBytes < frameBytes ? beat : Effect.andThen(beat, flush)
  })
  return Stream.fromArray(frames).pipe(
    Stream.rechunk(1),
    Stream.mapEffect((frame) => Effect.flatMap(opened, (file) => onDisk(() => read(file, frame)))),
    Stream.concat(Stream.fromArray(waiting)),
    Stream.flatMap((bytes) => Stream.fromArray(inPieces(bytes))),
    Stream.rechunk(1),
    Stream.tap(() => beat)
  )
})
