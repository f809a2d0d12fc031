// Both contenders stay up, each on a server of its own, and take short turns. So a change in the machine's speed hits both alike.
// The server does the same work for both. Our extra time is mostly in Temporal's sandbox, where each promise costs a stack trace.
import { once } from "node:events"
import { startTemporal } from "../examples/servers/temporal.ts"
import { child, interleaved, report, verdict } from "./support/measure.ts"

const open = async (engine, warmUp) => {
  const { address, stop } = await startTemporal()
  const task = JSON.stringify({ engine, place: { address } })
  const { process } = await child(new URL("support/resident.ts", import.meta.url), [task])
  const rate = async (seconds = 5) => (process.send({ seconds }), (await once(process, "message"))[0].throughput)
  await rate(warmUp)
  return { rate, close: () => (process.disconnect(), stop()) }
}

export const parts = {
  async throughput(_, { rounds = 9, warmUp = 10 }) {
    const [ours, theirs] = [await open("pulse", warmUp), await open("temporal", warmUp)]
    const rates = await interleaved({ "effect-pulse": ours.rate, "Temporal's SDK": theirs.rate }, rounds).finally(() =>
      Promise.all([ours.close(), theirs.close()])
    )
    report("Temporal: three activities per workflow, 50 workflows in flight", "workflows/s", rates)
    verdict("over the plain SDK", rates["effect-pulse"] / rates["Temporal's SDK"], { atLeast: 0.9 })
  }
}
