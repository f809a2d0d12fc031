// Adds a backlog to one of the queues and drains it, in a process of its own.
import { setTimeout } from "node:timers/promises"
import { seconds } from "./measure.ts"
import { watchMemory } from "./memory.ts"

const jobsPerCall = 1000

const peak = watchMemory()
const { jobs, keys, place, queue: name, slots } = JSON.parse(process.argv[2])
process.on("disconnect", () => process.exit())
const queue = await (await import(`../queues/${name}.ts`)).open(place, { keys })

const adding = await seconds(async () => {
  for (let from = 0; from < jobs; from += jobsPerCall)
    await queue.add(Array.from({ length: Math.min(jobsPerCall, jobs - from) }, (_, index) => from + index))
})

const [handled, allHandled] = [new Set(), Promise.withResolvers()]
let calls = 0
const handle = (n) => {
  calls++
  if (keys && n >= keys && !handled.has(n - keys)) throw new Error(`Job ${n} has passed job ${n - keys}.`)
  if (handled.add(n).size === jobs) allHandled.resolve()
  return n
}
// The time runs from the worker's start until the end of the last job is stored.
const before = process.cpuUsage()
const draining = await seconds(async () => {
  await Promise.race([allHandled.promise, queue.work(slots, handle)])
  while (!(await queue.isEmpty())) await setTimeout(5)
})
if (calls !== jobs) throw new Error(`${name} ran ${calls} handlers for ${jobs} jobs.`)

const { system, user } = process.cpuUsage(before)
process.send({ cpu: (system + user) / jobs, added: jobs / adding, drained: jobs / draining, megabytes: peak() })
