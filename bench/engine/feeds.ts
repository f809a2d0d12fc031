// How soon a feed's value reaches a reader in another process, and how fast one attempt can write.
import assert from "node:assert"
import { once } from "node:events"
import { Effect, Stream } from "effect"
import { runtimeFor } from "../engines/pulse.ts"
import { now, Times, Write } from "../support/feedWriter.ts"
import { child, median, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"

/** The milliseconds from each write to each reader, sorted. A value is written every 20 ms, as by a language model. */
const delaysOf = Effect.fnUntraced(function* (count, readers) {
  const { id } = yield* Write.start({ count, pause: 20 })
  const read = Stream.runCollect(Stream.map(Times.read(id), ({ value }) => now() - value))
  const delays = (yield* Effect.replicateEffect(read, readers, { concurrency: "unbounded" })).flat()
  assert.strictEqual(delays.length, count * readers)
  return delays.sort((a, b) => a - b)
})

/** Values a second, from the start of the job until its reader has them all and the run has ended. */
const rateOf = Effect.fnUntraced(function* (count) {
  const from = now()
  const { id } = yield* Write.start({ count, pause: 0 })
  assert.strictEqual(yield* Stream.runCount(Times.read(id)), count)
  return count / ((now() - from) / 1000)
})

export const feeds = async (_, { readers = 100, tokens = 500, values = 200_000 }) => {
  for (const [store, use] of Object.entries(withStore))
    await use(async (newPlace) => {
      const place = await newPlace()
      const writer = await child(new URL("../support/feedWriter.ts", import.meta.url), [JSON.stringify(place)])
      const runtime = runtimeFor(place)
      await runtime.runPromise(delaysOf(20, 1))
      for (const count of [1, readers]) {
        const delays = await runtime.runPromise(delaysOf(tokens, count))
        const slow = delays[Math.floor(delays.length * 0.99)]
        const title = `${store}: from a feed's write to ${count === 1 ? "a reader" : `${count} readers`} in another process`
        report(title, "ms", { median: median(delays), "99th percentile": slow })
        verdict("the 99th percentile", slow, { atMost: 100 })
      }
      const rate = await runtime.runPromise(rateOf(values))
      report(`${store}: one attempt writes to a feed, and a reader keeps up`, "a second", { values: rate })
      verdict("values a second", rate, { atLeast: 10_000 })
      await runtime.dispose()
      writer.process.disconnect()
      await once(writer.process, "exit")
    })
}
