// Each cause is provoked through the public API, beside its nearest neighbour.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { Activity, Diagnosis, Engine, RetryPolicy, Runs, TaskList, Worker, Workflow } from "effect-pulse"
import { pages } from "../support/docs.ts"
import { Flow } from "../support/flows.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, recordLogs, shared, startProcess, startWorker, unavailable, withEngine } from "../support/world.ts"

const Work = Activity.make("Work", { checkpoint: Schema.Int })
const none = RetryPolicy.none
const calling = (options, times = 1) =>
  Flow.implement(() =>
    Effect.as(Effect.replicateEffect(Work.execute(undefined, options), times, { concurrency: times }), null)
  )
const finish = (options) =>
  Effect.andThen(Effect.exit(Flow.execute(undefined, { id: "run", ...options })), Diagnosis.ofRun("run"))
const causes = (findings) => findings.map(({ cause }) => cause)
const finding = (cause, evidence, fix) => ({
  cause,
  evidence: expect.stringContaining(evidence),
  fix: expect.stringContaining(fix)
})

const hangs = () => Effect.never
const beatsOnce = (_, { heartbeat }) => Effect.andThen(heartbeat(7), Effect.never)
const keepsBeating = (_, { heartbeat }) => Effect.forever(Effect.delay(heartbeat(1), 500))
const failsWith =
  (error, times = Infinity) =>
  (_, { number }) =>
    number <= times ? Effect.fail(error) : Effect.void

/** What the call's options and the activity's code are, what must come first, and what must not be found. */
const cases = [
  [
    { timeouts: { heartbeat: 2000 }, autoHeartbeat: true, retry: none },
    hangs,
    finding("NO_HEARTBEAT_NO_RETRY", "autoHeartbeat", "raise timeouts.startToClose"),
    "HEARTBEAT_NEVER_SENT"
  ],
  [
    { timeouts: { startToClose: 5000 }, retry: none },
    hangs,
    finding("NO_HEARTBEAT_NO_RETRY", "startToClose (5s)", "timeouts.heartbeat"),
    "RETRY_WITHOUT_HEARTBEAT"
  ],
  [
    { timeouts: { startToClose: 5000 } },
    hangs,
    finding("RETRY_WITHOUT_HEARTBEAT", "had to wait", "timeouts.heartbeat"),
    "NO_HEARTBEAT_NO_RETRY"
  ],
  [
    { timeouts: { heartbeat: 2000 }, retry: none },
    beatsOnce,
    finding("HEARTBEAT_WITHOUT_RETRY", "silent for 2s", "maxAttempts"),
    "HEARTBEAT_NEVER_SENT"
  ],
  [
    { timeouts: { heartbeat: 2000 } },
    hangs,
    finding("HEARTBEAT_NEVER_SENT", "no attempt has sent", "autoHeartbeat"),
    "HEARTBEAT_STALLED"
  ],
  [
    { timeouts: { heartbeat: 2000 } },
    beatsOnce,
    finding("HEARTBEAT_STALLED", "checkpoint was 7", "timeouts.heartbeat"),
    "HEARTBEAT_WITHOUT_RETRY"
  ],
  [
    { timeouts: { startToClose: 5000 } },
    keepsBeating,
    finding("TIMEOUT_TOO_SHORT", "making progress", "about 10s"),
    "RETRY_WITHOUT_HEARTBEAT"
  ],
  [
    { timeouts: { startToClose: 5000 } },
    () => Effect.sleep(4500),
    finding("TIMEOUT_TOO_SHORT", "after 4.5s", "about 9s"),
    "BACKOFF_DOMINATES"
  ],
  [
    {},
    failsWith({ status: 401 }),
    finding("NOT_RETRIED", "rule 6", '"HTTP_401" to retryableErrorCodes'),
    "RETRIED_IN_VAIN"
  ],
  [{}, failsWith({ status: 404 }), finding("NOT_RETRIED", "rule 1", "reclassify"), "RETRIED_IN_VAIN"],
  [
    {},
    failsWith(unavailable),
    finding("RETRIED_IN_VAIN", "All 4 attempts", "nonRetryableErrorCodes"),
    "HIGH_RETRY_RATE"
  ],
  [
    { retry: exactly(100) },
    failsWith(unavailable, 2),
    finding("RETRIES_TOO_FAST", "100ms", "maxDelay"),
    "BACKOFF_DOMINATES"
  ],
  [
    { retry: exactly(5000) },
    failsWith(unavailable, 2),
    finding("BACKOFF_DOMINATES", "10s of its 10s", "maxAttempts"),
    "RETRIES_TOO_FAST"
  ],
  [
    { timeouts: { heartbeat: 9000, startToClose: 5000 } },
    hangs,
    finding("INEFFECTIVE_SETTING", "(9s) can never fire", "timeouts.heartbeat"),
    "HEARTBEAT_NEVER_SENT"
  ],
  [
    { timeouts: { scheduleToClose: 2000 } },
    failsWith(unavailable),
    finding("INEFFECTIVE_SETTING", "no retry fits", "scheduleToClose"),
    "RETRIED_IN_VAIN"
  ]
]

