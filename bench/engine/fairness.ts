// A backlog from five tenants, with fairness keys and without: once where slots are the limit, and once where CPU is.
import { child, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { inRounds } from "./rounds.ts"

const slots = 50

const measure = (store, millis) =>
  withStore[store](async (newPlace) => {
    const drain = (isFair) => async () => {
      const task = JSON.stringify({ place: await newPlace(), isFair, millis, slots })
      return (await child(new URL("../support/tenants.ts", import.meta.url), [task])).message
    }
    const medians = await inRounds({ "with keys": drain(true), without: drain(false) }, 1)
    const times = medians("seconds")
    report(`${store}: 10,000 jobs from five tenants, on ${slots} slots, each of ${millis} ms`, "s", times)
    verdict("with keys over without", times["with keys"] / times.without, { atMost: 1.1 })
    for (const late of ["a sixth tenant", "priority 1"]) {
      const passed = medians(late)
      report(`Attempts that started between the storing of a job of ${late} and its own`, "attempts", passed)
      verdict("with keys, over the slots", passed["with keys"] / slots, { atMost: 2 })
    }
  })

export const fairness = async () => {
  for (const store of Object.keys(withStore)) for (const millis of [100, 0]) await measure(store, millis)
}
