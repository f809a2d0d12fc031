// The three ways to deploy, beside Restate. Its server reaches for the internet as it starts, so main.ts runs this in a
// network namespace that has only loopback. The caller gives each run a random id.
import { contend, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { withRestate } from "../support/restateServer.ts"
import { amount, inRounds, withRoles } from "./rounds.ts"

const all = {
  "one process": { roles: ["all"], SQLite: 4, PostgreSQL: 3 },
  "a client and a worker": { roles: ["none", "all"], SQLite: 2, PostgreSQL: 1.4 },
  "activities elsewhere": { roles: ["bodies", "activities"], SQLite: 1.5, PostgreSQL: 1 }
}

const cases = Object.keys(withStore).flatMap((store) =>
  Object.entries(all).map(([shape, { roles, [store]: target }]) => ({
    name: `${store}, ${shape}`,
    store,
    roles,
    target
  }))
)

const restate = (settings) => () => withRestate((place) => contend("restate", place, amount, { alone: true }), settings)

const ours =
  ({ roles, store }) =>
  () =>
    withStore[store](async (newPlace) => withRoles(await newPlace(), roles, amount, { alone: true }))

export const shapes = async () => {
  // On a small machine it is much quicker with one partition than with its default of 24.
  const peers = {
    "Restate, as it comes": restate([]),
    "Restate, one partition": restate(["--default-num-partitions", "1"])
  }
  const medians = await inRounds({ ...peers, ...Object.fromEntries(cases.map((each) => [each.name, ours(each)])) })
  const rates = medians("throughput")
  report("One workflow alone", "ms", medians("latency"))
  report("Three activities per workflow, 50 workflows in flight", "workflows/s", rates)
  const best = Math.max(...Object.keys(peers).map((name) => rates[name]))
  for (const { name, target } of cases)
    verdict(`${name}, over Restate at its best`, rates[name] / best, { atLeast: target })
}
