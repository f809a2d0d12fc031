import { expect, it } from "@effect/vitest"
import { DateTime, Effect, Logger, Schema, Tracer } from "effect"
import { Activity, Diagnosis, Runs, Schedules, Sftp, Signal, Workflow } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { describeSchedule } from "../../src/runtime/schedules/describe.ts"
import { onEveryStore } from "../support/stores.ts"
import { intercept, now, startProcess, startWorker } from "../support/world.ts"

const hour = 3_600_000
const Chore = Workflow.make("Chore", { payload: Schema.String })
const handlers = (options, takes = 0) => [
  Chore.implement(() => Effect.sleep(takes)),
  Schedules.make("job", {
    workflow: Chore,
    cron: "0 * * * *",
    payload: (tick) => DateTime.formatIsoOffset(tick),
    ...options
  })
]
const jobs = Effect.flatMap(Runs.list({ workflow: "Chore" }), (runs) =>
  Effect.forEach(runs.toReversed(), ({ id }) => Runs.describe(id))
)
/** Each run as the hour of its tick and the hour at which it started. */
const hours = Effect.map(jobs, (runs) =>
  runs.map(({ payload, startedAt }) => ({
    tick: Date.parse(payload) / hour,
    start: Math.floor((10 * startedAt) / hour) / 10
  }))
)
const brieflyServed = (own) => Effect.scoped(Effect.andThen(startWorker(own), Effect.sleep(1000)))
const listed = Effect.map(Schedules.list, ([schedule]) => schedule)
const skips = (unit = hour) =>
  Effect.map(listed, ({ skipped }) =>
    skipped.latest.map(({ count, from, reason, to }) => `${reason} ${from / unit}-${to / unit} (${count})`)
  )
const causes = Effect.map(Diagnosis.ofRun("schedule:job"), (found) => found.map(({ cause }) => cause))
const until = (time) => Effect.flatMap(now, (current) => Effect.sleep(time - current))

