// npm run bench -- watches [idle | kills] [count=1000] [tenants=1000] [seconds=30]
import { setTimeout } from "node:timers/promises"
import { until, watchChaos, withInboxes } from "../test/chaos/watches.ts"
import { report, verdict } from "./support/measure.ts"

const timeout = 600_000

/** The CPU time of one worker on SQLite. Each tenant has its own login to OpenSSH. */
const idle = (_, { count = 1000, seconds = 30, tenants = count }) =>
  withInboxes({ count, tenants, every: "1 hour" }, async ({ all, start }) => {
    const { ask } = await start()
    const look = async () => {
      const [since, before] = [Date.now(), await ask("cpu")]
      await ask("create", all)
      await until(
        async () => (await setTimeout(5000), (await ask("list")).every(({ lastLookAt }) => lastLookAt > since)),
        timeout
      )
      return ((await ask("cpu")) - before) / count
    }
    report(`${count} watches of ${tenants} tenants`, "ms of CPU", {
      "a creation and its look": await look(),
      "an update and its look": await look()
    })
    const before = await ask("cpu")
    await setTimeout(seconds * 1000)
    verdict("between looks, in percent of a core", ((await ask("cpu")) - before) / seconds / 10, { atMost: 5 })
  })

const kills = async (_, { count = 1000, rounds = 4, tenants = 20 }) => {
  const { watches, ...faults } = await watchChaos({ count, tenants, rounds, timeout, every: "1 minute" })
  report(`${watches} watches, ${count * rounds} files and ${rounds} kills`, "", faults)
  verdict("faults", count - watches + faults.lost + faults.takenTwice + faults.outOfOrder, { atMost: 0 })
}

export const parts = { idle, kills }
