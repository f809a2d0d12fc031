// What one run costs its database in each way to deploy. The clock stands still meanwhile, so nothing is found by
// polling, and no load on the machine changes a count.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Activity, Runs, TaskList, Workflow } from "effect-pulse"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { counted } from "../support/counted.ts"
import { now, onJumpingClock, startWorker } from "../support/world.ts"

const Add = Activity.make("Add", { payload: Schema.Int, success: Schema.Int })
const Three = Workflow.make("Three", { success: Schema.Int })
const add = Add.implement((n) => Effect.succeed(n + 1))
const next = (n) => Add.execute(n)
const three = Three.implement(() => Effect.flatMap(Effect.flatMap(next(0), next), next))
const workflow = (id) => Three.execute(undefined, { id })
const job = (id) => Effect.flatMap(Add.start(2, { id }), ({ result }) => result)

/** The handlers of each process. The first is the caller. */
const shapes = {
  "one process": [workflow, [three, add]],
  "a client and a worker": [workflow, [], [three, add]],
  "activities elsewhere": [workflow, [three], [add]],
  "a job in one process": [job, [add]],
  "a job from a client": [job, [], [add]]
}

/** `rows` counts the rows that the database gives back. */
const costs = {
  SQLite: {
    "one process": { commits: 5, statements: 22, rows: 0 },
    "a client and a worker": { commits: 6, statements: 25, rows: 4 },
    "activities elsewhere": { commits: 11, statements: 55, rows: 18 },
    "a job in one process": { commits: 2, statements: 8, rows: 1 },
    "a job from a client": { commits: 3, statements: 11, rows: 4 }
  },
  PostgreSQL: {
    "one process": { commits: 5, statements: 5, rows: 5 },
    "a client and a worker": { commits: 6, statements: 8, rows: 8 },
    "activities elsewhere": { commits: 11, statements: 20, rows: 17 },
    "a job in one process": { commits: 2, statements: 3, rows: 3 },
    "a job from a client": { commits: 3, statements: 6, rows: 6 }
  }
}

/** All engines here share one connection. A client in a process of its own would not be told outcomes. */
const asClient = (store) => ({
  ...store,
  watch: (listener, whenNeeded) =>
    store.watch((notices) => listener(notices.map(({ outcome: _, ...hint }) => hint)), whenNeeded)
})

const Other = Workflow.make("Other")
const Unserved = Activity.make("Unserved")

/** Work that is none of the run's business: no handler for it, another list, a later time. Its callers all wait. */
const crowd = (count) =>
  Effect.forEach(
    Array.from({ length: count }, (_, n) => [
      Other.start(),
      Unserved.start(),
      Three.start(undefined, { taskList: "far", fairness: `key ${n}` }),
      Three.start(undefined, { delay: "1 day" })
    ]).flat(),
    (start) => Effect.flatMap(start, ({ result }) => Effect.forkScoped(result)),
    { concurrency: "unbounded" }
  )

describe.each(Object.keys(costs))("on %s", (name) => {
  for (const [shape, [run, ...processes]] of Object.entries(shapes)) {
    it.effect(`${shape} has a fixed cost, whatever else is stored or awaited`, () =>
      Effect.gen(function* () {
        const { count, store } = yield* counted[name]
        const start = Effect.fnUntraced(function* (handlers, options) {
          const engine = yield* makeEngine(handlers.length > 0 ? store : asClient(store))
          if (handlers.length > 0) yield* Effect.provideService(startWorker(handlers, options), Engine, engine)
          return engine
        })
        const measure = Effect.fnUntraced(function* (id) {
          yield* Effect.sleep(20)
          const before = yield* now
          const cost = yield* count(Effect.tap(run(id), (sum) => Effect.as(Effect.sleep(1), expect(sum).toBe(3))))
          expect((yield* now) - before).toBe(1)
          return cost
        })
        const test = Effect.gen(function* () {
          const [caller] = yield* Effect.forEach(processes, (handlers) => start(handlers))
          yield* start([three, add], { taskList: "idle" })
          const costsNow = Effect.gen(function* () {
            // Each queue that has anything in it gives a claim one row.
            yield* crowd(1)
            yield* run("first")
            const alone = yield* measure("alone")
            yield* crowd(200)
            return [alone, yield* measure("in a crowd")]
          })
          return yield* Effect.provideService(costsNow, Engine, caller)
        })
        for (const { commits, rows, statements, visited } of yield* onJumpingClock(test)) {
          expect({ commits, statements, rows }).toEqual(costs[name][shape])
          if (name === "PostgreSQL") expect(visited).toSatisfy((count) => count > 0 && count <= 5 * statements)
        }
      })
    )
  }
})

const deadWorker = { _tag: "SaveWorker", id: "dead", taskList: "other", info: "{}", lease: 0, tallies: [] }

it.effect(
  "PostgreSQL lists a rare workflow, counts a backlog and notes a death without reading the runs that sleep",
  () =>
    Effect.gen(function* () {
      const { analyze, count, store } = yield* counted.PostgreSQL
      const test = Effect.gen(function* () {
        yield* Other.start()
        yield* Effect.forEach(Array(1000), () => Three.start(undefined, { delay: "1 day" }), {
          concurrency: "unbounded"
        })
        yield* startWorker([three])
        yield* Effect.sleep(20)
        yield* analyze
        const visited = (read) => Effect.map(count(read), (cost) => cost.visited)
        expect({
          listing: yield* visited(Runs.list({ workflow: "Other", limit: 50 })),
          backlog: yield* visited(TaskList.describe("default")),
          afterDeath: yield* visited(Effect.andThen(store.commit([deadWorker]), store.overdue("w", yield* now, 9)))
        }).toEqual({ listing: 1, backlog: 10, afterDeath: 9 })
      })
      yield* onJumpingClock(Effect.provideServiceEffect(test, Engine, makeEngine(store)))
    })
)