onEveryStore((test) => {
  for (const [options, code, first, neighbour] of cases) {
    test(`finds ${first.cause} first, and not ${neighbour}, with ${JSON.stringify(options.timeouts ?? {})}`, function* () {
      yield* startWorker([calling(options), Work.implement(code)])
      const findings = yield* finish()
      expect(findings[0]).toEqual(first)
      expect(causes(findings)).not.toContain(neighbour)
    })
  }

  test("does not take a resume for a retry", function* () {
    yield* startWorker([calling(), Work.implement(failsWith({ status: 422 }))])
    yield* Effect.all([finish(), Runs.resume("run")])
    expect(yield* finish()).toEqual([finding("NOT_RETRIED", "Attempt 2", "Mend the cause")])
  })

  test("finds nothing in a healthy run, or on a healthy busy list", function* () {
    const Missing = Activity.make("Missing")
    const body = Effect.as(
      Effect.all([Effect.ignore(Missing.execute()), Effect.replicateEffect(Work.execute(), 30, { concurrency: 5 })]),
      null
    )
    yield* startWorker(
      [
        Flow.implement(() => body),
        Work.implement(() => Effect.sleep(1000)),
        Missing.implement(failsWith({ status: 404 }))
      ],
      { concurrency: 2 }
    )
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(7500))
    expect({
      ofTaskList: yield* Diagnosis.ofTaskList("default"),
      ofRun: yield* Diagnosis.ofRun("run"),
      logged: yield* finish()
    }).toEqual({ ofTaskList: [], ofRun: [], logged: [] })
  })

  test("finds MISSING_POLLERS as it was at the timeout, although a worker has come since", function* () {
    yield* Effect.andThen(
      startWorker([calling({ taskList: "report", timeouts: { scheduleToStart: 3000 } })]),
      startWorker([], { taskList: "reports" })
    )
    const error = yield* Effect.flip(Flow.execute(undefined, { id: "run" }))
    yield* startWorker([Work.implement(() => Effect.void)], { taskList: "report" })
    expect(yield* Diagnosis.ofRun("run")).toEqual([
      finding("MISSING_POLLERS", 'waited 3s on task list "report"', 'Workers serve "reports"')
    ])
    expect(error.message).toContain("Likely cause: MISSING_POLLERS")
  })

  test("finds MISSING_POLLERS for a workflow, while it waits and once it has timed out", function* () {
    yield* Effect.andThen(Flow.start(undefined, { id: "run", timeout: 5000 }), Effect.sleep(2000))
    const waiting = finding("MISSING_POLLERS", 'workflow "Flow" waited 2s', "Start a worker")
    expect({ ofRun: yield* Diagnosis.ofRun("run"), ofTaskList: yield* Diagnosis.ofTaskList("default") }).toEqual({
      ofRun: [waiting],
      ofTaskList: [waiting]
    })
    expect(causes(yield* finish())).toEqual(["MISSING_POLLERS", "WORKFLOW_TIMED_OUT"])
  })

  test("finds MISSING_HANDLER where there are workers, and logs it", function* () {
    const { layer, lines } = recordLogs()
    yield* Effect.provide(startWorker([calling(), Activity.make("Works").implement(() => Effect.void)]), layer)
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(20_000))
    const expected = [finding("MISSING_HANDLER", "1 worker but none", '"Works"')]
    expect({ ofRun: yield* Diagnosis.ofRun("run"), ofTaskList: yield* Diagnosis.ofTaskList("default"), lines }).toEqual(
      { ofRun: expected, ofTaskList: expected, lines: [expect.stringMatching(/^MISSING_HANDLER/)] }
    )
  })

  const bottlenecks = [
    [{ concurrency: 2 }, "Raise concurrency from 2"],
    [{ ratePerSecond: 0.5 }, "Raise ratePerSecond from 0.5"]
  ]
  for (const [worker, fix] of bottlenecks) {
    test(`finds a BACKLOG, and says: ${fix}`, function* () {
      yield* startWorker(
        [calling({ timeouts: { scheduleToStart: 10_000 } }, 30), Work.implement(() => Effect.sleep(3000))],
        worker
      )
      yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(7000))
      const expected = [finding("BACKLOG", "30 tasks arrived", fix)]
      expect({ ofTaskList: yield* Diagnosis.ofTaskList("default"), logged: yield* finish() }).toEqual({
        ofTaskList: expected,
        logged: expected
      })
    })
  }

  test("names the limit that holds a run back, and does not blame the list", function* () {
    yield* startWorker([calling({ limit: { concurrency: 1 } }, 9), Work.implement(() => Effect.sleep(3000))])
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(7000))
    expect({ ofRun: yield* Diagnosis.ofRun("run"), ofTaskList: yield* Diagnosis.ofTaskList("default") }).toEqual({
      ofRun: [finding("BACKLOG", "1 of 100 slots", "limit.concurrency (1)")],
      ofTaskList: []
    })
  })

  test("says where the time of a run went", function* () {
    const body = Effect.andThen(Work.execute(undefined, { retry: exactly(2000) }), Effect.sleep("1 day"))
    yield* startWorker([
      Flow.implement(() => body),
      Work.implement((_, attempt) => Effect.delay(failsWith(unavailable, 1)(_, attempt), 500))
    ])
    expect(yield* finish({ timeout: 10_000 })).toEqual([
      finding("WORKFLOW_TIMED_OUT", "7s on timers, 2s in backoff, 1s in attempts", "shorten its sleeps")
    ])
  })

  test("finds HIGH_RETRY_RATE across runs, and since when", function* () {
    let isDown = false
    yield* startWorker([calling(), Work.implement(() => (isDown ? Effect.fail(unavailable) : Effect.void))])
    yield* Effect.andThen(Effect.replicateEffect(Flow.execute(), 30), Effect.sleep("5 minutes"))
    isDown = true
    yield* Effect.andThen(Effect.replicateEffect(Effect.exit(Flow.execute()), 3), Effect.sleep(1))
    const expected = finding(
      "HIGH_RETRY_RATE",
      '12 of the 12 attempts of "Work" since 1970-01-01T00:05Z have failed, 12 of them with HTTP_503',
      "limit.ratePerSecond"
    )
    expect({ ofTaskList: yield* Diagnosis.ofTaskList("default"), logged: (yield* finish())[0].cause }).toEqual({
      ofTaskList: [expected],
      logged: "HIGH_RETRY_RATE"
    })
    expect(yield* Effect.delay(Diagnosis.ofTaskList("default"), "20 minutes")).toEqual([])
  })

  test("finds RUN_PARKED in the child that a run waits for", function* () {
    const Child = Workflow.make("Child")
    yield* startWorker([
      Flow.implement(() => Child.execute(undefined, { id: "child" })),
      Child.implement(() => Effect.promise(() => new Promise(() => {})))
    ])
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(1000))
    expect(yield* Diagnosis.ofRun("run")).toEqual([
      { ...finding("RUN_PARKED", 'In child "child": The workflow\'s body waits', "Workflow.patched"), runs: ["child"] }
    ])
    expect(yield* Diagnosis.ofTaskList("default")).toMatchObject([finding("RUN_PARKED", '"child"', "Diagnose")])
  })
})

