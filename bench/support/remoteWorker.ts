import { Effect } from "effect"
import { runtimeFor, step } from "../engines/pulse.ts"

await runtimeFor(JSON.parse(process.argv[2]), { taskList: "remote", handlers: [step] }).runPromise(Effect.void)
process.on("disconnect", () => process.exit()).send("ready")
