// Lines on every store: their clocks, their upkeep, and processes that start and end the runs of a key at once.
import { expect, inject, it } from "@effect/vitest"
import { Effect, Layer, ManagedRuntime, Redacted, Schema } from "effect"
import { Activity, Diagnosis, Runs, Signal, Worker, Workflow } from "effect-pulse"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"
import { readFileSync } from "node:fs"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { folderWith } from "../support/files.ts"
import { newSchema, onEveryStore } from "../support/stores.ts"
import { intercept, now, startWorker } from "../support/world.ts"

const Step = Activity.make("Step", {
  payload: { name: Schema.String, takes: Schema.optionalKey(Schema.Finite), fails: Schema.optionalKey(Schema.Boolean) }
})
const Nap = Workflow.make("Nap", { payload: Schema.Finite })
const nap = Nap.implement((millis) => Effect.sleep(millis))

/** A handler that notes when each attempt begins. One that is interrupted takes two seconds to stop. */
const recorder = () => {
  const began = []
  const step = Step.implement(({ fails, name, takes = 0 }) =>
    Effect.flatMap(now, (at) => {
      began.push({ name, at })
      return fails ? Effect.fail({ status: 404 }) : Effect.onInterrupt(Effect.sleep(takes), () => Effect.sleep(2000))
    })
  )
  return { step, names: () => began.map(({ name }) => name), at: (name) => began.find((one) => one.name === name).at }
}

const inOrder = "account 7"
const hour = 3_600_000

/** The first batch of starts fails, before or after it is stored, and later batches go through. */
const failingOnce = (isStored) => (store) => {
  let batches = 0
  return intercept(store, (call, method, [writes]) =>
    method === "commit" && writes[0]._tag === "CreateRun" && batches++ === 0
      ? Effect.andThen(isStored ? call : Effect.void, new StoreError({ message: "lost" }))
      : call
  )
}