it.effect(
  "finds WORKER_DIED, and not a silent activity, when a heartbeat timeout passes on a worker that is gone",
  () =>
    withEngine(
      function* (store) {
        const doomed = yield* startProcess(store, [Work.implement(keepsBeating)], { identity: "doomed" })
        yield* startWorker([calling({ timeouts: { heartbeat: 2000 }, retry: none })])
        yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(4000))
        doomed.cut = true
        expect(yield* finish()).toEqual([
          finding("WORKER_DIED", 'worker "doomed", which was last seen at 1970-01-01T00:00:03', "Check why")
        ])
        doomed.cut = false
      },
      { wrap: shared }
    )
)

it.effect("finds WORKER_DIED where no other worker is left to end the attempt", () =>
  withEngine(function* (store) {
    const only = yield* startProcess(store, [calling(), Work.implement(hangs)], { identity: "only" })
    yield* Effect.andThen(Flow.start(undefined, { id: "run" }), Effect.sleep(2000))
    only.cut = true
    expect(yield* Effect.delay(Diagnosis.ofRun("run"), 20_000)).toEqual([
      finding("WORKER_DIED", '"only", whose lease has ended', "takes over")
    ])
    expect((yield* TaskList.list).map(({ name }) => name)).toEqual(["default"])
    only.cut = false
  })
)

