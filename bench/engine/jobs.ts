// Jobs, beside a queue that does nothing else.
import { contend, report, verdict } from "../support/measure.ts"
import { withStore } from "../support/places.ts"
import { amount, inRounds, withRoles } from "./rounds.ts"

export const jobs = () =>
  withStore.PostgreSQL(async (newPlace) => {
    const medians = await inRounds({
      "effect-pulse": async () => withRoles({ ...(await newPlace()), job: true }, ["jobs"]),
      "effect-pulse, a client and a worker": async () =>
        withRoles({ ...(await newPlace()), job: true }, ["none", "jobs"]),
      "graphile-worker": async () => contend("graphile", await newPlace(), amount)
    })
    const rates = medians("throughput")
    report("PostgreSQL: jobs, added and awaited with 50 in flight", "jobs/s", rates)
    verdict("over graphile-worker", rates["effect-pulse"] / rates["graphile-worker"], { atLeast: 1 })
  })
