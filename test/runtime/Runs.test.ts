import { expect } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Activity, Runs, Schedules, Workflow } from "effect-pulse"
import { onEveryStore } from "../support/stores.ts"
import { exactly, startWorker, tags, unavailable } from "../support/world.ts"

class Refused extends Schema.TaggedError<Refused>()("Refused", {}) {}
const Key = Activity.make("Key", { success: Schema.String })
const Pay = Workflow.make("Pay", { payload: { amount: Schema.Int }, success: Schema.String, error: Refused })
const Other = Workflow.make("Other")
const handlers = [
  Key.implement((_, attempt) => Effect.succeed(attempt.idempotencyKey)),
  Pay.implement(({ amount }) => Effect.tap(Key.execute(), amount < 0 ? new Refused() : Effect.void))
]
const reasonOf = (effect) => Effect.map(Effect.flip(effect), (error) => error.reason._tag)
const ids = (options) => Effect.map(Runs.list(options), (runs) => runs.map((run) => run.id))

onEveryStore((test) => {
  test("attaches to a run with the same id, and refuses another payload or workflow", function* () {
    yield* startWorker(handlers)
    const pay = Pay.execute({ amount: 1 }, { id: "a" })
    const results = [...(yield* Effect.all([pay, pay], { concurrency: 2 })), yield* pay, yield* Pay.result("a")]
    expect(new Set(results).size).toBe(1)
    const clashes = [
      Pay.start({ amount: 2 }, { id: "a" }),
      Other.start(undefined, { id: "a" }),
      Pay.start({ amount: 1 }, { id: "a", ifExists: "fail" })
    ]
    expect(yield* Effect.forEach(clashes, reasonOf)).toEqual(Array(3).fill("AlreadyExists"))
    expect(yield* reasonOf(Other.result("a"))).toBe("Invalid")
  })

  test("restarts only a failed run, with new idempotency keys, and keeps the old one", function* () {
    yield* startWorker(handlers)
    const options = { id: "a", ifExists: "restartIfFailed" }
    expect(yield* Effect.flip(Pay.execute({ amount: -1 }, options))).toBeInstanceOf(Refused)
    const key = yield* Pay.execute({ amount: 1 }, options)
    expect(yield* Pay.execute({ amount: 1 }, options)).toBe(key)
    const [current, old] = yield* Runs.list()
    expect({ currentId: current.id, oldId: old.id, oldStatus: old.status }).toEqual({
      currentId: "a",
      oldId: `a~${old.key}`,
      oldStatus: "failed"
    })
    expect((yield* Runs.history(old.id))[2].value).not.toBe(key)
  })

  test("refuses a bad id or payload, and stores nothing", function* () {
    const starts = ["", "x".repeat(1001), "a\0b"].map((id) => Pay.start({ amount: 1 }, { id }))
    expect(yield* Effect.forEach([...starts, Pay.start({ amount: "1" })], reasonOf)).toEqual(Array(4).fill("Invalid"))
    expect(yield* Runs.list()).toEqual([])
  })

  test("says that a run does not exist", function* () {
    const calls = [Runs.describe, Runs.history, Runs.cancel, Runs.terminate, Pay.result].flatMap((call) => [
      call("a"),
      call("a\0")
    ])
    expect(yield* Effect.forEach(calls, reasonOf)).toEqual(Array(10).fill("NotFound"))
  })

  test("lists runs newest first, by filter and in pages", function* () {
    yield* startWorker(handlers)
    const odd = "50%_'é\\"
    for (const [id, amount] of [
      ["a1", 1],
      ["a2", -1],
      ["A3", 1],
      [odd, 1]
    ])
      yield* Effect.delay(Effect.ignore(Pay.execute({ amount }, { id })), 1000)
    yield* Other.start(undefined, { id: "500" })
    expect(yield* ids()).toEqual(["500", odd, "A3", "a2", "a1"])
    expect(yield* ids({ status: ["failed", "running"] })).toEqual(["500", "a2"])
    expect(yield* ids({ workflow: "Other", status: "running" })).toEqual(["500"])
    expect({ plain: yield* ids({ idPrefix: "a" }), withWildcard: yield* ids({ idPrefix: "50%" }) }).toEqual({
      plain: ["a2", "a1"],
      withWildcard: [odd]
    })
    expect(yield* ids({ since: 2000, until: new Date(4000) })).toEqual(["A3", "a2"])
    const page = yield* Runs.list({ limit: 2 })
    expect(yield* ids({ limit: 2, after: page.at(-1).key })).toEqual(["A3", "a2"])
  })

  test("cancels the jobs that wait with no worker, and one that runs only once it has stopped", function* () {
    const Mail = Activity.make("Mail", { payload: Schema.String, retry: exactly(60_000) })
    const mail = Mail.implement((to) =>
      to === "backoff" ? Effect.fail(unavailable) : Effect.onInterrupt(Effect.never, () => Effect.sleep(100))
    )
    const start = (id, options) => Mail.start(id, { id, ...options })
    yield* startWorker([mail])
    yield* Effect.all([start("backoff"), start("delayed", { delay: "1 hour" }), start("long"), Effect.sleep(1000)])
    yield* Effect.all([start("brief"), start("unserved", { taskList: "far" }), Other.start(undefined, { id: "other" })])
    const { ids: cancelled } = yield* Runs.cancelAll({ workflow: "Mail" }, { note: "Wrong price." })
    expect(cancelled.toSorted()).toEqual(["backoff", "brief", "delayed", "long", "unserved"])
    expect(yield* ids({ status: "running" })).toEqual(["other", "brief", "long"])
    expect((yield* Effect.flip(Mail.result("unserved"))).reason).toEqual({ _tag: "Cancelled", note: "Wrong price." })
    expect(yield* Effect.delay(ids({ status: "running" }), 1000)).toEqual(["other"])
    expect(yield* Runs.count({ status: "cancelled" })).toBe(5)
  })

  test("ends every run only on purpose, and never a schedule's", function* () {
    yield* startWorker([Schedules.make("daily", { workflow: Other, every: "1 day", from: 86_400_000 })])
    yield* Other.start(undefined, { id: "a" })
    const loose = [undefined, {}, { workflow: undefined }, { labels: {} }, { status: "running" }, { idPrefix: "" }]
    const wrong = [{ workflow: null }, { workflw: "Pay" }, { workflow: "Other", status: "failed" }, "Other", null]
    const widened = [{ labels: { tenant: undefined } }, { idPrefix: undefined }].map((more) => ({
      workflow: "Other",
      ...more
    }))
    for (const changeAll of [Runs.resumeAll, Runs.retryNowAll, Runs.dismissAll])
      expect(yield* Effect.catchDefect(changeAll({ idPrefix: "" }), Effect.succeed)).toBeInstanceOf(RangeError)
    for (const filter of [...loose, ...wrong, ...widened])
      for (const endAll of [Runs.cancelAll, Runs.terminateAll])
        expect(yield* Effect.catchDefect(endAll(filter), Effect.succeed)).toBeInstanceOf(RangeError)
    expect(yield* Runs.terminateAll({ until: 1000 })).toEqual({ ids: ["a"], refused: [] })
    expect(yield* ids({ status: "running" })).toEqual(["schedule:daily"])
  })

  test("describes what a run waits for, and follows it to its end", function* () {
    const Slow = Activity.make("Slow", { retry: exactly(5000) })
    const slow = Slow.implement((_, { heartbeat, number }) =>
      number === 1 ? Effect.fail(unavailable) : Effect.andThen(heartbeat("half"), Effect.sleep(2000))
    )
    yield* startWorker(
      [
        slow,
        Other.implement(() => Effect.asVoid(Effect.all([Slow.execute(), Effect.sleep(9000)], { concurrency: 2 })))
      ],
      { identity: "w" }
    )
    const { id } = yield* Other.start()
    expect(yield* Effect.delay(Runs.describe(id), 1000)).toMatchObject({
      status: "running",
      activities: [
        { activity: "Slow", state: "backoff", attempt: 2, dueAt: 5000, attempts: [{ cause: { code: "HTTP_503" } }] }
      ],
      timers: [{ step: 2, fireAt: 9000 }]
    })
    expect((yield* Effect.delay(Runs.describe(id), 5000)).activities).toMatchObject([
      { state: "running", worker: "w", checkpoint: "half", lastHeartbeatAt: 5000 }
    ])
    const followed = yield* Stream.runCollect(Runs.follow(id))
    expect(followed).toEqual(yield* Runs.history(id))
    expect(tags(followed).slice(3)).toEqual(["AttemptFailed", "ActivitySucceeded", "TimerFired", "RunEnded"])
  })
})
