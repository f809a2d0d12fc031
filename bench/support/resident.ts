// A contender that stays up, and measures its throughput for as long as each message asks.
import { load } from "./load.ts"

const { engine, place } = JSON.parse(process.argv[2])
const run = await (await import(`../engines/${engine}.ts`)).open(place)
process.on("message", async (amount) => process.send(await load(run, amount)))
process.on("disconnect", () => process.exit())
process.send("ready")
