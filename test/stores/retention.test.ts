// A definition's own retention.
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Schema } from "effect"
import { Activity, Runs, Schedules, Workflow } from "effect-pulse"
import { publishedRequest } from "../../src/cli/definitions.ts"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { onEveryStore, stores } from "../support/stores.ts"
import { now, onJumpingClock, recordLogs, shared, startWorker, withEngine } from "../support/world.ts"
import { makeMemoryStore } from "../../src/runtime/engine/store/memory.ts"

const job = (name, retention) => {
  const definition = Activity.make(name, { payload: Schema.Boolean, retry: { maxAttempts: 1 }, retention })
  return [definition, definition.implement((succeeds) => (succeeds ? Effect.void : Effect.fail({ status: 400 })))]
}

const run = (definition, id, succeeds = true, options = {}) =>
  Effect.exit(Effect.flatMap(definition.start(succeeds, { id, ...options }), ({ result }) => result))

const ids = Effect.map(Runs.list({ limit: 1000 }), (runs) => runs.map(({ id }) => id.replace(/~.*/, "~")).sort())

const idsAfter = (duration) => Effect.delay(ids, duration)

onEveryStore((test) => {
  test(
    "removes each run once the retention of its ending is over, with no retention of the engine",
    function* () {
      const [Mail, mail] = job("Mail", { succeeded: "2 seconds", failed: "6 seconds" })
      const [[Invoice, invoice], [Plain, plain]] = [job("Invoice", Infinity), job("Plain")]
      yield* startWorker([mail, invoice, plain])
      yield* Effect.all([run(Mail, "sent"), run(Mail, "bounced", false), run(Invoice, "invoice"), run(Plain, "plain")])
      yield* Effect.andThen(Mail.start(true, { id: "stopped", delay: "1 hour" }), Runs.terminate("stopped"))
      expect({ early: yield* idsAfter(1900), later: yield* idsAfter(1500), last: yield* idsAfter(4000) }).toEqual({
        early: ["bounced", "invoice", "plain", "sent", "stopped"],
        later: ["bounced", "invoice", "plain", "stopped"],
        last: ["invoice", "plain"]
      })
    },
    { wrap: shared }
  )

  test("lets neither a purge nor the engine's retention remove a run early, and counts those", function* (store) {
    const [[Invoice, invoice], [Plain, plain]] = [job("Invoice", { succeeded: "1 day" }), job("Plain")]
    const [worker, logs] = [yield* startWorker([invoice, plain]), recordLogs()]
    yield* Effect.all([run(Invoice, "paid"), run(Invoice, "declined", false), run(Plain, "plain"), worker.stop])
    const purged = yield* Effect.provide(Runs.purge({ olderThan: 0 }), logs.layer)
    const { key } = yield* store.runById("paid")
    const written = yield* store.commit([{ _tag: "PurgeRun", key, parent: null, endedBy: yield* now, at: yield* now }])
    yield* makeEngine(store, { retention: "10 hours" })
    expect({ purged, written, early: yield* idsAfter("23 hours"), late: yield* idsAfter("2 hours") }).toEqual({
      purged: 2,
      written: [false],
      early: ["paid"],
      late: []
    })
    expect(logs.lines).toEqual([expect.stringMatching(/^Purged 2 runs\. Kept back 1 run: /)])
  })

  test("gives a debounced run the retention of its latest start", function* (store) {
    for (const retention of ["1 second", { failed: "2 seconds" }])
      yield* job("Mail", retention)[0].start(true, { id: "mail", debounce: { quiet: "1 hour" } })
    expect((yield* store.runById("mail")).retention).toEqual({ failed: 2000 })
  })

  test("reads on past a page of runs that end at one time, and that their parent keeps", function* () {
    const [Step] = job("Step", "1 second")
    const Parent = Workflow.make("Parent")
    const starts = Array.from({ length: 210 }, (_, n) => `step ${n}`)
    const parent = Parent.implement(() =>
      Effect.andThen(
        Effect.forEach(starts, (id) => Step.start(true, { id, detached: true, delay: "1 day" }), { concurrency: 210 }),
        Effect.fail(new Error("It fails"))
      )
    )
    const worker = yield* startWorker([parent])
    yield* Effect.all([Effect.exit(Parent.execute(undefined, { id: "parent" })), worker.stop])
    yield* Effect.all([Step.start(true, { id: "alone", delay: "1 day" }), Runs.terminate("alone")])
    yield* Effect.forEach(starts, (id) => Effect.delay(Runs.terminate(id), 0), { concurrency: 210 })
    yield* Effect.all([Step.start(true, { id: "last", delay: "1 day" }), Runs.terminate("last")])
    yield* Effect.delay(startWorker([parent]), "1 minute")
    expect(yield* idsAfter(1000)).toEqual(["parent", ...starts].sort())
  })
})

