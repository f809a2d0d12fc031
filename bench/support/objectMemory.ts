import { watchMemory } from "./memory.ts"
import { copyFromSftp } from "./objects.ts"

const peak = watchMemory()
await copyFromSftp(...JSON.parse(process.argv[2]))
process.send(peak(), () => process.disconnect())
