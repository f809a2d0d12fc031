// Measures one engine, in a process of its own.
import { latency, throughput } from "./load.ts"

const { count, engine, place } = JSON.parse(process.argv[2])
const run = await (await import(`../engines/${engine}.ts`)).open(place)
await throughput(run, count / 5)
process.send({ throughput: await throughput(run, count), latency: await latency(run) }, () => process.exit())
