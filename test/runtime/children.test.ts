import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Runs, Workflow } from "effect-pulse"
import { Flow, Step, step, stepHandler, withRestarts } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { now, startWorker } from "../support/world.ts"

class Odd extends Schema.TaggedError()("Odd", { n: Schema.Int }) {}
const Child = Workflow.make("Child", { payload: Schema.Int, success: Schema.Int, error: Odd })
const working = Child.implement((n) => Effect.as(step(`child ${n}`, 700), n))
const lingering = Child.implement(() =>
  Effect.onInterrupt(Effect.as(Effect.sleep("1 hour"), 1), () => Effect.orDie(step("tidy", 100)))
)
const statusOf = (id) => Effect.map(Runs.describe(id), ({ status }) => status)

onEveryStore((test) => {
  test("finishes 20 children on one slot, and with one run loaded at a time", function* () {
    const numbers = Array.from({ length: 20 }, (_, n) => n)
    const parent = Flow.implement(() => Effect.forEach(numbers, (n) => Child.execute(n), { concurrency: "unbounded" }))
    yield* startWorker([parent, working, stepHandler()], { concurrency: 1, cachedRuns: 1 })
    expect({ results: yield* Flow.execute(), now: yield* now }).toEqual({ results: numbers, now: 14_000 })
  })

  test("starts each child once across restarts, and gives its typed error", function* () {
    const events = []
    const child = Child.implement((n) =>
      Effect.andThen(step(`child ${n}`, 700), n % 2 ? new Odd({ n }) : Effect.succeed(n))
    )
    const body = Effect.fnUntraced(function* () {
      const started = yield* Child.start(2, { id: "two" })
      return [
        started.id,
        yield* Effect.catchTag(Child.execute(1), "Odd", ({ n }) => Effect.succeed(-n)),
        yield* started.result
      ]
    })
    expect({ result: yield* withRestarts(Flow, body, [child, stepHandler(events)]), events }).toEqual({
      result: ["two", -1, 2],
      events: ["child 2", "child 1"]
    })
    expect((yield* Runs.describe("two")).parent).toBe("run")
  })

  test("cancels a child with its parent, and waits for it before the parent's finalizers", function* () {
    const events = []
    const parent = Flow.implement(() =>
      Effect.ensuring(Child.execute(0, { id: "child" }), Effect.orDie(step("parent")))
    )
    yield* startWorker([parent, lingering, stepHandler(events)])
    const run = yield* Flow.start()
    expect((yield* Effect.delay(Runs.describe(run.id), 1000)).children).toEqual([
      { step: 1, workflow: "Child", id: "child" }
    ])
    yield* Effect.andThen(Runs.cancel(run.id), Effect.flip(run.result))
    expect({ status: yield* statusOf("child"), events }).toEqual({ status: "cancelled", events: ["tidy", "parent"] })
  })

  test("cancels a child that loses a race or may not outlast its parent, and leaves a detached one", function* () {
    const body = Effect.all([
      Effect.timeoutOption(Child.execute(0, { id: "slow" }), 500),
      Child.start(0, { id: "left", onParentEnd: "cancel" }),
      Child.start(0, { id: "free", detached: true })
    ])
    yield* startWorker([Flow.implement(() => Effect.as(body, null)), lingering, stepHandler()])
    yield* Flow.execute()
    expect(yield* Effect.forEach(["slow", "left", "free"], statusOf)).toEqual(["cancelled", "cancelled", "running"])
    expect(yield* Child.result("free")).toBe(1)
  })

  const slow = (name) => Step.start({ name, takes: 1000 }, { id: name })

  test("waits for the jobs that it has started, before its finalizers and after them", function* () {
    const events = []
    const body = Effect.andThen(
      Effect.addFinalizer(() => Effect.orDie(slow("receipt"))),
      slow("mail")
    )
    yield* startWorker([Flow.implement(() => Effect.as(body, null)), stepHandler(events)])
    yield* Flow.execute()
    expect({ at: yield* now, events }).toEqual({ at: 2000, events: ["mail", "receipt"] })
  })

  test("waits for what it has started before it continues as new", function* () {
    const next = (round) =>
      round === 2 ? Effect.succeed(0) : Effect.andThen(slow(`mail ${round}`), Child.continueAsNew(round + 1))
    yield* startWorker([Child.implement(next), stepHandler()])
    yield* Child.execute(0)
    expect({ at: yield* now, jobs: yield* Effect.forEach(["mail 0", "mail 1"], statusOf) }).toEqual({
      at: 2000,
      jobs: ["succeeded", "succeeded"]
    })
  })

  for (const [how, end] of Object.entries({ succeed: Effect.succeed(null), continue: Flow.continueAsNew() })) {
    test(`can be cancelled while it waits to ${how}, and then undoes its steps`, function* () {
      const events = []
      const body = Effect.andThen(
        Workflow.withCompensation(step("charge"), () => step("refund")),
        slow("mail")
      )
      yield* startWorker([Flow.implement(() => Effect.andThen(body, end)), stepHandler(events)])
      const run = yield* Flow.start()
      yield* Effect.andThen(Effect.delay(Runs.cancel(run.id), 500), Effect.flip(run.result))
      expect({ status: yield* statusOf(run.id), events }).toEqual({
        status: "cancelled",
        events: ["charge", "mail", "mail interrupted", "refund"]
      })
    })
  }

  for (const [name, fork] of Object.entries({ forkChild: Effect.forkChild, forkScoped: Effect.forkScoped })) {
    test(`sends no reminder from ${name} while it only waits for a job`, function* () {
      const events = []
      const reminder = fork(Effect.delay(step("remind"), 500))
      const body = Effect.andThen(reminder, Effect.as(Step.start({ name: "ship", takes: 1000 }), null))
      yield* startWorker([Flow.implement(() => body), stepHandler(events)])
      yield* Flow.execute()
      expect({ events, at: yield* now }).toEqual({ events: ["ship"], at: 1000 })
    })
  }

  test("carries out an undo that is a job", function* () {
    const body = Effect.andThen(
      Workflow.withCompensation(step("charge"), () => slow("refund")),
      Effect.die("Sold out")
    )
    yield* startWorker([Flow.implement(() => body), stepHandler()])
    yield* Effect.flip(Flow.execute())
    expect(yield* statusOf("refund")).toBe("succeeded")
  })

  test("terminates children and theirs when the parent is terminated", function* () {
    const child = Child.implement((depth) =>
      depth === 0 ? Effect.as(Effect.sleep("1 hour"), 0) : Child.execute(0, { id: "grandchild" })
    )
    yield* startWorker([Flow.implement(() => Effect.orDie(Child.execute(1, { id: "child" }))), child])
    yield* Effect.flatMap(Flow.start(), ({ id }) => Effect.delay(Runs.terminate(id), 1000))
    expect({ message: (yield* Effect.flip(Child.result("grandchild"))).message, now: yield* now }).toEqual({
      message: 'Run "grandchild" was terminated: its parent has ended.',
      now: 1000
    })
  })

  test("tells a parent of a child that is terminated, or whose id is taken", function* () {
    const reasonOf = (id) => Effect.map(Effect.flip(Child.execute(0, { id })), ({ reason }) => reason._tag)
    yield* startWorker([Flow.implement(() => Effect.all([reasonOf("taken"), reasonOf("child")])), lingering])
    yield* Child.start(0, { id: "taken" })
    yield* Effect.forkChild(Effect.delay(Runs.terminate("child"), 100))
    expect(yield* Flow.execute()).toEqual(["AlreadyExists", "Terminated"])
  })

  test("gives a child its parent's task list, and the result of an earlier run with its id", function* () {
    const events = []
    yield* startWorker([Flow.implement(() => Child.execute(4, { id: "once" })), working, stepHandler(events)], {
      taskList: "own"
    })
    const run = Flow.execute(undefined, { taskList: "own" })
    expect({ first: yield* run, again: yield* run, events }).toEqual({ first: 4, again: 4, events: ["child 4"] })
  })
})