describe("on the real clock", () => {
  const block = (millis) => Effect.sync(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis))
  const blockers = { "at once": block(700), later: Effect.delay(block(700), 20) }
  it.live.each(Object.keys(blockers))(
    "finds EVENT_LOOP_BLOCKED, and not a missing heartbeat, when it blocks %s",
    (when) => {
      const handlers = [
        calling({ timeouts: { heartbeat: 500 }, retry: none }),
        Work.implement(() => Effect.andThen(blockers[when], Effect.never))
      ]
      return Effect.map(finish(), (findings) =>
        expect(findings).toEqual([finding("EVENT_LOOP_BLOCKED", "blocked for", "worker thread")])
      ).pipe(Effect.provide(Layer.provideMerge(Worker.layer({ handlers }), Engine.layerMemory)))
    }
  )
})

it.effect("finds settings that cannot work before anything runs, and a worker logs them once", () =>
  withEngine(function* () {
    const { layer, lines } = recordLogs()
    const options = { timeouts: { heartbeat: 5000, startToClose: 5000 }, retry: { delay: 10 } }
    const handlers = [Work, Activity.make("A", options), Activity.make("B", options)].map((activity) =>
      activity.implement(() => Effect.void)
    )
    expect(yield* Diagnosis.ofHandlers(handlers)).toEqual([
      finding("INEFFECTIVE_SETTING", '"A", "B"', "Lower"),
      finding("RETRIES_TOO_FAST", "10ms", "Raise delay")
    ])
    yield* Effect.andThen(Effect.provide(startWorker(handlers), layer), Effect.delay(Runs.list(), "1 hour"))
    expect(lines.map((line) => line.split(":")[0])).toEqual(["INEFFECTIVE_SETTING", "RETRIES_TOO_FAST"])
  })
)

it("has a line in the docs for each cause", () => {
  expect(pages["docs/troubleshooting.md"].match(/(?<=^- `)[A-Z_]+(?=`: )/gm)).toEqual(Diagnosis.causes)
})
