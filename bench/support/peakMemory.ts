import { watchMemory } from "./memory.ts"
import { movers } from "./transfers.ts"

const peak = watchMemory()
await movers["effect-pulse"](...JSON.parse(process.argv[2]))
process.send(peak(), () => process.disconnect())
