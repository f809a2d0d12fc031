// The share of a core that a worker takes while nothing is due. Given the id of a parent process, it has schedules and
// followers too, and counts all the children of that, such as a database server.
import { setTimeout } from "node:timers/promises"
import { Effect, Schema, Stream } from "effect"
import { Schedules, State } from "../../dist/index.js"
import { runtimeFor, Sleeper, step, workflows } from "../engines/pulse.ts"
import { cpuOf } from "./cpu.ts"

const [place, parent] = process.argv.slice(2)
const runtime = runtimeFor(JSON.parse(place), { handlers: [...workflows(), step] })
const times = (count, make) => Effect.forEach(Array(count), (_, n) => make(n), { concurrency: 100, discard: true })
const follow = ({ id }) => Effect.forkDetach(Stream.runDrain(State.make("Stage", Schema.String).changes(id)))
const crowd = Effect.andThen(
  times(10_000, (n) => Schedules.create(`user-${n}`, { workflow: Sleeper, cron: "@yearly" })),
  times(1000, () => Effect.flatMap(Sleeper.start(), follow))
)
await runtime.runPromise(parent ? crowd : Effect.void)

const millis = () => (parent ? cpuOf(Number(parent)) : (process.cpuUsage().user + process.cpuUsage().system) / 1000)
await setTimeout(parent ? 60_000 : 15_000)
const before = millis()
await setTimeout(30_000)
process.send((millis() - before) / 30_000, () => process.exit())