const test = (name, body, options) => it.effect(name, () => withEngine(body, options))

test("keeps a failed child for as long as its parent can be resumed, and counts anew after a resume", function* () {
  let isUp = false
  const Step = Activity.make("Step", { payload: Schema.Boolean, retry: { maxAttempts: 1 }, retention: "1 hour" })
  const Parent = Workflow.make("Parent", { retention: { failed: "10 days", succeeded: "1 day" } })
  const child = (id, always) => Effect.flatMap(Step.start(always, { id }), ({ result }) => result)
  yield* startWorker([
    Step.implement((always) => (always || isUp ? Effect.void : Effect.fail({ status: 400 }))),
    Parent.implement(() =>
      Effect.flatMap(Workflow.runId, (id) => Effect.andThen(child(`${id} 1`, true), child(`${id} 2`, false)))
    )
  ])
  yield* Effect.forEach(["left", "resumed"], (id) => Effect.exit(Parent.execute(undefined, { id })))
  const failed = yield* idsAfter("9.5 days")
  isUp = true
  yield* Effect.andThen(Runs.resume("resumed"), Parent.result("resumed"))
  expect({ failed, resumed: yield* idsAfter("20 hours"), last: yield* idsAfter("5 hours") }).toEqual({
    failed: ["left", "left 2", "resumed", "resumed 2"],
    resumed: ["resumed"],
    last: []
  })
})

test("keeps a replaced run by its own retention, and frees an id with its run", function* () {
  const [Mail, mail] = job("Mail", { succeeded: "1 hour", failed: "1 day" })
  yield* startWorker([mail])
  yield* Effect.all([run(Mail, "mail", false), run(Mail, "mail", true, { ifExists: "restartIfFailed" })])
  const left = yield* idsAfter("2 hours")
  const again = Exit.isFailure(yield* run(Mail, "mail", false))
  expect({ left, again, last: yield* idsAfter("25 hours") }).toEqual({ left: ["mail~"], again: true, last: [] })
})

test("gives its retention to the runs of schedules and hooks", function* (store) {
  const [Mail, mail] = job("Mail", "3 hours")
  const Alert = Activity.make("Alert", { payload: Runs.Ended, retention: { succeeded: "5 hours" } })
  const handlers = [mail, Alert.implement(() => Effect.void)]
  yield* startWorker([...handlers, Runs.onEnd("alerts", { status: "failed", start: Alert })])
  yield* Schedules.create("daily", { workflow: Mail, payload: false, every: "1 day" })
  yield* Effect.sleep("25 hours")
  const retentionOf = (workflow) => Effect.map(store.listRuns({ workflow, limit: 1 }), ([{ retention }]) => retention)
  expect(yield* Effect.forEach(["Mail", "Alert"], retentionOf)).toEqual([
    { succeeded: 10_800_000, failed: 10_800_000 },
    { succeeded: 18_000_000 }
  ])
})

test(
  "publishes its retention for the starts of the command",
  function* () {
    yield* startWorker([job("Mail", { failed: "1 second" })[1]])
    const { retention } = yield* publishedRequest({ workflow: "Mail", job: true, payload: true }, {})
    expect(retention).toEqual({ failed: 1000 })
  },
  { makeStore: stores.SQLite, wrap: shared }
)

it.effect("holds no timer once no retention is running", () =>
  Effect.gen(function* () {
    const [[Mail, mail], [Invoice, invoice]] = [job("Mail", "1 day"), job("Invoice", Infinity)]
    let clock
    const idle = Effect.gen(function* () {
      clock = yield* Effect.clockWith(Effect.succeed)
      const work = Effect.all([startWorker([mail, invoice]), run(Mail, "mail"), run(Invoice, "invoice"), Effect.never])
      yield* Effect.provideService(work, Engine, yield* makeEngine(yield* makeMemoryStore))
    })
    const ending = yield* Effect.catchDefect(onJumpingClock(idle), Effect.succeed)
    expect({ ending, days: Math.floor(clock.currentTimeMillisUnsafe() / 86_400_000) }).toEqual({
      ending: "The test would hang.",
      days: 1
    })
  })
)

it.effect("refuses a duration with a misspelt unit, which would remove runs too soon", () =>
  withEngine(function* () {
    expect(() => job("Mail", { days: 30, faild: "1 day" })).toThrow('retention has "faild", which is no unit')
    const [Mail, mail] = job("Mail")
    yield* Effect.andThen(startWorker([mail]), run(Mail, "sent"))
    const purge = yield* Effect.exit(Runs.purge({ olderThan: { day: 30 } }))
    const purged = yield* Runs.purge({ olderThan: { months: 0, days: 30 } })
    expect({ isRefused: Exit.isFailure(purge), purged, ids: yield* ids }).toEqual({
      isRefused: true,
      purged: 0,
      ids: ["sent"]
    })
  })
)