onEveryStore((test) => {
  test("starts one run per tick however many workers there are", function* () {
    for (let n = 0; n < 3; n++) yield* startWorker(handlers())
    yield* until(2.5 * hour)
    expect((yield* jobs).map(({ id }) => id)).toEqual(["job@1970-01-01T01:00:00Z", "job@1970-01-01T02:00:00Z"])
    expect(yield* Schedules.list).toMatchObject([
      { name: "job", workflow: "Chore", cron: "0 * * * *", nextTickAt: 3 * hour, lastRun: { status: "succeeded" } }
    ])
    yield* Effect.andThen(Schedules.remove("job"), until(5 * hour))
    expect({ schedules: yield* Schedules.list, jobs: (yield* jobs).length }).toEqual({ schedules: [], jobs: 2 })
  })

  for (const [repair, act, expected] of [
    ["a new worker", Effect.void, [1, 2, 3]],
    ["an order", Schedules.unpause("job"), [1, 2, 3]],
    ["its removal", Schedules.remove("job"), [3]]
  ])
    test(`lists a schedule whose own run has failed, through a purge, until ${repair}`, function* () {
      yield* brieflyServed(handlers())
      // This stands for the schedule's workflow, and fails with the real state.
      const Broken = Workflow.make("schedule:job", { payload: Schema.Unknown, error: Schema.String })
      yield* Effect.andThen(Schedules.unpause("job"), Runs.terminate("schedule:job"))
      const { payload } = yield* Runs.describe("schedule:job")
      yield* Broken.start(payload, { id: "schedule:job", ifExists: "restartIfEnded" })
      yield* brieflyServed([Broken.implement(() => Effect.fail("No room"))])
      expect(yield* Runs.dismissAll()).toMatchObject({
        ids: [],
        refused: [{ id: "schedule:job", message: expect.stringContaining("call Schedules.remove") }]
      })
      yield* Effect.andThen(until(2.5 * hour), Runs.purge({ olderThan: 0 }))
      expect({ list: yield* Schedules.list, causes: yield* causes }).toMatchObject({
        list: [{ name: "job", stopped: true }],
        causes: ["SCHEDULE_FAILING", "WORKFLOW_FAILED"]
      })
      yield* act
      expect((yield* Schedules.list).filter(({ stopped }) => stopped).length).toBe(repair === "a new worker" ? 1 : 0)
      yield* Effect.andThen(startWorker(handlers()), until(3.5 * hour))
      expect((yield* hours).map(({ tick }) => tick)).toEqual(expected)
    })

  test("takes the cron of the worker that started last", function* () {
    const old = yield* startWorker(handlers({ cron: "0 0 1 * *" }))
    yield* Effect.andThen(Effect.delay(old.stop, 1.5 * hour), startWorker(handlers()))
    yield* until(2.5 * hour)
    expect(yield* hours).toEqual([{ tick: 2, start: 2 }])
  })

  test("takes the orders that no worker has carried out along to another task list", function* () {
    const old = yield* startWorker(handlers())
    yield* Effect.delay(old.stop, 1000)
    yield* Schedules.pause("job")
    const triggered = yield* Schedules.trigger("job")
    yield* startWorker(handlers({ taskList: "new" }), { taskList: "new" })
    yield* until(2.5 * hour)
    const [{ paused }] = yield* Schedules.list
    expect({ paused, runs: (yield* jobs).map(({ id }) => id) }).toEqual({ paused: true, runs: [triggered] })
  })

  test("moves with its worker to another task list, and does not take a child for one of its runs", function* () {
    const Later = Workflow.make("Later")
    const job = Chore.implement(() =>
      Effect.flatMap(Workflow.runId, (id) =>
        Effect.asVoid(Later.start(undefined, { id: `${id}/later`, detached: true }))
      )
    )
    const own = [job, handlers({ taskList: "new" })[1]]
    const old = yield* startWorker(own)
    yield* Effect.all([
      Effect.delay(old.stop, 1000),
      until(1.5 * hour),
      startWorker(own, { taskList: "new" }),
      until(2.5 * hour)
    ])
    expect(yield* hours).toEqual([
      { tick: 1, start: 1.5 },
      { tick: 2, start: 2 }
    ])
  })

  const afterDowntime = {
    latest: [
      { tick: 3, start: 3.5 },
      { tick: 4, start: 4 }
    ],
    skip: [{ tick: 4, start: 4 }],
    all: [
      { tick: 1, start: 3.5 },
      { tick: 2, start: 3.5 },
      { tick: 3, start: 3.5 },
      { tick: 4, start: 4 }
    ]
  }
  for (const [missed, expected] of Object.entries(afterDowntime)) {
    test(`starts the right runs after downtime with missed: ${missed}`, function* () {
      yield* brieflyServed(handlers({ missed }, 5000))
      yield* Effect.andThen(until(3.5 * hour), startWorker(handlers({ missed }, 5000)))
      yield* until(4.5 * hour)
      const skipped = { latest: ["missed 1-2 (2)"], skip: ["missed 1-3 (3)"], all: [] }[missed]
      expect({ runs: yield* hours, skipped: yield* skips() }).toEqual({ runs: expected, skipped })
    })
  }

  test("takes the ticks and orders of an outage in the order of their times, and lists each at once", function* () {
    const seen = []
    const job = Chore.implement((text) =>
      Effect.map(Workflow.runId, (id) => void seen.push(`${text} ${id.slice(15, 20)}`))
    )
    const create = (payload, cron) => Schedules.create("job", { workflow: Chore, cron, payload, missed: "all" })
    yield* Effect.andThen(create("a", "0 * * * *"), brieflyServed([job]))
    yield* Effect.andThen(until(2.5 * hour), Schedules.pause("job"))
    const triggered = yield* Effect.andThen(until(3.5 * hour), Schedules.trigger("job"))
    expect(yield* listed).toMatchObject({
      paused: true,
      pending: { ticks: 2, triggered: [triggered] },
      skipped: { count: 1 }
    })
    yield* Effect.andThen(until(4.5 * hour), Schedules.unpause("job"))
    yield* Effect.andThen(until(5.25 * hour), create("b", "30 * * * *"))
    expect(yield* listed).toEqual(expect.not.objectContaining({ paused: true }))
    yield* Effect.andThen(until(6 * hour), Schedules.pause("job"))
    yield* Effect.all([until(8 * hour), startWorker([job]), until(9 * hour)])
    // A trigger waits for no run, so it passes the second tick, which waits for the first.
    expect({ seen, skipped: yield* skips() }).toEqual({
      seen: ["a 01:00", "a 03:30", "a 02:00", "a 05:00", "b 05:30"],
      skipped: ["paused 3-4 (2)", "paused 6.5-8.5 (3)"]
    })
  })

  const whenSlow = {
    skip: [
      { tick: 1, start: 1 },
      { tick: 3, start: 3 }
    ],
    allow: [
      { tick: 1, start: 1 },
      { tick: 2, start: 2 },
      { tick: 3, start: 3 }
    ],
    cancel: [
      { tick: 1, start: 1 },
      { tick: 2, start: 2 },
      { tick: 3, start: 3 }
    ],
    wait: [
      { tick: 1, start: 1 },
      { tick: 2, start: 2.1 },
      { tick: 3, start: 3.2 }
    ]
  }
  for (const [overlap, expected] of Object.entries(whenSlow)) {
    test(`starts the right runs of a slow job with overlap: ${overlap}`, function* () {
      yield* startWorker(handlers({ overlap }, 1.1 * hour))
      yield* until(3.5 * hour)
      expect({ hours: yield* hours, firstStatus: (yield* jobs)[0].status }).toEqual({
        hours: expected,
        firstStatus: overlap === "cancel" ? "cancelled" : "succeeded"
      })
    })
  }
})

