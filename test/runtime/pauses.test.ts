import { expect } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Activity, Diagnosis, Runs, Schedules, TaskList, Workflow } from "effect-pulse"
import { Flow, Step, step, stepHandler } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, now, shared, startProcess, startWorker, tags } from "../support/world.ts"

const job = (name, options, takes = 0) => Step.start({ name, takes }, options)
const [pause, unpause] = [TaskList.pause, TaskList.unpause].map((verb) => verb("default", { activity: "Step" }))
const Other = Activity.make("Other")

/** The reason for which a job fails, and after how many milliseconds from now. */
const failureOf = Effect.fnUntraced(function* (run) {
  const [from, { reason }] = [yield* now, yield* Effect.flip(run.result)]
  return { reason: reason._tag, after: (yield* now) - from }
})

onEveryStore((test) => {
  test("holds back jobs and steps of every kind, lets all else go on, and then starts them in order", function* () {
    const started = []
    const body = () => Workflow.onOneWorker(Effect.andThen(step("first", 1000), step("pinned")))
    yield* startWorker([stepHandler(started), Flow.implement(body), Other.implement(() => Effect.void)])
    const [flow, running] = [yield* Flow.start(), yield* Effect.delay(job("running", {}, 5000), 100)]
    expect({ first: yield* Effect.delay(pause, 100), again: yield* pause }).toEqual({ first: true, again: false })
    const kinds = { plain: {}, once: { atMostOnce: true }, limited: { limit: { concurrency: 1 } } }
    const waiting = yield* Effect.forEach(Object.entries(kinds), ([name, options]) =>
      Effect.delay(job(name, options), 1000)
    )
    yield* (yield* Other.start()).result
    expect(yield* running.result).toBe("running")
    yield* Effect.sleep("1 day")
    expect(started).toEqual(["first", "running"])
    expect(yield* TaskList.describe("default")).toMatchObject({ backlog: 4, pauses: [{ activity: "Step" }] })

    expect({ first: yield* unpause, again: yield* unpause }).toEqual({ first: true, again: false })
    yield* Effect.forEach([flow, ...waiting], (run) => run.result)
    expect(started.slice(2).sort()).toEqual(["limited", "once", "pinned", "plain"])
    expect(tags(yield* Runs.history(waiting[1].id))).not.toContain("AttemptHandedOver")
  })

  /** A claim that has taken the work of a slot is answered after a second. */
  const withLateClaims = (store) =>
    intercept(store, (call, method) =>
      method !== "claim"
        ? call
        : Effect.tap(call, ({ runs, tasks }) =>
            tasks.length > 0 || runs.some(({ hasSlot }) => hasSlot) ? Effect.sleep(1000) : Effect.void
          )
    )
  for (const [kind, options] of Object.entries({ job: {}, task: { limit: { concurrency: 2 } } }))
    test(
      `starts no ${kind} that was cancelled during a pause, though its claim is answered after that pause`,
      function* () {
        const started = []
        const [cancelled, kept] = [yield* job("cancelled", options), yield* job("kept", options)]
        yield* startWorker([stepHandler(started)], { pollers: 1 })
        yield* Effect.delay(Effect.all([pause, Runs.cancel(cancelled.id), unpause]), 100)
        expect(yield* kept.result).toBe("kept")
        expect((yield* Effect.flip(cancelled.result)).reason._tag).toBe("Cancelled")
        expect(started).toEqual(["kept"])
      },
      { wrap: withLateClaims }
    )

  test("keeps a pause for workers that start later, and that of a list apart from that of an activity", function* () {
    const started = []
    yield* Effect.andThen(TaskList.pause("default"), pause)
    expect(yield* TaskList.list).toMatchObject([{ name: "default", pauses: { length: 2 } }])
    yield* startWorker([stepHandler(started), Other.implement(() => Effect.sync(() => void started.push("other")))])
    yield* Effect.all([job("step", { fairness: "tenant" }), Other.start(undefined, { fairness: "tenant" })])
    yield* Effect.sleep("1 minute")
    expect(started).toEqual([])
    yield* Effect.andThen(TaskList.unpause("default"), Effect.sleep("1 minute"))
    expect(started).toEqual(["other"])
    yield* Effect.andThen(unpause, Effect.sleep(1))
    expect(started).toEqual(["other", "step"])
  })

  test("lets schedules of both kinds start their runs while their list is paused", function* () {
    const options = { every: "1 minute", workflow: Flow, overlap: "allow" }
    yield* startWorker([stepHandler(), Flow.implement(() => step("tick")), Schedules.make("in code", options)])
    yield* TaskList.pause("default")
    yield* Schedules.create("minutely", options)
    yield* Effect.sleep(190_000)
    expect(yield* Runs.list({ workflow: "Flow", status: "running" })).toHaveLength(6)
  })

  test("counts no paused time against scheduleToStart", function* () {
    yield* startWorker([stepHandler()], { concurrency: 1 })
    const timeouts = { scheduleToStart: "10 seconds", startToClose: "1 day" }
    for (const length of ["3 seconds", "1 hour"]) {
      yield* pause
      const [first, second] = [yield* job("a", { timeouts }, 60_000), yield* Effect.delay(job("b", { timeouts }), 1)]
      yield* Effect.delay(unpause, length)
      expect(yield* failureOf(second)).toEqual({ reason: "ScheduleToStartTimeout", after: 10_000 })
      expect(yield* first.result).toBe("a")
    }
  })

  test("still ends a paused call at its scheduleToClose, or when it is cancelled", function* () {
    yield* startWorker([stepHandler()])
    yield* pause
    const timeouts = { scheduleToStart: "10 seconds", scheduleToClose: "1 hour" }
    const [late, cancelled] = [yield* job("late", { timeouts }), yield* job("cancelled")]
    yield* Runs.cancel(cancelled.id)
    expect(yield* failureOf(cancelled)).toEqual({ reason: "Cancelled", after: 0 })
    expect(yield* failureOf(late)).toEqual({ reason: "ScheduleToCloseTimeout", after: 3_600_000 })
  })

  test("holds back an inner call, and counts that against no timeout of the attempt around it", function* () {
    const started = []
    const outer = Other.implement(() =>
      Effect.andThen(Effect.delay(step("mail"), 4000), Effect.forever(Effect.delay(step("on"), 4000)))
    )
    yield* startWorker([stepHandler(started), outer])
    yield* Effect.all([startWorker([], { taskList: "rescuing" }), pause])
    const timeouts = { startToClose: 10_000, heartbeat: "1 minute" }
    const run = yield* Other.start(undefined, { timeouts, retry: { maxAttempts: 0 } })
    yield* Effect.sleep("5 minutes")
    expect({ started, calls: (yield* Runs.describe(run.id)).activities }).toMatchObject({
      started: [],
      calls: [{ state: "running", attempt: 1, pausedCall: "Step" }]
    })
    expect(yield* Diagnosis.ofRun(run.id)).toMatchObject([{ cause: "PAUSED" }])
    yield* unpause
    expect(yield* failureOf(run)).toEqual({ reason: "StartToCloseTimeout", after: 6000 })
    expect(started).toEqual(["mail", "on"])
  })

  test("holds back inner calls that wait for their rate, which then keep it, and ends one at its scheduleToClose", function* () {
    const [startedAt, limit] = [[], { ratePerSecond: 1 }]
    const calls = [{}, {}, {}, { scheduleToClose: 5000 }].map((timeouts) => step("mail", 0, { limit, timeouts }))
    const late = Effect.catch(calls.pop(), ({ reason }) =>
      Effect.map(now, (at) => startedAt.push({ gaveUp: reason._tag, at }))
    )
    yield* startWorker([
      Step.implement(({ name }) => Effect.map(now, (at) => (startedAt.push(at), name))),
      Other.implement(() => Effect.all([...calls, late], { concurrency: 4, discard: true }))
    ])
    const run = yield* Other.start()
    yield* Effect.all([Effect.delay(pause, 500), Effect.delay(unpause, 9500), run.result])
    expect(startedAt).toEqual([0, { gaveUp: "ScheduleToCloseTimeout", at: 5000 }, 10_000, 11_000])
  })

  test("lets an attempt that runs make its inner calls while the whole list is paused", function* () {
    const started = []
    yield* startWorker([stepHandler(started), Other.implement(() => Effect.asVoid(Effect.delay(step("inner"), 1000)))])
    const run = yield* Other.start()
    yield* Effect.andThen(Effect.delay(TaskList.pause("default"), 100), run.result)
    expect(started).toEqual(["inner"])
  })

  test(
    "returns once a worker elsewhere obeys, or has lost its lease",
    function* (store) {
      const started = []
      const [near, far] = yield* Effect.replicateEffect(startProcess(store, [stepHandler(started)], { lease: 3000 }), 2)
      far.cut = true
      const from = yield* now
      const pausing = yield* Effect.forkChild(Effect.andThen(pause, now))
      expect((yield* Fiber.join(pausing)) - from).toBe(3000)
      far.cut = false
      yield* Effect.andThen(near.stop, job("held"))
      yield* Effect.sleep(5000)
      expect(started).toEqual([])
      yield* Effect.andThen(unpause, Effect.sleep(1))
      expect(started).toEqual(["held"])
    },
    { wrap: shared }
  )
})
