// One seed: workers and clients under crashes, pauses, deploys, outages, operators, and calls that are late or fail.
import { Clock, Context, Effect, Random, References, Scheduler } from "effect"
import { seededRandom } from "../../src/internal/random.ts"
import { edits } from "./edits.ts"
import { endless } from "./endless.ts"
import { withoutFencing } from "./fencing.ts"
import { feeds } from "./feeds.ts"
import { Fleet } from "./Fleet.ts"
import { flows } from "./flows.ts"
import { ownRetention, purges, retention } from "./housekeeping.ts"
import { hooks } from "./hooks.ts"
import { jobs } from "./jobs.ts"
import { lines } from "./lines.ts"
import { ledger } from "./ledger.ts"
import { orders } from "./orders.ts"
import { outbox } from "./outbox.ts"
import { pauses } from "./pauses.ts"
import { startProcess } from "./processes.ts"
import { Keyrings, rotation } from "./rotation.ts"
import { schedules } from "./schedules.ts"
import { SimulatedTime } from "./SimulatedTime.ts"
import { Line, memory } from "./stores.ts"
import { WorldReferee } from "./WorldReferee.ts"

/**
 * The parts of a world. Each is a function of the world, and may give the `handlers` of a release, and `start`, an Effect
 * that sets it going and gives the check to make once the world is calm.
 */
const workloads = { flows, orders, jobs, endless, outbox, schedules }
const conditions = { rotation, purges, retention, pauses, hooks, ownRetention, edits, lines, ledger, feeds }

const toDie = (random) => (sides) => Math.floor(random.nextDoubleUnsafe() * sides)

/** A seed has some of the parts, so it is cheap and its faults meet them often. Every combination occurs. */
export const partsOf = (seed) => {
  const roll = toDie(seededRandom(`parts ${seed}`))
  const some = (parts, oneIn) => parts.filter(() => roll(oneIn) === 0)
  const names = Object.keys(workloads)
  const troubles = some(["rotation", "purges", "retention", "deploy", "outage"], 3)
  return [
    ...new Set([
      names[roll(names.length)],
      ...some(names, 6),
      ...troubles,
      ...some(["pauses", "hooks", "ownRetention", "edits", "lines", "ledger", "feeds"], 6)
    ])
  ]
}

const scenario = Effect.fnUntraced(function* (world) {
  const parts = Object.entries({ ...conditions, ...workloads }).flatMap(([name, make]) =>
    world.parts.has(name) ? make(world) : []
  )
  world.client = yield* startProcess(world)
  world.fleet = new Fleet(world, (release) => parts.flatMap(({ handlers }) => handlers?.(release) ?? []))
  yield* world.fleet.start()
  const checks = yield* Effect.forEach(parts, ({ start }) => start)
  yield* world.fleet.storm()
  world.calm = true
  for (const check of checks) yield* check
})

/** In milliseconds of simulated time. No seed needs a tenth of it. */
const longestSeed = 3_600_000

/** A world that takes so many steps while no simulated time passes is in a loop. */
const mostStepsAtOnce = 20_000

/** Runs the world's fibers, its calls and its timers, until the scenario ends or a rule is broken. */
const play = async (world, services) => {
  const { line, referee, time } = world
  time.after(longestSeed, () => referee.onFacts({ "the world did not come to rest": false }, "an hour"))
  const fiber = Effect.runForkWith(services)(scenario(world))
  let [instant, steps] = [0, 0]
  for (time.settle(); fiber.pollUnsafe() === undefined && referee.violations.length === 0; time.settle()) {
    steps = instant === time.now ? steps + 1 : 0
    instant = time.now
    if (steps > mostStepsAtOnce) referee.onFacts({ "the world is in a loop": false }, `at ${instant} ms`)
    const serving = line.hasCalls ? line.serveNext((exit) => referee.onAnswer(exit)) : time.jump()
    if (serving !== undefined) await serving
  }
  if (referee.violations.length === 0) referee.onAnswer(fiber.pollUnsafe(), "the scenario")
}

/** Runs one seed, and gives the referee's findings. The same seed gives the same ones. */
export const simulate = (seed, { fencing = true, open = memory } = {}) =>
  Effect.gen(function* () {
    const [random, time] = [seededRandom(`simulation ${seed}`), new SimulatedTime()]
    const [parts, roll] = [new Set(partsOf(seed)), toDie(random)]
    const keys = new Keyrings(parts.has("rotation"))
    const [line, referee] = [new Line(time, yield* Effect.context()), new WorldReferee(keys.read)]
    const store = yield* line.outside(open.store)
    yield* line.outside(line.relayNotices(store))
    const world = {
      parts,
      roll,
      time,
      line,
      keys,
      referee,
      store: referee.watch(fencing ? store : withoutFencing(store)),
      app: parts.has("outbox") || parts.has("ledger") ? yield* line.outside(open.app) : undefined,
      /** Once it is set, no new fault begins. */
      calm: false,
      /** When the last pause or lag ends. */
      quietAt: 0,
      disturb(millis, end) {
        world.quietAt = Math.max(world.quietAt, time.now + millis)
        time.after(millis, end)
      }
    }
    const services = Context.make(Clock.Clock, time.clock()).pipe(
      Context.add(Scheduler.Scheduler, time.scheduler),
      Context.add(Random.Random, random),
      Context.add(References.MinimumLogLevel, "None")
    )
    yield* Effect.promise(() => play(world, services))
    return { violations: referee.violations, seen: referee.seen, endedAt: time.now }
  }).pipe(Effect.scoped, Effect.runPromise)
