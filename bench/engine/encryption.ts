// What encryption costs one process. A run encrypts twelve texts, and Node takes about 7 µs for each, however short.
import { contend, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { amount, inRounds } from "./rounds.ts"

const keys = [{ id: "bench", key: btoa("k".repeat(32)) }]

const measure = (store) =>
  withStore[store](async (newPlace) => {
    const rate = (options) => async () => contend("pulse", { ...(await newPlace()), ...options }, amount)
    const rates = (await inRounds({ plain: rate({}), encrypted: rate({ encryption: { keys } }) }))("throughput")
    report(`${store}: three activities per workflow, 50 workflows in flight`, "workflows/s", rates)
    verdict("encrypted over plain", rates.encrypted / rates.plain, { atLeast: 0.8 })
  })

export const encryption = async () => {
  for (const store of Object.keys(withStore)) await measure(store)
}
