// Measures one engine, in a process of its own.
import { latency, throughput } from "./load.ts"
import { watchMemory } from "./memory.ts"

const peak = watchMemory()
const { alone, count, engine, place } = JSON.parse(process.argv[2])
const run = await (await import(`../engines/${engine}.ts`)).open(place)
await throughput(run, count / 5)
const result = { throughput: await throughput(run, count), latency: alone && (await latency(run)) }
process.send({ ...result, megabytes: peak(), cpu: (process.cpuUsage().user + process.cpuUsage().system) / 1000 }, () =>
  process.exit()
)
