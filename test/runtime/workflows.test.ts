import { expect } from "@effect/vitest"
import { Effect, Random, Schema } from "effect"
import { Activity, Runs, Signal, Workflow } from "effect-pulse"
import { Flow, step, stepHandler, withRestarts } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, now, recordLogs, startWorker, tags, unavailable } from "../support/world.ts"

onEveryStore((test) => {
  test("runs each call of one activity in a loop", function* () {
    const Double = Activity.make("Double", { payload: Schema.Int, success: Schema.Int })
    const seen = []
    yield* startWorker([
      Double.implement((n) => (seen.push(n), Effect.succeed(n * 2))),
      Flow.implement(() => Effect.forEach([1, 2, 3], (n) => Double.execute(n)))
    ])
    expect({ result: yield* Flow.execute(), seen }).toEqual({ result: [2, 4, 6], seen: [1, 2, 3] })
  })

  test("gives each branch its own results across restarts, and runs no recorded step again", function* () {
    const events = []
    const branch = (name, takes) => Effect.all([step(`${name}1`, takes), step(`${name}2`, takes)])
    const body = () => Effect.all([branch("A", 3100), branch("B", 4200), branch("C", 1300)], { concurrency: 3 })
    expect(yield* withRestarts(Flow, body, [stepHandler(events)])).toEqual([
      ["A1", "A2"],
      ["B1", "B2"],
      ["C1", "C2"]
    ])
    expect(events).toEqual(["A1", "B1", "C1", "C2", "A2", "B2"])
  })

  for (const [takes, winner, expected] of [
    [1200, "work", ["work", "after"]],
    [9000, "timer", ["work", "work interrupted", "after"]]
  ]) {
    test(`keeps the winner of a race, here the ${winner}, across restarts and leaves nothing of the loser`, function* (store) {
      const events = []
      const body = () =>
        Effect.tap(Effect.race(step("work", takes), Effect.as(Effect.sleep(2200), "timer")), step("after", 2000))
      const midway = yield* Effect.forkChild(Effect.delay(Runs.describe("run"), Math.min(takes, 2200) + 1000))
      expect({ result: yield* withRestarts(Flow, body, [stepHandler(events)]), events }).toEqual({
        result: winner,
        events: expected
      })
      const { activities, key, timers } = yield* midway.pollUnsafe()
      expect({ activities: activities.length, timers, tasks: yield* store.tasksOf(key) }).toEqual({
        activities: 1,
        timers: [],
        tasks: []
      })
    })
  }

  test("sees the same values, errors, time and chance on the first run and on replay", function* () {
    class Locked extends Schema.TaggedError<Locked>()("Locked", { until: Schema.Date }) {}
    const Values = Schema.Tuple([Schema.Date, Schema.BigInt, Schema.Uint8Array, Schema.Undefined, Schema.Null])
    const values = [new Date(5), 2n ** 70n, new Uint8Array([0, 255]), undefined, null]
    const Echo = Activity.make("Echo", { payload: Values, success: Values })
    const Fail = Activity.make("Fail", { error: Locked })
    const seen = []
    const body = Effect.fnUntraced(function* () {
      const until = yield* Effect.catchTag(Fail.execute(), "Locked", (error) => Effect.succeed(error.until))
      seen.push({
        echoed: yield* Echo.execute(values),
        until,
        now: yield* now,
        random: yield* Random.next,
        runId: yield* Workflow.runId
      })
      yield* Effect.sleep(700)
      yield* Effect.sleep(700)
      return null
    })
    yield* withRestarts(Flow, body, [
      Echo.implement(Effect.succeed),
      Fail.implement(() => new Locked({ until: new Date(9) }))
    ])
    expect(seen).toEqual(
      Array(3).fill({ echoed: values, until: new Date(9), now: 0, random: seen[0].random, runId: "run" })
    )
  })

  test("logs each line once, however often it is replayed", function* () {
    const logs = recordLogs()
    const body = () =>
      Effect.as(
        Effect.forEach(["a", "b", "c"], (line) => Effect.andThen(Effect.log(line), Effect.sleep(700))),
        null
      )
    yield* Effect.provide(withRestarts(Flow, body, []), logs.layer)
    expect(logs.lines).toEqual(["a", "b", "c"])
  })

  test(
    "wakes at once for a result that arrives while the run is being unloaded",
    function* () {
      const Timed = Workflow.make("Timed", { payload: Schema.Int, success: Schema.String })
      yield* startWorker([stepHandler(), Timed.implement((takes) => step("x", takes))], {
        cachedRuns: 1,
        lease: "1 hour"
      })
      const lateness = (takes) => Effect.map(Effect.timed(Timed.execute(takes)), () => takes)
      const started = yield* now
      yield* Effect.forEach(
        Array.from({ length: 40 }, (_, index) => index * 3),
        (takes) => Effect.delay(lateness(takes), takes),
        { concurrency: "unbounded" }
      )
      expect((yield* now) - started).toBeLessThan(1000)
    },
    { wrap: (store) => intercept(store, (call) => Effect.tap(Effect.delay(call, 7), Effect.sleep(11))) }
  )

  test("ends cancelled if the running activity fails after the request, and runs finalizers once", function* () {
    const events = []
    const Stubborn = Activity.make("Stubborn")
    const stubborn = Stubborn.implement(
      () => (events.push("tried"), Effect.uninterruptible(Effect.delay(Effect.fail(unavailable), 2000)))
    )
    yield* startWorker([
      stubborn,
      stepHandler(events),
      Flow.implement(() => Effect.ensuring(Stubborn.execute(), Effect.orDie(step("tidy"))))
    ])
    const run = yield* Flow.start()
    yield* Effect.delay(Effect.all([Runs.cancel(run.id, { note: "no need" }), Runs.cancel(run.id)]), 1000)
    expect((yield* Effect.flip(run.result)).reason).toEqual({ _tag: "Cancelled", note: "no need" })
    yield* Effect.sleep("1 minute")
    expect({
      events,
      status: (yield* Runs.describe(run.id)).status,
      cancelledAgain: yield* Runs.cancel(run.id)
    }).toEqual({ events: ["tried", "tidy"], status: "cancelled", cancelledAgain: false })
  })

  test("promptly interrupts a cancelled activity that never beats, and starts the refund after it has ended", function* () {
    const events = []
    const note = (what) => Effect.map(now, (at) => void events.push({ what, at }))
    const [Charge, Refund] = [Activity.make("Charge"), Activity.make("Refund")]
    const charge = Charge.implement(() =>
      Effect.onInterrupt(Effect.never, () => Effect.all([note("stopping"), Effect.delay(note("stopped"), 800)]))
    )
    yield* startWorker([charge], { taskList: "payments" })
    const body = () => Effect.onInterrupt(Charge.execute(undefined, { taskList: "payments" }), () => Refund.execute())
    yield* startWorker([Refund.implement(() => note("refund")), Flow.implement(body)])
    const run = yield* Flow.start()
    yield* Effect.delay(Runs.cancel(run.id), 1000)
    yield* Effect.flip(run.result)
    expect(events).toEqual([
      { what: "stopping", at: 1000 },
      { what: "stopped", at: 1800 },
      { what: "refund", at: 1800 }
    ])
  })

  for (const [how, end, reason, status, finalizer] of [
    [
      "and runs its finalizer when it times out",
      () => Effect.void,
      { _tag: "TimedOut", timeout: 5000 },
      "timedOut",
      ["tidy"]
    ],
    [
      "and runs no finalizer when it is terminated",
      (id) => Effect.delay(Runs.terminate(id), 1000),
      { _tag: "Terminated" },
      "terminated",
      []
    ]
  ]) {
    test(`stops its activities ${how}`, function* (store) {
      const events = []
      yield* startWorker([
        stepHandler(events),
        Flow.implement(() => Effect.ensuring(step("long", 50_000), Effect.orDie(step("tidy"))))
      ])
      const run = yield* Flow.start(undefined, { timeout: "5 seconds" })
      yield* end(run.id)
      yield* Effect.sleep("10 seconds")
      const described = yield* Runs.describe(run.id)
      expect({ status: described.status, reason: (yield* Effect.flip(run.result)).reason }).toEqual({ status, reason })
      expect({ events, tasks: yield* store.tasksOf(described.key) }).toEqual({
        events: ["long", "long interrupted", ...finalizer],
        tasks: []
      })
    })
  }

  test("times out with no worker at all", function* () {
    const error = yield* Effect.flip(Flow.execute(undefined, { timeout: "1 minute" }))
    expect({ reason: error.reason._tag, now: yield* now }).toEqual({ reason: "TimedOut", now: 60_000 })
  })

  test("passes Effect's TimeoutError on undeclared, and ends on a failure that the body escalates", function* () {
    const Hasty = Workflow.make("Hasty", { success: Schema.String })
    const slow = Effect.timeout(step("slow", 9000), 1000)
    yield* startWorker([stepHandler(), Hasty.implement(() => slow), Flow.implement(() => Effect.orDie(slow))])
    expect((yield* Effect.flip(Hasty.execute()))._tag).toBe("TimeoutError")
    expect((yield* Effect.flip(Flow.execute())).reason._tag).toBe("Failed")
  })

  test("fails once on a result that is one byte over the limit", function* () {
    const Big = Activity.make("Big", { payload: Schema.Int, success: Schema.String })
    const limit = 2 * 1024 * 1024
    const body = () => Effect.andThen(Big.execute(limit), Big.execute(limit + 1))
    yield* startWorker([Big.implement((size) => Effect.succeed("x".repeat(size - 2))), Flow.implement(body)])
    const error = yield* Effect.flip(Flow.execute())
    expect(error.attempts).toHaveLength(1)
    expect(error.message).toContain('Activity "Big" has a result of 2097153 bytes, above the limit of 2097152.')
  })

  test("ends a run at 50,000 events, and counts the signals that its history had no room for", function* () {
    yield* startWorker([
      Flow.implement(() =>
        Effect.forever(Effect.all(Array(1000).fill(Effect.sleep(1000)), { concurrency: "unbounded" }))
      )
    ])
    const run = yield* Flow.start()
    yield* Effect.replicateEffect(Signal.make("Note").send(run.id), 120)
    expect((yield* Effect.flip(run.result)).reason).toEqual({ _tag: "HistoryTooLong", limit: 50_000 })
    expect((yield* Runs.describe(run.id)).outcome.unread).toEqual([{ signal: "Note", count: 120 }])
  })

  test("ends an activity that no worker takes at scheduleToStart, and does not queue it again", function* () {
    yield* startWorker([
      Flow.implement(() => step("x", 0, { taskList: "nobody", timeouts: { scheduleToStart: 1000 } }))
    ])
    const error = yield* Effect.flip(Flow.execute(undefined, { id: "run" }))
    expect({ reason: error.reason, now: yield* now }).toEqual({
      reason: { _tag: "ScheduleToStartTimeout", timeout: 1000, taskList: "nobody" },
      now: 1000
    })
    expect(tags(yield* Runs.history("run"))).toEqual(["RunStarted", "ActivityScheduled", "ActivityFailed", "RunEnded"])
  })

  test("does not count a backoff as time in the queue", function* () {
    const Flaky = Activity.make("Flaky", { success: Schema.Int, timeouts: { scheduleToStart: 1000 } })
    yield* startWorker([
      Flaky.implement((_, { number }) => (number < 3 ? Effect.fail(unavailable) : Effect.succeed(number))),
      Flow.implement(() => Flaky.execute())
    ])
    expect(yield* Flow.execute()).toBe(3)
  })
})
