// A retried handler recognises the content of a stream by its size. Encryption adds another number of bytes to the same
// content each time, so those bytes are not counted.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"

type Bytes<E, R> = Stream.Stream<Uint8Array, E, R>

/** Takes the number of bytes that a stage has added to the stream which is being measured. */
const AddedBytes = Context.Reference<(count: number) => void>("effect-pulse/AddedBytes", {
  defaultValue: () => () => {}
})

const counting = <E, R>(stream: Bytes<E, R>, add: (count: number) => void): Bytes<E, R> =>
  Stream.map(stream, (bytes) => (add(bytes.length), bytes))

/** Applies a stage whose own bytes do not count as content. */
export const withoutCountingAdded = <E, R, E2, R2>(
  input: Bytes<E, R>,
  stage: (input: Bytes<E, R>) => Bytes<E2, R2>
): Bytes<E2, R2> =>
  Stream.unwrap(Effect.map(AddedBytes, (add) => counting(stage(counting(input, (count) => add(-count))), add)))

/** Passes a stream on, and gives `onEnd` the size of its content once it has been read to its end. */
export const measured = <E, R>(stream: Bytes<E, R>, onEnd: (size: number) => void): Bytes<E, R> =>
  Stream.suspend(() => {
    let size = 0
    return counting(stream, (count) => (size += count)).pipe(
      Stream.provideService(AddedBytes, (count) => void (size -= count)),
      Stream.onEnd(Effect.sync(() => onEnd(size)))
    )
  })
