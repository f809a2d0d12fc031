import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { adapt, type PgpError } from "./PgpError.ts"
import { inPieces } from "../spool.ts"

/**
 * Passes a Stream through a function on a web stream. openpgp rewords the errors of its input, so it is never told of one:
 * the Stream fails with that error as it is, and openpgp is left waiting for the garbage collector.
 */
export const through = <E, R>(
  input: Stream.Stream<Uint8Array, E, R>,
  convert: (input: ReadableStream<Uint8Array>) => AsyncIterator<Uint8Array, void>
): Stream.Stream<Uint8Array, E | PgpError, R> =>
  Stream.suspend(() => {
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>()
    const [writer, output] = [writable.getWriter(), convert(readable)]
    // A write fails only if the reader has given up, and then the output says why.
    const send = (write: () => Promise<void>) => Effect.ignore(Effect.tryPromise(write))
    const feed = input.pipe(
      Stream.flatMap((bytes) => Stream.fromArray(inPieces(bytes))),
      Stream.runForEach((bytes) => send(() => writer.write(bytes))),
      Effect.andThen(send(() => writer.close()))
    )
    const results = Stream.fromEffectRepeat(adapt(() => output.next())).pipe(
      Stream.takeWhile((result) => !result.done),
      Stream.map((result) => result.value as Uint8Array)
    )
    return Stream.merge(results, Stream.fromEffectDrain(feed))
  })

/** A web stream that reads from an iterator only as fast as it is read. */
export const pulling = <A>(iterator: AsyncIterator<A>): ReadableStream<A> =>
  new ReadableStream({
    async pull(controller) {
      const result = await iterator.next()
      if (result.done) controller.close()
      else controller.enqueue(result.value)
    }
  })
