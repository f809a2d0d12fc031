// Finishes one load as its only worker, and sends the CPU time and the peak memory that this took.
import { Effect } from "effect"
import { runtimeFor } from "../engines/pulse.ts"
import { loads } from "./loads.ts"
import { watchMemory } from "./memory.ts"

const { name, place, size } = JSON.parse(process.argv[2])
const { finish, handlers } = loads[name]
process.on("disconnect", () => process.exit())

// Loading the store's modules is not part of the work.
const client = runtimeFor(place)
await client.runPromise(Effect.void).finally(() => client.dispose())

const [peak, before] = [watchMemory(), process.cpuUsage()]
await runtimeFor(place, { handlers }).runPromise(Effect.timeout(finish(size), "2 minutes"))
const { system, user } = process.cpuUsage(before)
process.send({ cpu: (system + user) / 1000, megabytes: peak() })
