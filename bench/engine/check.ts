// The check of a deploy, on runs that have taken three steps and wait, in a heap of 256 MB.
import assert from "node:assert"
import { Effect, Layer } from "effect"
import { Runs, Worker } from "../../dist/index.js"
import { engineFor } from "../../test/support/app.ts"
import { handlers, Subscription } from "../support/checked.ts"
import { copyRun } from "../support/fill.ts"
import { child, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"

const startOne = Effect.andThen(
  Subscription.start({ customer: "ada", amount: 42 }, { id: "original" }),
  Effect.repeat(Effect.delay(Runs.describe("original"), 20), { until: ({ timers }) => timers.length > 0 })
)

export const check = async (_, { runs = 100_000 }) => {
  for (const [store, use] of Object.entries(withStore))
    await use(async (newPlace) => {
      const place = await newPlace()
      await Effect.runPromise(
        Effect.provide(startOne, Layer.provideMerge(Worker.layer({ handlers }), engineFor(place)))
      )
      await copyRun(place, "original", runs - 1)
      const checker = new URL("../support/checker.ts", import.meta.url)
      const { seconds, ...result } = (await child(checker, [JSON.stringify(place)], ["--max-old-space-size=256"]))
        .message
      assert.deepStrictEqual(result, { checked: runs, problems: [] })
      report(`${store}: checking ${runs.toLocaleString("en")} live runs`, "s", { "Worker.check": seconds })
      verdict("seconds for each 100,000", (seconds * 100_000) / runs, { atMost: 60 })
    })
}
