// The share of a core that a worker takes while nothing is due.
import { setTimeout } from "node:timers/promises"
import { Effect } from "effect"
import { runtimeFor, step, workflows } from "../engines/pulse.ts"

await runtimeFor(JSON.parse(process.argv[2]), { handlers: [...workflows(), step] }).runPromise(Effect.void)
await setTimeout(15_000)
const before = process.cpuUsage()
await setTimeout(30_000)
const { system, user } = process.cpuUsage(before)
process.send((system + user) / 30e6, () => process.exit())
