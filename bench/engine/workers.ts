// Four workers beside one, where slots are what holds a worker back.
import { report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { inRounds, withRoles } from "./rounds.ts"

const measure = (store, role, millis) =>
  withStore[store](async (newPlace) => {
    const withWorkers = (count) => async () => {
      const roles = ["none", ...Array(count).fill(role)]
      const load = { seconds: 8, inFlight: 15 * count }
      const { cpu, throughput } = await withRoles(await newPlace(), roles, load, { cpuOfAll: [process.pid] })
      return { throughput, cpu: cpu[0] }
    }
    const medians = await inRounds({ one: withWorkers(1), four: withWorkers(4) }, 1)
    const [rates, costs] = [medians("throughput"), medians("cpu")]
    report(`${store}: workers with 10 slots, and activities that wait ${millis} ms`, "workflows/s", rates)
    verdict("four over one", rates.four / rates.one, { atLeast: 3.5 })
    report("The CPU of all processes for each run", "ms", costs)
    verdict("four over one", costs.four / costs.one, { atMost: 1.15 })
  })

export const workers = async () => {
  for (const store of Object.keys(withStore)) {
    await measure(store, "tenSlots", 20)
    await measure(store, "tenSlowSlots", 200)
  }
}
