// Reads a file on the server: as the source of a transfer, into memory, or as a stream.
import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { heldUpBy } from "../../runtime/supervisor/LiveAttempt.ts"
import { type Content, decodeAs, defaultMaxBytes } from "../content.ts"
import { defined } from "../transfer/calls.ts"
import { anyVersion, fileSource, type FileSourceOptions, type Source } from "../transfer/sources.ts"
import { FileError, ifAllowed } from "../transfer/Volume.ts"
import type { Sink } from "./definitions.ts"
import { type Borrow, useFor } from "./remote.ts"

const invalid = (path: string, code: string, problem: string): FileError =>
  new FileError({ category: "VALIDATION", code, path, message: `${JSON.stringify(path)} ${problem}` })

/** Asks for the file's size first, so that a large one gets a connection of its own. */
export const remoteSource = (borrow: Borrow, path: string, reading: FileSourceOptions): Source<FileError> =>
  Effect.fnUntraced(function* (resumable, requestSize) {
    const { window } = reading
    const stat = Effect.flatMap(borrow("small"), (remote) => ifAllowed(remote.stat(path)))
    const info = window === undefined ? yield* Effect.scoped(stat) : undefined
    const use = useFor(info?.size, window)
    return yield* fileSource(borrow(use), path, { ...reading, known: use === "small" ? info : undefined })(
      resumable,
      requestSize
    )
  })

/** Reads a whole file. */
export const read = Effect.fnUntraced(function* (
  {
    encoding,
    expected,
    maxBytes = defaultMaxBytes,
    path
  }: FileSourceOptions & { path: string; encoding: string | null; maxBytes?: number },
  borrow: Borrow,
  attempt: Attempt<never>
): Effect.fn.Return<Content, FileError, Scope.Scope> {
  const checkSize = (size: number): Effect.Effect<void, FileError> =>
    size <= maxBytes
      ? attempt.heartbeat()
      : Effect.fail(invalid(path, "TOO_LARGE", `has more than ${maxBytes} bytes. Use download, or raise maxBytes.`))
  const { pieces, total = 0 } = yield* remoteSource(borrow, path, { expected })(undefined, Infinity)
  yield* checkSize(total)
  const all = yield* Stream.runCollect(Stream.tap(pieces, (piece) => checkSize(piece.position + piece.bytes.length)))
  const bytes = Bytes.concat(all.map((piece) => piece.bytes))
  if (encoding === null) return { bytes }
  return yield* Effect.try({
    try: () => ({ text: decodeAs(encoding, bytes, true) }),
    catch: () => invalid(path, "NOT_TEXT", `is not text in ${encoding}. Pass its encoding, or as: "bytes".`)
  })
})

/** Many streams may be open at once, so each reads less far ahead than a transfer does. */
const streamWindow = 16

/** Gives a file's bytes to a sink, and says whether it has stayed the same. A retry gives none of them twice. */
export const stream = Effect.fnUntraced(function* (
  {
    expected,
    offset,
    path,
    sink,
    window = streamWindow
  }: FileSourceOptions & { path: string; offset: number; sink: Sink },
  borrow: Borrow,
  attempt: Attempt<{ readonly bytes: number; readonly version?: string }>
): Effect.fn.Return<boolean, FileError, Scope.Scope> {
  const earlier = Option.getOrUndefined(attempt.checkpoint)
  const resumable = { bytes: earlier?.bytes ?? offset, version: anyVersion }
  const source = fileSource(borrow("stream"), path, { expected, window })
  const { pieces, total = Infinity, version } = yield* source(resumable, Infinity)
  if (earlier !== undefined && (version === undefined || version !== earlier.version)) return false
  if (offset > total) return yield* invalid(path, "INVALID_OPTION", `has ${total} bytes, but offset is ${offset}.`)
  yield* Stream.runForEach(pieces, ({ bytes, position }) =>
    bytes.length === 0
      ? Effect.void
      : Effect.andThen(
          heldUpBy(attempt, sink(bytes)),
          attempt.heartbeat(defined({ bytes: position + bytes.length, version }))
        )
  )
  return true
})
