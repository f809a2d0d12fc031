// A worker in a process of its own. It answers any message with the CPU milliseconds that it has used.
import { Effect } from "effect"
import { runtimeFor, workers } from "../engines/pulse.ts"

const { place, role } = JSON.parse(process.argv[2])
await runtimeFor(place, workers[role]).runPromise(Effect.void)
process.on("message", () => process.send((process.cpuUsage().user + process.cpuUsage().system) / 1000))
process.on("disconnect", () => process.exit()).send("ready")
