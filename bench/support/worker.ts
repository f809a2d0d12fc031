// A worker in a process of its own.
import { Effect } from "effect"
import { runtimeFor, workers } from "../engines/pulse.ts"

const { place, role } = JSON.parse(process.argv[2])
await runtimeFor(place, workers[role]).runPromise(Effect.void)
process.on("disconnect", () => process.exit()).send("ready")
