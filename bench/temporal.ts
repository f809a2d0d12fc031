import { startTemporal } from "../examples/servers/temporal.ts"
import { contend, interleaved, report, verdict } from "./support/measure.ts"

const rate = (engine) => async () => {
  const { address, stop } = await startTemporal()
  return (await contend(engine, { address }, { seconds: 10 }).finally(stop)).throughput
}

export const parts = {
  async throughput() {
    const rates = await interleaved({ "effect-pulse": rate("pulse"), "Temporal's SDK": rate("temporal") }, 3)
    report("Temporal: three activities per workflow, 50 workflows in flight", "workflows/s", rates)
    verdict("over the plain SDK", rates["effect-pulse"] / rates["Temporal's SDK"], { atLeast: 0.9 })
  }
}
