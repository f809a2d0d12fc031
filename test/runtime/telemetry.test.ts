import { expect, it } from "@effect/vitest"
import { Effect, ErrorReporter, Layer, Logger, Metric, Schema, Tracer } from "effect"
import { Activity, Diagnosis, Runs, Workflow } from "effect-pulse"
import { PrometheusMetrics } from "effect/observability"
import { Flow, step, stepHandler } from "../support/flows.ts"
import { exactly, shared, startProcess, startWorker, unavailable, withEngine } from "../support/world.ts"

it.effect("counts attempts, retries, timeouts, waits, backlog and slots", () =>
  withEngine(function* () {
    const Work = Activity.make("Work", { timeouts: { startToClose: 4000 }, retry: exactly(1000) })
    const work = Work.implement((_, { number }) => [Effect.fail(unavailable), Effect.never, Effect.void][number - 1])
    const body = Effect.andThen(Work.execute(), Effect.all([step("a", 20_000), step("b", 20_000)], { concurrency: 2 }))
    yield* startWorker([Flow.implement(() => body), work, stepHandler()], { identity: "w", concurrency: 1 })
    const run = yield* Flow.start()
    const during = yield* Effect.delay(PrometheusMetrics.format(), 15_000)
    const after = yield* Effect.andThen(run.result, Effect.delay(PrometheusMetrics.format(), 10_000))
    expect(during.split("\n")).toEqual(
      expect.arrayContaining([
        'pulse_backlog{task_list="default"} 1',
        'pulse_slots{task_list="default",worker="w"} 1',
        'pulse_slots_in_use{task_list="default",worker="w"} 1'
      ])
    )
    expect(after.split("\n")).toEqual(
      expect.arrayContaining([
        'pulse_attempts_total{activity="Work",outcome="failed"} 2',
        'pulse_attempts_total{activity="Work",outcome="succeeded"} 1',
        'pulse_retries_total{activity="Work",category="SERVICE_UNAVAILABLE"} 1',
        'pulse_timeouts_total{activity="Work",kind="START_TO_CLOSE_TIMEOUT"} 1',
        'pulse_queue_wait_seconds_sum{activity="Step"} 20',
        'pulse_attempt_duration_seconds_sum{activity="Step"} 40',
        'pulse_backlog{task_list="default"} 0',
        'pulse_slots_in_use{task_list="default",worker="w"} 0'
      ])
    )
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)

it.effect("counts each run once however it ends, in counters that only go up", () =>
  withEngine(function* () {
    const Nap = Workflow.make("Nap", { payload: Schema.Int, error: Schema.String })
    yield* startWorker([Nap.implement((millis) => (millis < 0 ? Effect.fail("No") : Effect.sleep(millis)))])
    for (const [id, millis] of Object.entries({ a: 2000, b: 3000, failed: -1, cancelled: 9000, terminated: 9000 }))
      yield* Nap.start(millis, { id })
    yield* Effect.all([Runs.cancel("cancelled"), Runs.terminate("terminated"), Runs.terminate("terminated")])
    yield* Effect.flip(Nap.execute(9000, { timeout: 5000 }))
    const lines = (yield* Effect.delay(PrometheusMetrics.format(), 10_000)).split("\n")
    expect(
      lines.filter((line) => /^pulse_(runs_total|run_duration_seconds_(sum|count))/.test(line)).toSorted()
    ).toEqual([
      'pulse_run_duration_seconds_count{workflow="Nap"} 6',
      'pulse_run_duration_seconds_sum{workflow="Nap"} 10',
      'pulse_runs_total{workflow="Nap",outcome="cancelled"} 1',
      'pulse_runs_total{workflow="Nap",outcome="failed"} 1',
      'pulse_runs_total{workflow="Nap",outcome="succeeded"} 2',
      'pulse_runs_total{workflow="Nap",outcome="terminated"} 1',
      'pulse_runs_total{workflow="Nap",outcome="timedOut"} 1'
    ])
    const counters = (yield* Metric.snapshot).filter(({ type }) => type === "Counter")
    expect(new Set(counters.map(({ state }) => state.incremental))).toEqual(new Set([true]))
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)

it.effect("logs each run that fails or times out once, and reports each defect with its stack", () => {
  const [errors, reports] = [[], []]
  const listeners = [
    Logger.layer([Logger.make(({ logLevel, message }) => logLevel === "Error" && errors.push(message[0]))]),
    ErrorReporter.layer([
      ErrorReporter.make(({ error }) =>
        reports.push({ message: error.message, hasStack: /at \S*bug/.test(error.stack) })
      )
    ])
  ]
  const bug = (message) => new TypeError(message)
  const Buggy = Activity.make("Buggy")
  const Down = Activity.make("Down", { retry: exactly(60_000) })
  const Ends = Workflow.make("Ends", { payload: Schema.String, error: Schema.String, timeout: 5000 })
  const bodies = {
    own: Effect.fail("No"),
    dies: Effect.die(bug("in a body")),
    slow: Down.execute(),
    cancelled: Effect.sleep(1000)
  }
  const handlers = [
    Buggy.implement(() => Effect.die(bug("in an activity"))),
    Down.implement(() => Effect.fail(unavailable)),
    Ends.implement((name) => bodies[name]),
    Flow.implement(() => {
      throw bug("thrown")
    })
  ]
  return withEngine(function* () {
    yield* Effect.all([startWorker(handlers), startWorker(handlers)])
    for (const id in bodies) yield* Ends.start(id, { id })
    yield* Effect.all([Runs.cancel("cancelled"), Buggy.start(undefined, { id: "job" }), Flow.start()])
    yield* Effect.sleep("2 minutes")
    expect(errors.toSorted()).toEqual([
      'Run "dies" failed: in a body',
      expect.stringMatching(/^Run "job" failed: .*in an activity/),
      'Run "own" failed: No',
      expect.stringMatching(/^Run "slow" did not finish .* Activity "Down" was failing with HTTP_503\.$/)
    ])
    expect(reports.toSorted((a, b) => a.message.localeCompare(b.message))).toEqual([
      { message: "in a body", hasStack: true },
      { message: "in an activity", hasStack: true },
      { message: "thrown", hasStack: true }
    ])
  }).pipe(Effect.provide(listeners))
})

it.effect("reports unserved work and parked runs, and takes that back once they are gone", () =>
  withEngine(function* () {
    yield* Layer.build(Diagnosis.layerGauges)
    yield* startWorker([Flow.implement(() => Effect.sync(() => JSON.parse("{")))])
    yield* Flow.start(undefined, { id: "lost", taskList: "nobody" })
    yield* Flow.start(undefined, { id: "parked" })
    const read = Effect.map(Effect.delay(PrometheusMetrics.format(), 16_000), (text) =>
      text.match(/^pulse_(unserved.*nobody|backlog.*nobody|parked|gauges).*/gm).toSorted()
    )
    const expected = (count, seconds) => [
      `pulse_backlog{task_list="nobody"} ${count}`,
      `pulse_gauges_timestamp_seconds ${seconds}`,
      `pulse_parked_runs ${count}`,
      `pulse_unserved{task_list="nobody"} ${count}`
    ]
    expect(yield* read).toEqual(expected(1, 15))
    yield* Effect.all([Runs.terminate("lost"), Runs.terminate("parked")])
    expect(yield* read).toEqual(expected(0, 30))
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)

it.effect("reports a held line until its run is dismissed", () =>
  withEngine(function* () {
    yield* Layer.build(Diagnosis.layerGauges)
    yield* startWorker([Flow.implement(() => Effect.die("bug"))])
    yield* Flow.startMany(["first", "second"].map((id) => ({ payload: undefined, id, inOrder: "key" })))
    const read = Effect.map(Effect.delay(PrometheusMetrics.format(), 16_000), (text) => /HELD"} (.*)/.exec(text)[1])
    const held = yield* read
    expect({ held, dismissed: yield* Effect.andThen(Runs.dismiss("first"), read) }).toEqual({
      held: "1",
      dismissed: "0"
    })
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()))
)

it.effect("keeps a run, its child and their attempts in the caller's trace across workers", () => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(Tracer.nativeTracer.span(options)) - 1] })
  const Child = Workflow.make("Child")
  const test = function* (store) {
    yield* startProcess(store, [
      Flow.implement(() => Effect.andThen(Child.execute(), Effect.withSpan(step("b"), "second")))
    ])
    yield* startProcess(store, [Child.implement(() => Effect.asVoid(step("a"))), stepHandler()])
    yield* Effect.withSpan(Flow.execute(), "request")
    expect({ spans: spans.map(({ name }) => name), traces: new Set(spans.map(({ traceId }) => traceId)).size }).toEqual(
      { spans: ["request", "Flow", "Step", "second", "Step"], traces: 1 }
    )
  }
  return Effect.withTracer(withEngine(test, { wrap: shared }), tracer)
})
