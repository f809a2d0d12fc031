// A run's timeout cancels its body, and the end of the grace terminates it.
import { Effect, Schema } from "effect"
import { Activity, Diagnosis, Runs, TaskList, Workflow } from "effect-pulse"
import { expect } from "vitest"
import { breakable, Flow, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, now, startWorker } from "../support/world.ts"

const grace = 10 * 60_000
const charged = (refund, then = Effect.sleep("1 day")) =>
  Flow.implement(() =>
    Effect.andThen(
      Workflow.withCompensation(step("charge"), () => refund),
      then
    )
  )
const timingOut = Effect.map(Effect.flip(Flow.execute(undefined, { id: "run", timeout: 1000 })), ({ reason }) => reason)

onEveryStore((test) => {
  test("retries an undo after the timeout, on another task list", function* () {
    const [events, broken] = [[], { now: true }]
    yield* startWorker([charged(step("bad refund", 0, { retry: exactly(5000), taskList: "bank" })), stepHandler()])
    yield* startWorker([breakable(events, broken)], { taskList: "bank" })
    yield* Effect.forkChild(
      Effect.delay(
        Effect.sync(() => (broken.now = false)),
        2000
      )
    )
    expect({ reason: yield* timingOut, at: yield* now, events }).toEqual({
      reason: { _tag: "TimedOut", timeout: 1000 },
      at: 6000,
      events: ["bad refund", "bad refund"]
    })
  })

  test("undoes on a worker that comes within the grace, and takes no step that was due after the timeout", function* () {
    const events = []
    const handlers = [charged(step("refund"), Effect.delay(step("ship"), 2000)), stepHandler(events)]
    const first = yield* startWorker(handlers)
    yield* Effect.forkChild(Effect.andThen(Effect.delay(first.stop, 500), Effect.delay(startWorker(handlers), 60_000)))
    expect({ reason: yield* timingOut, events }).toEqual({
      reason: { _tag: "TimedOut", timeout: 1000 },
      events: ["charge", "refund"]
    })
  })

  test("terminates a body whose finalizer outlasts the grace, and says so", function* () {
    yield* startWorker([charged(Effect.sleep("1 day")), stepHandler()])
    expect({ reason: yield* timingOut, at: yield* now }).toEqual({
      reason: { _tag: "TimedOut", timeout: 1000, terminatedAfter: grace },
      at: 1000 + grace
    })
    expect((yield* Diagnosis.ofRun("run")).map(({ fix }) => fix)).toContainEqual(
      expect.stringContaining("undo them by hand")
    )
  })

  const [Undo, Outer] = [Workflow.make("Undo"), Activity.make("Outer")]
  const refund = step("refund", 0, { taskList: "bank", timeouts: { scheduleToStart: "1 minute" } })
  const refunds = {
    "its own call": refund,
    "a child's call": Undo.execute(),
    "an inner call": Outer.execute(undefined, { taskList: "bank" })
  }
  for (const [name, undo] of Object.entries(refunds))
    test(`begins the grace again after a pause of ${name}`, function* () {
      const [events, paused] = [[], { activity: "Step" }]
      const finalizer = Effect.all([undo, Effect.delay(step("tell"), "9 minutes"), Effect.sleep("1 day")])
      yield* startWorker([charged(finalizer), Undo.implement(() => Effect.asVoid(refund)), stepHandler(events)])
      const outer = Outer.implement(() => Effect.asVoid(step("refund")))
      yield* startWorker([outer, stepHandler(events)], { taskList: "bank" })
      yield* TaskList.pause("bank", paused)
      // It ends just before the second grace would.
      yield* Effect.forkChild(Effect.delay(TaskList.unpause("bank", paused), 2 * grace))
      expect({ reason: yield* timingOut, at: yield* now, events }).toEqual({
        reason: { _tag: "TimedOut", timeout: 1000, terminatedAfter: grace },
        at: 3 * grace,
        events: ["charge", "refund", "tell"]
      })
    })

  test("gives no more grace for a pause that holds none of its calls", function* () {
    yield* startWorker([charged(Effect.sleep("1 day")), stepHandler()])
    yield* TaskList.pause("default", { activity: "Mail" })
    expect(yield* Effect.andThen(timingOut, now)).toBe(1000 + grace)
  })

  test("cancels its children, which undo their own steps", function* () {
    const [Child, events] = [Workflow.make("Child"), []]
    const child = Child.implement(() =>
      Effect.andThen(
        Workflow.withCompensation(step("reserve"), () => step("release")),
        Effect.sleep("1 day")
      )
    )
    yield* startWorker([charged(step("refund"), Child.execute(undefined, { id: "child" })), child, stepHandler(events)])
    yield* timingOut
    expect({ child: (yield* Runs.describe("child")).status, events }).toEqual({
      child: "cancelled",
      events: ["charge", "reserve", "release", "refund"]
    })
  })

  test("lets a cancellation that came first go on undoing", function* () {
    const events = []
    yield* startWorker([charged(Effect.delay(step("refund"), 5000)), stepHandler(events)])
    yield* Effect.forkChild(Effect.delay(Runs.cancel("run"), 500))
    expect({ reason: yield* timingOut, events }).toEqual({
      reason: { _tag: "Cancelled" },
      events: ["charge", "refund"]
    })
  })

  test("undoes a run that has been resumed, and has continued as new since", function* () {
    const [Rounds, events, broken] = [Workflow.make("Rounds", { payload: Schema.Int }), [], { now: true }]
    const last = Effect.andThen(
      Workflow.withCompensation(step("charge"), () => step("refund")),
      Effect.sleep("1 day")
    )
    const rounds = Rounds.implement((round) =>
      round === 2 ? last : Effect.andThen(step("bad", 0, { retry: exactly(0, 0) }), Rounds.continueAsNew(round + 1))
    )
    yield* startWorker([rounds, breakable(events, broken)])
    yield* Effect.flip(Rounds.execute(0, { id: "run", timeout: 1000 }))
    broken.now = false
    yield* Effect.delay(Runs.resume("run"), "1 hour")
    expect({ reason: (yield* Effect.flip(Rounds.result("run"))).reason, last: events.slice(-2) }).toEqual({
      reason: { _tag: "TimedOut", timeout: 1000 },
      last: ["charge", "refund"]
    })
  })

  test("gives a resumed run a fresh timeout, with its grace", function* () {
    const [events, broken] = [[], { now: true }]
    const body = Effect.andThen(
      step("bad", 0, { retry: exactly(0, 0) }),
      Effect.ensuring(Effect.sleep("1 day"), Effect.orDie(step("tidy")))
    )
    yield* startWorker([Flow.implement(() => body), breakable(events, broken)])
    yield* Effect.flip(Flow.execute(undefined, { id: "run", timeout: 1000 }))
    broken.now = false
    yield* Effect.delay(Runs.resume("run"), "1 hour")
    expect({ reason: (yield* Effect.flip(Flow.result("run"))).reason, events }).toEqual({
      reason: { _tag: "TimedOut", timeout: 1000 },
      events: ["bad", "bad", "tidy"]
    })
  })
})