onEveryStore((test) => {
  test("counts a run's timeouts from its turn", function* () {
    const { at, step } = recorder()
    yield* startWorker([nap, step])
    const from = yield* now
    yield* Nap.start(hour, { inOrder })
    yield* Step.start({ name: "job" }, { inOrder, timeouts: { scheduleToStart: 1000, scheduleToClose: 2000 } })
    const late = yield* Nap.start(hour, { id: "late", inOrder, timeout: 5000 })
    const waiting = yield* Runs.describe("late")
    const { reason } = yield* Effect.flip(late.result)
    const { endedAt, inOrder: place } = yield* Runs.describe("late")
    expect({ deadline: waiting.deadline, job: at("job") - from, reason, ended: endedAt - from, place }).toEqual({
      deadline: undefined,
      job: hour,
      reason: { _tag: "TimedOut", timeout: 5000 },
      ended: hour + 5000,
      place: { key: inOrder, onFailure: "hold", dueAt: from + hour, holds: true, waiting: 0 }
    })
  })

  test("keeps a delayed run's place, and counts its delay from its start", function* () {
    const { at, step } = recorder()
    yield* startWorker([step])
    const from = yield* now
    yield* Step.start({ name: "first", takes: 2000 }, { inOrder })
    yield* Step.start({ name: "delayed" }, { inOrder, delay: 5000 })
    yield* (yield* Step.start({ name: "last" }, { inOrder })).result
    expect({ delayed: at("delayed") - from, last: at("last") - from }).toEqual({ delayed: 5000, last: 5000 })
  })

  for (const [kind, after] of Object.entries({ "a brief attempt": 100, "an attempt with a task": 1000 }))
    test(`waits for ${kind} of a terminated job to stop`, function* () {
      const { at, step } = recorder()
      yield* startWorker([step])
      yield* Step.start({ name: "first", takes: hour }, { id: "first", inOrder })
      const next = yield* Step.start({ name: "next" }, { inOrder })
      yield* Effect.delay(Runs.terminate("first"), after)
      const [terminatedAt, purged] = [yield* now, yield* Runs.purge({ olderThan: 0 })]
      yield* next.result
      expect({ purged, next: at("next") }).toEqual({ purged: 0, next: terminatedAt + 2000 })
    })

  test("never purges a run that holds its line, and lists that line", function* (store) {
    const { names, step } = recorder()
    yield* startWorker([step])
    yield* Effect.flip((yield* Step.start({ name: "failing", fails: true }, { id: "failing", inOrder })).result)
    const next = yield* Step.start({ name: "next" }, { id: "next", inOrder })
    yield* Effect.sleep(hour)
    expect({
      purged: yield* Runs.purge({ olderThan: 0 }),
      held: yield* Runs.heldLines,
      check: yield* Worker.check([step]),
      backlog: yield* store.backlog("default", Infinity, 0),
      names: names()
    }).toMatchObject({
      purged: 0,
      held: [{ id: "failing", status: "failed", waiting: 1 }],
      check: { checked: 1, problems: [] },
      backlog: [],
      names: ["failing"]
    })
    yield* Effect.andThen(Runs.dismiss("failing"), next.result)
    expect({ purged: yield* Runs.purge({ olderThan: 0 }), held: yield* Runs.heldLines }).toEqual({
      purged: 2,
      held: []
    })
  })

  test("passes over a run that is terminated while a brief job ahead of it runs", function* () {
    const { names, step } = recorder()
    const starts = [..."abc"].map((name) => ({ payload: { name, takes: 100 }, id: name, inOrder }))
    const jobs = yield* Effect.tap(Step.startMany(starts), startWorker([step]))
    yield* Effect.andThen(Effect.delay(Runs.terminate("b"), 50), jobs[2].result)
    expect({ names: names(), status: (yield* Runs.describe("b")).status }).toEqual({
      names: ["a", "c"],
      status: "terminated"
    })
  })

  test("keeps a signal that comes for the next run while a brief job ahead of it runs", function* () {
    const [Go, Wait] = [Signal.make("Go", Schema.Int), Workflow.make("Wait", { success: Schema.Int })]
    yield* Step.start({ name: "first", takes: 100 }, { inOrder })
    const next = yield* Wait.start(undefined, { id: "next", inOrder })
    yield* startWorker([recorder().step, Wait.implement(() => Go.receive)])
    yield* Effect.delay(Go.send("next", 7), 50)
    expect(yield* next.result).toBe(7)
  })

  test("keeps a run that holds its line past its own retention, and removes it once it is dismissed", function* () {
    const Brief = Activity.make("Brief", { retention: "1 minute" })
    yield* startWorker([Brief.implement(() => Effect.fail({ status: 404 }))])
    yield* Brief.start(undefined, { id: "failing", inOrder })
    const held = yield* Effect.delay(Runs.count({}), 5 * 60_000)
    yield* Runs.dismiss("failing")
    expect({ held, dismissed: yield* Effect.delay(Runs.count({}), hour) }).toEqual({ held: 1, dismissed: 0 })
  })

  test("says that a line is held, and blames no worker for a run that waits in a line", function* () {
    const causes = (id) => Effect.map(Diagnosis.ofRun(id), (findings) => findings.map(({ cause }) => cause))
    yield* startWorker([recorder().step])
    yield* Step.start({ name: "head", fails: true }, { id: "head", inOrder, delay: hour })
    yield* Nap.startMany(["second", "third"].map((id) => ({ payload: 0, id, inOrder })))
    const before = yield* Effect.delay(causes("third"), hour / 2)
    yield* Effect.sleep(hour)
    const holds = 'Run "head" has failed, and holds the line of its inOrder key.'
    expect({
      before,
      head: yield* causes("head"),
      third: yield* Diagnosis.ofRun("third"),
      all: yield* Diagnosis.ofLines
    }).toMatchObject({
      before: [],
      head: ["NOT_RETRIED", "LINE_HELD"],
      third: [{ cause: "LINE_HELD", evidence: `${holds} This run has 2 runs ahead of it.`, runs: ["head"] }],
      all: [
        { cause: "LINE_HELD", evidence: `${holds} 2 runs wait behind it.`, fix: expect.stringContaining("dismiss") }
      ]
    })
  })

  test("explains a run that waits in a line, or as a follow-up, by the run ahead of it", function* () {
    const debounced = Step.start({ name: "edit", takes: hour }, { id: "edited", debounce: { quiet: 1 } })
    yield* Step.start({ name: "first" }, { id: "first", inOrder, taskList: "nobody" })
    yield* Step.start({ name: "second" }, { id: "second", inOrder })
    yield* Effect.all([startWorker([Step.implement(() => Effect.fail({ status: 503 }))]), debounced])
    yield* Effect.delay(debounced, "12 seconds")
    const { followUp } = (yield* Runs.describe("edited")).debounce
    expect(yield* Effect.all({ second: Diagnosis.ofRun("second"), followUp: Diagnosis.ofRun(followUp) })).toMatchObject(
      {
        second: [{ cause: "MISSING_POLLERS", runs: ["first"] }],
        followUp: [{ cause: "RETRIED_IN_VAIN", runs: ["edited"] }]
      }
    )
  })

  test("diagnoses two runs that each wait for a child in the other's line, and a run behind them", function* () {
    const Transfer = Workflow.make("Transfer", { payload: { from: Schema.String, to: Schema.String } })
    const transfer = Transfer.implement(({ from, to }) =>
      Effect.andThen(
        Nap.start(0, { id: `after ${from}`, inOrder: from, detached: true }),
        Nap.execute(0, { id: `credit ${to}`, inOrder: to })
      )
    )
    const starts = ["ab", "ba"].map(([from, to]) => ({ payload: { from, to }, id: `from ${from}`, inOrder: from }))
    const [first] = yield* Effect.tap(Transfer.startMany(starts), startWorker([transfer, nap]))
    yield* Effect.sleep(1000)
    const [child, parent, detached] = yield* Effect.forEach(["credit b", "from a", "after a"], Diagnosis.ofRun)
    const all = yield* Diagnosis.ofLines
    yield* Effect.andThen(Runs.cancel("from b"), first.result)
    expect({ child, parent, detached, all, afterwards: yield* Diagnosis.ofLines }).toMatchObject({
      child: [{ cause: "LINE_DEADLOCK", runs: ["from b", "credit a", "from a"] }],
      parent: [{ cause: "LINE_DEADLOCK", runs: ["credit b"] }],
      detached: [{ evidence: expect.stringMatching(/^In "from a", which it waits behind: In child "credit b": /) }],
      all: [{ cause: "LINE_DEADLOCK", runs: ["from a", "credit b", "from b", "credit a"] }],
      afterwards: []
    })
  })

  test("ends the runs that wait in a line before its first, so that none of them begins", function* () {
    yield* Step.startMany([..."abc"].map((name) => ({ payload: { name }, id: name, inOrder })))
    expect((yield* Runs.cancelAll({ workflow: "Step" })).ids.at(-1)).toBe("a")
  })

  test("finds a line's ends when one batch takes runs out of it and adds one", function* () {
    const { names, step } = recorder()
    const start = (name) => Step.start({ name }, { id: name, inOrder })
    yield* Effect.forEach([..."abcdefg"], start)
    yield* Effect.forEach([..."abdfg"], (id) => Runs.terminate(id), { concurrency: "unbounded" })
    const last = yield* start("h")
    yield* Effect.andThen(startWorker([step]), last.result)
    expect(names()).toEqual([..."ceh"])
  })

  test("keeps the order of startMany when a start among them takes over an id", function* () {
    const { names, step } = recorder()
    yield* startWorker([step])
    const start = (id) => ({ payload: { name: id }, id, inOrder, ifExists: "restartIfEnded" })
    yield* (yield* Step.startMany([start("b")]))[0].result
    yield* (yield* Step.startMany([..."abc"].map(start)))[2].result
    expect(names()).toEqual([..."babc"])
  })

  for (const isStored of [false, true])
    test(
      `keeps the order of startMany when its first batch ${isStored ? "loses its reply" : "fails"}`,
      function* () {
        const { names, step } = recorder()
        const all = Array.from({ length: 40 }, (_, n) => String(n))
        const jobs = yield* Step.startMany(all.map((name) => ({ payload: { name }, inOrder })))
        yield* Effect.andThen(startWorker([step]), jobs.at(-1).result)
        expect(names()).toEqual(all)
      },
      { wrap: failingOnce(isStored) }
    )
})

