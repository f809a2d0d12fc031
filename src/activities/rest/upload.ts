// A file as the body of a request, read as it is sent.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { RestError } from "../../runtime/model/ServiceErrors.ts"
import type { Source } from "../transfer/sources.ts"
import { FileError } from "../transfer/Volume.ts"
import { fromFileError } from "./invalid.ts"
import type { StreamedBody } from "./transport.ts"

const pieceSize = 256 * 1024

const toRestError = (error: FileError | RestError): RestError =>
  error instanceof FileError
    ? new RestError({ category: error.category, code: error.code, message: error.message })
    : error

const changed = (): RestError =>
  new RestError({ category: "SERVER_ERROR", code: "SOURCE_CHANGED", message: "The file changed while it was sent." })

/**
 * Holds back the last chunk until the source has checked that it is unchanged, so that the server never gets all of a
 * changed file.
 */
const withLastHeldBack = <E>(chunks: Stream.Stream<Uint8Array, E>): Stream.Stream<Uint8Array, E> =>
  Stream.suspend(() => {
    let held: Array<Uint8Array> = []
    const swap = (chunk: Uint8Array): Array<Uint8Array> => {
      const earlier = held
      held = [chunk]
      return earlier
    }
    return Stream.concat(
      Stream.flattenIterable(Stream.map(chunks, swap)),
      Stream.suspend(() => Stream.fromArray(held))
    )
  })

/**
 * Runs `send` with a source as the request's body. If reading the source fails, that error replaces the transport's.
 */
export const withBodyFrom = Effect.fnUntraced(function* <A, R>(
  source: Source<FileError | RestError>,
  beat: Effect.Effect<void>,
  send: (body: StreamedBody) => Effect.Effect<A, RestError, R>
) {
  const first = yield* Effect.mapError(source(undefined, pieceSize), (error) =>
    error instanceof FileError ? fromFileError(error) : error
  )
  const { total: length } = first
  let isOpened = false
  let failure: RestError | undefined
  const chunks = Effect.suspend(() => {
    // The source is opened again after a redirect or a 401.
    const open = isOpened ? source(undefined, pieceSize) : Effect.succeed(first)
    isOpened = true
    return Effect.flatMap(open, ({ pieces, total }) => (total === length ? Effect.succeed(pieces) : changed()))
  }).pipe(
    Stream.unwrap,
    Stream.filter(({ bytes }) => bytes.length > 0),
    Stream.mapEffect(({ bytes, position }) =>
      position + bytes.length > (length ?? Infinity) ? changed() : Effect.as(beat, bytes)
    ),
    Stream.mapError(toRestError),
    Stream.tapError((error) => Effect.sync(() => (failure = error))),
    withLastHeldBack
  )
  return yield* Effect.mapError(send({ length, chunks }), (error) => failure ?? error)
})
