// Reads a file on the server: as the source of a transfer, into memory, or as a stream.
import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { defined } from "../../internal/options.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { sizeLimit } from "../../runtime/model/bounds.ts"
import type { LiveAttempt } from "../../runtime/supervisor/LiveAttempt.ts"
import { heldUpBy } from "../../runtime/supervisor/waits.ts"
import { type Content, decodeAs, decoderFor, defaultMaxBytes } from "../content.ts"
import { anyVersion, type FileSourceOptions } from "../transfer/fileSource.ts"
import type { Source } from "../transfer/sources.ts"
import { FileError, ifAllowed } from "../transfer/Volume.ts"
import type { Sink } from "./definitions.ts"
import { type Access, useFor } from "./remote.ts"
import { watchedSource } from "../watch/watchedFile.ts"

const invalid = (path: string, code: string, problem: string): FileError =>
  new FileError({ category: "VALIDATION", code, path, message: `${JSON.stringify(path)} ${problem}` })

/** Asks for the file's size first, so that a large one gets a connection of its own. */
export const remoteSource = (
  { borrow, watchedAt }: Access,
  path: string,
  reading: FileSourceOptions
): Source<FileError> =>
  Effect.fnUntraced(function* (...request) {
    const [{ expected, window }, watched] = [reading, watchedAt(path)]
    const stat = Effect.flatMap(borrow("small"), (remote) => ifAllowed(remote.stat(path)))
    const known = window === undefined && !expected && !watched ? yield* Effect.scoped(stat) : undefined
    const use = useFor((expected ?? watched ?? known)?.size, window)
    return yield* watchedSource(borrow(use), path, { ...reading, known }, watched)(...request)
  })

/** The most bytes that a result can hold, if it is stored. Bytes are stored in base64. */
const storedLimit = (attempt: Attempt<never>, isText: boolean): number =>
  attempt.run === undefined || (attempt as unknown as LiveAttempt).outer !== undefined
    ? Infinity
    : (sizeLimit - 16) * (isText ? 1 : 3 / 4)

/**
 * Reads a whole file. A file that is too large or not text is refused before its last byte is read, so that a mailbox
 * server does not remove it.
 */
export const read = Effect.fnUntraced(function* (
  {
    encoding,
    expected,
    maxBytes = defaultMaxBytes,
    path
  }: FileSourceOptions & { path: string; encoding: string | null; maxBytes?: number },
  access: Access,
  attempt: Attempt<never>
): Effect.fn.Return<Content, FileError, Scope.Scope> {
  const most = Math.min(maxBytes, storedLimit(attempt, encoding !== null))
  const advice =
    most < maxBytes ? ", which is all that a workflow stores. Use download." : ". Use download, or raise maxBytes."
  const checkSize = (size: number): Effect.Effect<void, FileError> =>
    size <= most ? attempt.heartbeat() : Effect.fail(invalid(path, "TOO_LARGE", `has more than ${most} bytes${advice}`))
  const asText = <A>(decode: () => A): Effect.Effect<A, FileError> =>
    Effect.try({
      try: decode,
      catch: () => invalid(path, "NOT_TEXT", `is not text in ${encoding}. Pass its encoding, or as: "bytes".`)
    })
  let checker = encoding === null ? undefined : yield* asText(() => new TextDecoder(encoding, { fatal: true }))
  const source = yield* remoteSource(access, path, { expected, readsEndApart: checker !== undefined })(
    undefined,
    Infinity,
    true
  )
  yield* checkSize(source.total ?? 0)
  const collect = source.pieces.pipe(
    Stream.tap(({ bytes, position }) => checkSize(position + bytes.length)),
    Stream.tap(({ bytes, position }) => {
      if (encoding !== null && position === 0) checker = decoderFor(encoding, bytes, true)
      return asText(() => checker?.decode(bytes, { stream: true }))
    }),
    Stream.runCollect,
    Effect.map((all) => Bytes.concat(all.map((piece) => piece.bytes)))
  )
  const bytes = (source.whole && (yield* source.whole)) ?? (yield* collect)
  return encoding === null ? { bytes } : { text: yield* asText(() => decodeAs(encoding, bytes, true)) }
})

/** Many streams may be open at once, so each reads less far ahead than a transfer does. */
const streamWindow = 16

/** Gives a file's bytes to a sink, and says whether the file has stayed the same. A retry gives no byte twice. */
export const stream = Effect.fnUntraced(function* (
  {
    expected,
    offset,
    path,
    sink,
    window = streamWindow
  }: FileSourceOptions & { path: string; offset: number; sink: Sink },
  { borrow, watchedAt }: Access,
  attempt: Attempt<{ readonly bytes: number; readonly version?: string }>
): Effect.fn.Return<boolean, FileError, Scope.Scope> {
  const earlier = Option.getOrUndefined(attempt.checkpoint)
  const resumable = { bytes: earlier?.bytes ?? offset, version: anyVersion, overlap: 0 }
  const source = watchedSource(borrow("stream"), path, { expected, window }, watchedAt(path))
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
