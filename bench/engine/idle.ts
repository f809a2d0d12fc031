// What a pause costs the next run, and what a worker costs during it.
import { child, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { withRoles } from "./rounds.ts"

const measure = (store) =>
  withStore[store](async (newPlace) => {
    const options = { alone: true, idle: 15 }
    const { afterIdling, latency } = await withRoles(await newPlace(), ["none", "all"], { seconds: 2 }, options)
    report(`${store}: one workflow alone, with a client and a worker`, "ms", {
      "back to back": latency,
      "after 15 idle seconds": afterIdling
    })
    verdict("the second over the first", afterIdling / latency, { atMost: 3 })
    const { message: share } = await child(new URL("../support/idle.ts", import.meta.url), [
      JSON.stringify(await newPlace())
    ])
    verdict(`${store}: an idle worker, in percent of a core`, 100 * share, { atMost: 1 })
  })

export const idle = async () => {
  for (const store of Object.keys(withStore)) await measure(store)
}
