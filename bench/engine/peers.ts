// One process, beside the engines that are libraries too.
import { contend, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { inRounds } from "./rounds.ts"

const ours = "effect-pulse"

const contenders = {
  [ours]: ["pulse", { seconds: 5 }],
  "effect/workflow": ["effectWorkflow", 500],
  OpenWorkflow: ["openWorkflow", 1000],
  "OpenWorkflow, its worker driven by hand": ["openWorkflow", 1000, { byHand: true }],
  DBOS: ["dbos", 1000]
}

export const embedded = (store, target) =>
  withStore[store](async (newPlace) => {
    const measure =
      ([engine, amount, options]) =>
      async () =>
        contend(engine, { ...(await newPlace()), ...options }, amount, { alone: true })
    const fitting = Object.entries(contenders).filter(([name]) => name !== "DBOS" || store === "PostgreSQL")
    const medians = await inRounds(Object.fromEntries(fitting.map(([name, how]) => [name, measure(how)])))
    const ofPeers = ({ [ours]: _, ...peers }) => Object.values(peers)
    const [rates, times] = [medians("throughput"), medians("latency")]
    report(`${store}: three activities per workflow, 50 workflows in flight`, "workflows/s", rates)
    verdict("over the best peer", rates[ours] / Math.max(...ofPeers(rates)), { atLeast: target })
    report(`${store}: one workflow alone`, "ms", times)
    verdict("over the best peer", times[ours] / Math.min(...ofPeers(times)), { atMost: 1 })
  })