it("keeps keys in order while three engines start, run and terminate their jobs on PostgreSQL", async () => {
  const [keys, each, place] = [["a", "b", "c", "d"], 25, { url: inject("postgresUrl"), schema: newSchema() }]
  const [running, overlaps, began] = [new Set(), [], []]
  const step = Step.implement(({ name }) =>
    Effect.acquireUseRelease(
      Effect.sync(() => (running.has(name[0]) && overlaps.push(name), running.add(name[0]), began.push(name))),
      () => Effect.sleep(1),
      () => Effect.sync(() => running.delete(name[0]))
    )
  )
  const layer = () => Layer.provideMerge(Worker.layer({ handlers: [step] }), Postgres.layer(place))
  const engines = [0, 1, 2].map(() => ManagedRuntime.make(layer()))
  const startAll = (engine) => (key) =>
    Effect.forEach(Array(each), (_, n) => {
      const name = `${key} ${engine} ${String(n).padStart(2, "0")}`
      const started = Step.start({ name }, { id: name, inOrder: key })
      return n % 5 === 2 ? Effect.tap(started, () => Runs.terminate(name)) : started
    }).pipe(Effect.flatMap((jobs) => jobs.at(-1).result))
  await Promise.all(
    engines.map((engine, index) => engine.runPromise(Effect.forEach(keys, startAll(index), { concurrency: 4 })))
  ).finally(() => Promise.all(engines.map((engine) => engine.dispose())))
  const byStarter = [...Map.groupBy(began, (name) => name.slice(0, 3)).values()]
  expect({ overlaps, kept: began.filter((name) => Number(name.slice(-2)) % 5 !== 2).length, byStarter }).toEqual({
    overlaps: [],
    kept: 240,
    byStarter: byStarter.map((names) => names.toSorted())
  })
})

it("stores no key in clear in an encrypted store", async () => {
  const filename = `${folderWith()}/pulse.db`
  const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }
  const describe = (options) =>
    Effect.runPromise(Effect.provide(Runs.describe("second"), Sqlite.layer({ filename, ...options })))
  const starts = ["first", "second"].map((id) => ({ payload: 0, id, inOrder: "ann@example.com" }))
  await Effect.runPromise(Effect.provide(Nap.startMany(starts), Sqlite.layer({ filename, encryption })))
  expect({
    isInFile: readFileSync(filename).includes("ann@example.com"),
    withKey: (await describe({ encryption })).inOrder,
    without: (await describe({})).inOrder
  }).toMatchObject({
    isInFile: false,
    withKey: { key: "ann@example.com", behind: { id: "first" } },
    without: { key: "(encrypted with key a)", behind: { id: "first" } }
  })
})
