// The steps of every fourth run write to a feed, whose reader disconnects after every third value.
import { Effect, Schema, Stream } from "effect"
import { Feed } from "effect-pulse"

const Parts = Feed.make("Parts", { of: Schema.Int, part: Schema.Int })

const isFed = (n) => n % 4 === 1

/** Writes one part before a step's work and two after it. Each has the step's `output`. */
export const feeding = (n, output, work) => {
  const write = (part) => Parts.write({ of: output, part })
  return isFed(n) ? Effect.all([write(0), work, write(1), write(2)]) : work
}

/** Reads a run's feed as it is written, and again after its end. `persistently` repeats a call until it finds the run. */
export const readFeed = Effect.fnUntraced(function* (n, id, persistently) {
  if (!isFed(n)) return undefined
  const live = []
  const next = Effect.suspend(() => Stream.runCollect(Stream.take(Parts.read(id, { after: live.at(-1)?.offset }), 3)))
  for (let items; (items = yield* persistently(next)).length > 0;) live.push(...items)
  return { live, stored: yield* persistently(Stream.runCollect(Parts.read(id))) }
})

/** The reader has missed and repeated nothing, and the last attempt of each step has the three parts of its result. */
export const isFeedRight = ({ live, stored }, outputs) => {
  const kept = [...Map.groupBy(live, ({ step }) => step).values()].map((items) =>
    items.slice(items.findLastIndex(({ _tag }) => _tag === "Retried") + 1).map(({ value }) => value)
  )
  const expected = outputs.map((of) => [0, 1, 2].map((part) => ({ of, part })))
  return JSON.stringify([live, kept]) === JSON.stringify([stored, expected])
}