// These concern no store.
onEveryStore(
  (test) => {
    const changes = [
      ["30 2 * * *", "2026-03-28T00:00Z", 60, ["03-28T02:30+01", "03-29T03:30+02", "03-30T02:30+02"]],
      ["30 2 * * *", "2026-10-24T00:00Z", 60, ["10-24T02:30+02", "10-25T02:30+02", "10-26T02:30+01"]],
      ["0 * * * *", "2026-03-28T23:30Z", 3, ["03-29T01:00+01", "03-29T03:00+02", "03-29T04:00+02"]],
      ["0 * * * *", "2026-10-24T23:30Z", 3, ["10-25T02:00+02", "10-25T02:00+01", "10-25T03:00+01"]]
    ]
    for (const [cron, from, length, expected] of changes) {
      test(`ticks "${cron}" rightly as Berlin's clocks change after ${from}`, function* () {
        yield* Effect.andThen(until(Date.parse(from)), startWorker(handlers({ cron, timeZone: "Europe/Berlin" })))
        yield* Effect.sleep(length * hour)
        expect((yield* jobs).map(({ payload }) => payload.slice(5, 16) + payload.slice(-6, -3))).toEqual(expected)
      })
    }

    for (const overlap of ["skip", "wait", "cancel", "allow"]) {
      test(`drops no tick that is under a minute late with overlap: ${overlap}`, function* () {
        const own = handlers({ cron: "*/10 * * * * *", missed: "skip", overlap }, 100)
        yield* Effect.all([brieflyServed(own), until(95_000), startWorker(own), until(105_000)])
        expect({
          runs: (yield* jobs).map(({ payload, status }) => `${Date.parse(payload) / 1000} ${status}`),
          skipped: yield* skips(1000)
        }).toEqual({
          runs: [40, 50, 60, 70, 80, 90, 100].map((second) => `${second} succeeded`),
          skipped: ["missed 10-30 (3)"]
        })
      })
    }

    test("counts a year of missed seconds, and takes one outage for no habit", function* () {
      const own = [
        Chore.implement(() => Effect.void),
        Schedules.make("job", { workflow: Chore, cron: "* * * * * *", payload: "a" })
      ]
      const year = 365 * 24 * hour
      yield* Effect.all([Effect.scoped(startWorker(own)), until(year), startWorker(own), until(year + 30_500)])
      const { keepsSkipping, pending, skipped } = yield* listed
      expect({ accounted: skipped.count + pending.ticks + (yield* jobs).length, keepsSkipping }).toEqual({
        accounted: year / 1000 + 30,
        keepsSkipping: undefined
      })
    })

    test("loses no tick to a stuck run if the payload is a function, and says that it is behind", function* () {
      const job = Chore.implement((tick) => (Date.parse(tick) === hour ? Effect.sleep("1 day") : Effect.void))
      yield* Effect.andThen(startWorker([job, handlers()[1]]), until(4.5 * hour))
      const stuck = "job@1970-01-01T01:00:00Z"
      expect(yield* listed).toMatchObject({ nextTickAt: 2 * hour, waitsFor: stuck, pending: { ticks: 3 } })
      expect(yield* causes).toEqual(["SCHEDULE_BEHIND"])
      yield* Effect.andThen(Runs.terminate(stuck), until(4.6 * hour))
      expect({ runs: (yield* hours).map(({ tick }) => tick), found: yield* causes }).toEqual({
        runs: [1, 2, 3, 4],
        found: []
      })
    })

    test("diagnoses a schedule that skips every other tick, until it no longer does", function* () {
      const job = Chore.implement(() => Effect.flatMap(now, (time) => Effect.sleep(time < 6 * hour ? 1.1 * hour : 0)))
      yield* startWorker([job, Schedules.make("job", { workflow: Chore, every: "1 hour", payload: "a" })])
      expect(yield* Effect.andThen(until(5.5 * hour), causes)).toEqual([])
      expect(yield* Effect.andThen(until(7.5 * hour), Diagnosis.ofTaskList("default"))).toMatchObject([
        { cause: "SCHEDULE_SKIPPING", evidence: expect.stringContaining("3 in all") }
      ])
      expect(yield* Effect.andThen(until(8.5 * hour), causes)).toEqual([])
      expect(yield* skips()).toEqual(["overlap 2-2 (1)", "overlap 4-4 (1)", "overlap 6-6 (1)"])
    })

    test(
      "takes no decision about overlap from a listing",
      function* () {
        yield* Effect.andThen(startWorker(handlers({ overlap: "skip" }, 1.1 * hour)), until(3.5 * hour))
        expect(yield* Effect.map(Runs.describe("job@1970-01-01T03:00:00Z"), ({ status }) => status)).toBe("running")
        expect(yield* Effect.map(describeSchedule("job"), ({ skipped }) => skipped.count)).toBe(1)
      },
      { wrap: (store) => ({ ...store, listRuns: () => Effect.die("A listing may lag.") }) }
    )

    test("looks at a watch's folder ahead of a backlog", function* () {
      const [Bulk, Partner] = [Activity.make("Bulk"), Sftp.make("partner")]
      const options = { path: "/in", every: "1 minute", ready: { stableFor: "30 seconds" }, priority: 1 }
      const watch = Partner.watch("orders", { ...options, workflow: Chore, payload: ({ name }) => name })
      const server = TestSftp.make({ "/in/a": "a" }).implement(Partner)
      yield* Bulk.startMany(Array.from({ length: 100 }, () => ({})))
      yield* startWorker([watch, server, Bulk.implement(() => Effect.sleep(7000))], { concurrency: 1 })
      yield* until(150_000)
      expect((yield* jobs).map(({ payload }) => payload)).toEqual(["a"])
    })

    test("counts a tick whose id another run has", function* () {
      yield* Workflow.make("Other").start(undefined, { id: "job@1970-01-01T01:00:00Z" })
      yield* Effect.andThen(startWorker(handlers()), until(2.5 * hour))
      expect({ runs: yield* hours, skipped: yield* skips() }).toEqual({
        runs: [{ tick: 2, start: 2 }],
        skipped: ["idTaken 1-1 (1)"]
      })
    })

    test("does not take a tick for skipped if its run was started by an attempt that then failed", function* () {
      const start = (...given) => Effect.andThen(Chore.start(...given), Effect.die("lost"))
      const lossy = handlers({ workflow: { name: "Chore", start }, missed: "skip" })
      yield* Effect.andThen(Effect.provide(startWorker(lossy), Logger.layer([])), until(2.5 * hour))
      expect({ runs: (yield* jobs).length, skipped: yield* skips() }).toEqual({ runs: 2, skipped: [] })
    })

    test("starts no run twice if the attempt that started it is lost and the run is purged", function* (store) {
      const started = []
      const start = Effect.fnUntraced(function* (payload, options) {
        yield* Effect.andThen(Chore.start(payload, options), Chore.result(options.id))
        started.push(options.id)
        return yield* Effect.andThen(Runs.purge({ olderThan: 0 }), Effect.die("lost"))
      })
      const lossy = handlers({ workflow: { name: "Chore", start }, missed: "skip" })
      yield* Effect.andThen(Effect.provide(startWorker(lossy), Logger.layer([])), until(1.5 * hour))
      const triggered = yield* Schedules.trigger("job")
      const backfilled = yield* Effect.delay(Schedules.backfill("job", { from: 0, to: 0 }), "10 minutes")
      yield* until(1.9 * hour)
      expect({ started, skipped: yield* skips() }).toEqual({
        started: ["job@1970-01-01T01:00:00Z", triggered, ...backfilled],
        skipped: []
      })
      const status = store.receiptStatus({ sender: "schedule:job", number: "" })
      const before = yield* status
      yield* Effect.andThen(Schedules.remove("job"), Runs.purge({ olderThan: 0 }))
      expect({ before, after: yield* status }).toEqual({ before: "late", after: "new" })
    })

    test("starts no tick after a pause that its worker has not heard of", function* (store) {
      // The answer to each claim takes two seconds, so the first one has neither the pause nor the tick.
      const slow = intercept(store, (call, method) =>
        method === "claim" ? Effect.tap(call, Effect.sleep(2000)) : call
      )
      yield* Effect.delay(Schedules.create("job", { workflow: Chore, cron: "* * * * *", payload: "a" }), 59_000)
      yield* Effect.andThen(startProcess(slow, [Chore.implement(() => Effect.void)]), until(59_900))
      yield* Effect.andThen(Schedules.pause("job"), until(90_000))
      expect({ runs: (yield* jobs).length, skipped: yield* skips(60_000) }).toEqual({
        runs: 0,
        skipped: ["paused 1-1 (1)"]
      })
    })

    test("starts a job at an interval between from and until, each in a trace of its own", function* () {
      const [Mail, times, traces] = [Activity.make("Mail"), [], new Set()]
      const mail = Mail.implement(
        Effect.fnUntraced(function* () {
          times.push(Math.floor((yield* now) / 60_000))
          traces.add((yield* Effect.currentSpan).traceId)
        })
      )
      const bounds = { from: "1970-01-01T19:00", until: "1970-01-01", timeZone: "Asia/Tokyo" }
      const own = [
        mail,
        Schedules.make("job", { workflow: Mail, every: "90 minutes", overlap: "allow", missed: "all", ...bounds })
      ]
      const tracer = Tracer.make({ span: (options) => new Tracer.NativeSpan(options) })
      const serve = Effect.all([brieflyServed(own), until(12 * hour), startWorker(own), until(30 * hour)])
      yield* Effect.withTracer(serve, tracer)
      expect({ times, traces: traces.size }).toEqual({ times: [720, 720, 780, 870], traces: 4 })
      expect(yield* listed).toMatchObject({ every: 1.5 * hour, from: 10 * hour, until: 15 * hour - 1, finished: true })
      expect(yield* Schedules.backfill("job", { from: 0, to: 30 * hour })).toEqual([])
    })

    test("sees the run of a schedule that has been removed and made again", function* () {
      const create = Schedules.create("job", { workflow: Chore, cron: "@hourly", payload: "a" })
      yield* Effect.all([startWorker([Chore.implement(() => Effect.sleep("1 day"))]), create, until(1.5 * hour)])
      yield* Effect.all([Schedules.remove("job"), create, until(2.5 * hour)])
      expect(yield* skips()).toEqual(["overlap 2-2 (1)"])
    })

    test("lets no span of skipped ticks cover a tick of another version", function* () {
      const create = (cron) => Schedules.create("job", { workflow: Chore, cron, payload: "a" })
      yield* Effect.all([create("@hourly"), Schedules.pause("job"), until(1.25 * hour), Schedules.unpause("job")])
      yield* Effect.all([create("30 * * * *"), until(1.75 * hour), create("@hourly"), Schedules.pause("job")])
      expect(yield* Effect.andThen(until(2.5 * hour), skips())).toEqual(["paused 1-1 (1)", "paused 2-2 (1)"])
    })

    test("refuses a change that its waiting ticks leave no room for, and a value that does not fit", function* () {
      const create = (letter) =>
        Schedules.create("job", { workflow: Chore, cron: "@hourly", payload: letter.repeat(800_000) })
      const tooMuch = yield* Effect.andThen(Effect.all([create("a"), until(1.5 * hour)]), Effect.flip(create("b")))
      const unfit = Schedules.make("other", { workflow: Chore, cron: "@hourly", payload: 5 })
      expect({
        tooMuch: tooMuch.message,
        unfit: (yield* Effect.catchDefect(startWorker([unfit]), Effect.succeed)).message
      }).toEqual({
        tooMuch: expect.stringContaining("Let those start first"),
        unfit: expect.stringContaining("does not fit its Schema")
      })
    })

    test("goes on from the state and the signals that format 2 has stored", function* () {
      const plan = { workflow: "Chore", cron: "@hourly", timeZone: "UTC", overlap: "wait", missed: "skip" }
      const state = { plan, start: { workflow: "Chore", payload: "old" }, tick: 2 * hour, retryAt: 2.1 * hour }
      yield* Effect.all([until(hour), Chore.start("slow", { id: "job@1970-01-01T01:00:00Z" }), until(2.2 * hour)])
      yield* Workflow.make("pulse/schedule", { payload: Schema.Json }).startOrSignal(
        { ...state, triggered: [2 * hour + 1] },
        {
          id: "schedule:job",
          signal: Signal.make("Planned", Schema.Json),
          value: { plan, start: { workflow: "Chore", payload: "new" }, tick: 3 * hour }
        }
      )
      yield* Effect.andThen(
        startWorker([Chore.implement((text) => Effect.sleep(text === "slow" ? hour / 4 : 0))]),
        until(3.5 * hour)
      )
      expect(
        (yield* jobs).map(({ payload, startedAt }) => `${payload} ${Math.floor((10 * startedAt) / hour)}`)
      ).toEqual(["slow 10", "old 22", "old 24", "new 30"])
    })

    test("keeps a pause that format 2 has stored ahead of a later version", function* () {
      const plan = { workflow: "Chore", cron: "@hourly", timeZone: "UTC", overlap: "allow", missed: "all" }
      const state = { plan, start: { workflow: "Chore", payload: "a" }, tick: hour }
      const Own = Workflow.make("pulse/schedule", { payload: Schema.Json })
      const send = (name, value) =>
        Own.startOrSignal(state, { id: "schedule:job", signal: Signal.make(name, Schema.Json), value })
      yield* Effect.all([
        send("Ordered", { _tag: "Pause" }),
        until(2.5 * hour),
        send("Planned", { ...state, tick: 3 * hour })
      ])
      yield* Effect.andThen(startWorker([Chore.implement(() => Effect.void)]), until(3.5 * hour))
      expect({ runs: yield* jobs, skipped: yield* skips() }).toEqual({ runs: [], skipped: ["paused 1-3 (3)"] })
    })

    test("takes no run of a user's for a schedule's or a watch's, whatever its id and its workflow's name", function* () {
      const [Own, Partner] = [Workflow.make("schedule:job"), Sftp.make("partner")]
      yield* Own.start(undefined, { id: "schedule:job" })
      yield* Own.start(undefined, { id: "watch:orders", taskList: "elsewhere" })
      const watch = Partner.watch("orders", {
        path: "/in",
        ready: { stableFor: "1 minute" },
        workflow: Chore,
        payload: ({ name }) => name
      })
      const refused = yield* Effect.catchDefect(
        startWorker([watch, TestSftp.make({}).implement(Partner)]),
        Effect.succeed
      )
      expect({
        watch: refused.message,
        removal: (yield* Effect.flip(Schedules.remove("job"))).reason._tag,
        listed: yield* Schedules.list,
        runs: (yield* Runs.list({ status: "running" })).length
      }).toEqual({
        watch: expect.stringContaining("another name for the watch"),
        removal: "NotFound",
        listed: [],
        runs: 2
      })
    })
  },
  ["memory"]
)

it.effect("replays a tick that format 2 had under way", () => {
  const plan = { workflow: "Chore", cron: "@hourly", timeZone: "UTC", overlap: "skip", missed: "latest" }
  const [payload, name] = [{ plan, tick: hour, triggered: [5] }, "schedule:job"]
  const events = [
    { _tag: "RunStarted", at: 10, workflow: name, payload },
    { _tag: "TimerStarted", at: 10, step: 1, fireAt: 11 },
    { _tag: "TimerFired", at: 11, step: 1 },
    { _tag: "ActivityScheduled", at: 11, step: 2, activity: `${name}.tick`, payload, taskList: "default", timeouts: {} }
  ]
  const history = { format: 1, id: name, key: "key", workflow: name, taskList: "default", events }
  return Effect.map(Effect.exit(TestEngine.replay(handlers(), history)), ({ _tag }) => expect(_tag).toBe("Success"))
})

it("names a bad cron expression or time zone", () => {
  expect(() => handlers({ cron: "every day" })).toThrow('cron is "every day"')
  expect(() => handlers({ timeZone: "Berlin" })).toThrow("Invalid time zone")
})
