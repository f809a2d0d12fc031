// Runs that kill their workers. A process that has died is one that is cut off from the store for good.
import { expect, it } from "@effect/vitest"
import { Effect, Logger, Schema } from "effect"
import { Activity, Diagnosis, Runs, Workflow } from "effect-pulse"
import { Spinning } from "../../src/runtime/engine/worker/Spinning.ts"
import { onEveryStore } from "../support/stores.ts"
import { shared, startProcess, startWorker } from "../support/world.ts"

const [Bad, Good] = [Workflow.make("Bad"), Workflow.make("Good")]
const [Boom, Slow, Quick] = [Activity.make("Boom"), Activity.make("Slow"), Activity.make("Quick")]
const Creeping = Activity.make("Creeping", { checkpoint: Schema.Int, retry: { maxAttempts: 5 } })
const Parent = Workflow.make("Parent")
const Child = Workflow.make("Child", { success: Schema.Void })

/** Keeps one worker running, as a process supervisor does. `body` and `Boom` get a way to kill it. */
const supervised = Effect.fnUntraced(function* (store, body) {
  const world = { deaths: 0, isMended: false }
  const live = Effect.gen(function* () {
    const die = Effect.sync(() => void (process.cut ||= !world.isMended))
    const handlers = [
      Bad.implement(() => body(die)),
      Boom.implement(() => Effect.delay(die, 100)),
      Creeping.implement((_, attempt) => Effect.andThen(attempt.heartbeat(world.deaths), Effect.delay(die, 2500))),
      Parent.implement(() => Effect.ignore(Effect.timeout(Bad.execute(undefined, { id: "bad" }), "2 minutes"))),
      Good.implement(() => Slow.execute()),
      Slow.implement(() => Effect.sleep("8 seconds")),
      Quick.implement(() => Effect.void),
      Child.implement(() => Effect.sleep(100))
    ]
    const process = yield* Effect.delay(startProcess(store, handlers, { lease: "3 seconds" }), 1)
    while (!process.cut) yield* Effect.sleep(500)
    world.deaths++
    yield* Effect.forkScoped(process.stop)
  })
  yield* Effect.forkScoped(Effect.provide(Effect.forever(live), Logger.layer([])))
  return world
})

const untilParked = (id) =>
  Effect.repeat(Effect.delay(Runs.describe(id), 2000), { until: ({ status }) => status !== "running" })

const poisons = {
  "its body, after a timer": [(die) => Effect.delay(die, 300), "The workflow's body seems to kill", 4],
  "its body, on a result": [(die) => Effect.andThen(Quick.execute(), die), "The workflow's body seems to kill", 6],
  "its body, once a child has started": [(die) => Effect.andThen(Child.start(), die), "body seems to kill", 5],
  "an activity": [() => Boom.execute(), 'Activity "Boom" seems to kill', 7],
  "an activity with a limit": [() => Boom.execute(undefined, { limit: { concurrency: 9 } }), '"Boom" seems to kill', 8]
}

const isShared = { wrap: shared }

onEveryStore(
  (test) => {
    for (const [what, [body, evidence, most]] of Object.entries(poisons)) {
      test(
        `parks a run that kills its workers with ${what}, and its neighbours finish`,
        function* (store) {
          const world = yield* supervised(store, body)
          const good = yield* Effect.delay(Effect.replicateEffect(Good.start(), 12), 2000)
          const bad = yield* Effect.delay(Bad.start(undefined, { id: "bad" }), 2000)
          expect(yield* untilParked("bad")).toMatchObject({ status: "parked", quarantined: true })
          yield* Effect.forEach(good, ({ result }) => result)
          const { deaths } = world
          expect(deaths).toBeLessThanOrEqual(most)
          expect((yield* Diagnosis.ofRun("bad"))[0]).toMatchObject({
            cause: "POISON_RUN",
            evidence: expect.stringContaining(evidence)
          })
          // Neither time nor a new worker releases it.
          yield* (yield* startWorker([])).stop
          yield* Effect.sleep("2 minutes")
          expect({ deaths: world.deaths, status: (yield* Runs.describe("bad")).status }).toEqual({
            deaths,
            status: "parked"
          })
          world.isMended = true
          expect(yield* Runs.retryNow("bad")).toBe(true)
          yield* bad.result
        },
        isShared
      )
    }

    test(
      "blames an activity that leaves a checkpoint before each kill, and not its neighbour",
      function* (store) {
        const world = yield* supervised(store, () => Creeping.execute())
        const [good, bad] = yield* Effect.delay(Effect.all([Good.start(), Bad.start()]), 2000)
        yield* good.result
        expect((yield* Effect.flip(bad.result)).message).toMatch(/"Creeping".*(WorkerLost|worker)/s)
        expect(world.deaths).toBeGreaterThanOrEqual(6)
      },
      isShared
    )

    test(
      "ends a parked child whose parent no longer waits for it",
      function* (store) {
        yield* supervised(store, poisons["its body, after a timer"][0])
        const parent = yield* Parent.start()
        expect((yield* Effect.delay(untilParked("bad"), 1000)).status).toBe("parked")
        yield* parent.result
        expect((yield* Effect.flip(Bad.result("bad"))).reason._tag).toBe("Cancelled")
      },
      isShared
    )

    for (const what of ["its body, after a timer", "an activity"]) {
      test(
        `cancels a run that is parked for ${what}, at no further death`,
        function* (store) {
          const world = yield* supervised(store, poisons[what][0])
          const bad = yield* Bad.start(undefined, { id: "bad" })
          const { status } = yield* untilParked("bad")
          const { deaths } = world
          yield* Runs.cancel("bad")
          const { reason } = yield* Effect.flip(bad.result)
          expect({ status, reason: reason._tag, deaths: world.deaths }).toEqual({
            status: "parked",
            reason: "Cancelled",
            deaths
          })
        },
        isShared
      )
    }
  },
  ["memory", "SQLite"]
)

const loops = {
  "plain values": Effect.gen(function* () {
    while (true) yield* Effect.succeed(1)
  }),
  Effects: Effect.forever(
    Effect.sync(() => 1),
    { disableYield: true }
  )
}

onEveryStore(
  (test) => {
    for (const [what, loop] of Object.entries(loops)) {
      test(`parks a body that loops on ${what}, and only new code tries it again`, function* () {
        let starts = 0
        const broken = yield* startWorker([Bad.implement(() => (starts++, loop))], { lease: 100 })
        const bad = yield* Bad.start(undefined, { id: "bad" })
        yield* Effect.sleep("5 minutes")
        expect({ parked: (yield* Runs.describe("bad")).parked, starts }).toEqual({
          parked: expect.stringContaining("loops without"),
          starts: 1
        })
        yield* broken.stop
        yield* startWorker([Bad.implement(() => Effect.void)])
        yield* bad.result
      })
    }
  },
  ["memory"]
)

it("halts further runs of a workflow that has looped sooner, unless an operator has released them", () => {
  const spinning = new Spinning(10_000)
  spinning.add({ key: "first", workflow: "Bad" }, "It loops")
  const budgetOf = (workflow, takeovers) => spinning.budgetOf({ row: { key: "second", workflow }, takeovers })
  expect({ good: budgetOf("Good", 0), bad: budgetOf("Bad", 0), badAfterTwo: budgetOf("Bad", 2) }).toEqual({
    good: 5000,
    bad: 500,
    badAfterTwo: 5000
  })
})
