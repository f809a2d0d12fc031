// The same cases on every engine, through the public API and on the real clock.
import { NodeServices } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, ErrorReporter, Fiber, Layer, ManagedRuntime, Option, Redacted, References, Stream } from "effect"
import { Diagnosis, Engine, RetryPolicy, Runs, Schedules, TaskList, Worker } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"
import * as Temporal from "effect-pulse/Temporal"
import { TestEngine } from "effect-pulse/testing"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { afterAll, beforeAll, describe, inject, it } from "vitest"
import { Engine as EngineTag } from "../../src/runtime/contract/service.ts"
import { root } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"
import { recordLogs, tags } from "../support/world.ts"
import { Act, Add, Call, Close, handlers, Keyed, longKey, Note, SoldOut, Stage, Story, Sum, Tab } from "./workflows.ts"
import { book, ownDatabase } from "./database.ts"
import { safeDefaults } from "./defaults.ts"
import { chore, resumes } from "./resumes.ts"
import { debounces, restarts } from "./debounces.ts"
import { feedHandlers, feeds } from "./feeds.ts"
import { lines } from "./lines.ts"
import { limits } from "./limits.ts"
import { operating, operatingHandlers } from "./operating.ts"

const folder = mkdtempSync(`${tmpdir()}/pulse-`)
afterAll(() => rmSync(folder, { recursive: true }))

const on = (engine) => (options) =>
  Layer.provideMerge(Worker.layer({ ...options, handlers: [...handlers, ...options.handlers] }), engine())
const onTemporal = (more) => (options) =>
  Layer.provideMerge(
    Temporal.layerWorker({ ...options, ...more, workflows: new URL("workflows.ts", import.meta.url) }),
    Temporal.layer({ address: inject("temporalAddress") })
  )

const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }

const engines = {
  memory: on(() => Engine.layerMemory),
  SQLite: on(() => Sqlite.layer({ filename: `${folder}/pulse.db` })),
  "encrypted SQLite with no cache": (options) =>
    on(() => Sqlite.layer({ filename: `${folder}/other.db`, encryption }))({ ...options, cachedRuns: 0 }),
  PostgreSQL: on(() => Postgres.layer({ url: inject("postgresUrl"), schema: newSchema() })),
  Temporal: onTemporal({}),
  "Temporal with no cache": onTemporal({ cachedRuns: 0 })
}

describe.each(Object.entries(engines))("on %s", (engine, makeLayer) => {
  const taskList = engine
  const seen = []
  const logs = recordLogs()
  const act = Act.implement(({ does, tag }, { checkpoint, heartbeat, idempotencyKey: key, number, run }) => {
    const action = does[Math.min(number, does.length) - 1]
    const note = (what) => seen.push({ tag, what, key, at: Date.now(), from: Option.getOrNull(checkpoint) })
    note(action === "run" ? run : action)
    const hang = Effect.onInterrupt(Effect.never, () => Effect.sync(() => note("interrupted")))
    if (action === "hang") return hang
    if (action === "linger")
      return Effect.onInterrupt(Effect.never, () =>
        Effect.delay(
          Effect.sync(() => note("stopped")),
          500
        )
      )
    if (action === "beat") return Effect.andThen(Effect.andThen(heartbeat(6, { flush: true }), heartbeat(7)), hang)
    if (action === "sold out") return new SoldOut({ at: new Date(5) })
    if (action === "bug") return Effect.die(new Error("A bug"))
    return /^\d{3}$/.test(action) ? Effect.fail({ status: Number(action) }) : Effect.succeed(action)
  })
  const reported = []
  const reporter = ErrorReporter.make(({ error, fiber }) =>
    reported.push({ run: fiber.getRef(References.CurrentLogAnnotations).run, stack: error.stack })
  )
  const services = [
    logs.layer,
    ErrorReporter.layer([reporter]),
    Layer.provide(RetryPolicy.layerDirectory(`${root}/examples/policies`), NodeServices.layer)
  ]
  const runtime = ManagedRuntime.make(
    Layer.provide(
      makeLayer({
        taskList,
        identity: "one",
        shutdownGrace: 0,
        handlers: [act, book, chore, ...feedHandlers, ...operatingHandlers(taskList)]
      }),
      services
    )
  )
  beforeAll(() => runtime.runPromise(Effect.void))
  afterAll(() => runtime.dispose())

  /** Each case has an id of its own, which also tags its attempts. */
  const test = (name, body) =>
    it.concurrent(name, ({ expect }) => {
      const tag = `${engine}: ${name}`
      const attempts = (own = tag) => seen.filter((entry) => entry.tag === own)
      const tools = {
        expect,
        tag,
        attempts,
        did: () => attempts().map(({ what }) => what),
        call: (does, options = {}, id = tag) => Call.execute({ tag: id, does, options }, { id, taskList }),
        start: (story, options) => Story.start({ story, tag }, { id: tag, taskList, ...options }),
        until: (check) =>
          Effect.repeat(Effect.delay(Effect.isEffect(check) ? check : Effect.sync(check), 100), { until: Boolean })
      }
      return runtime.runPromise(Effect.gen(() => body(tools)))
    })

  safeDefaults(test, taskList)
  describe("a resume", () => resumes(test, taskList))
  limits(test, taskList)
  describe("a feed", () => feeds(test, taskList))
  describe("inOrder", () => lines(test, taskList))
  restarts(test, taskList)
  debounces(test, taskList)
  operating(test, taskList)
  ownDatabase(test, taskList)

  test("retries as often as the policy says, after its waits and with one key", function* ({
    attempts,
    call,
    expect,
    tag
  }) {
    const error = yield* Effect.flip(call(["503"], { retry: { maxAttempts: 2, delay: 300, maxJitter: 100 } }))
    const waits = error.attempts.slice(0, 2).map(({ verdict }) => verdict.wait)
    const [a, b, c] = attempts()
    expect({
      attempts: attempts().length,
      distinctKeys: new Set(attempts().map(({ key }) => key)).size,
      code: error.code
    }).toEqual({ attempts: 3, distinctKeys: 1, code: "HTTP_503" })
    expect([waits[0] - 300, waits[1] - 600].every((jitter) => jitter >= 0 && jitter <= 100)).toBe(true)
    expect({ keptFirstWait: b.at - a.at >= waits[0] - 1, keptSecondWait: c.at - b.at >= waits[1] - 1 }).toEqual({
      keptFirstWait: true,
      keptSecondWait: true
    })
    expect((yield* Runs.history(tag)).flatMap(({ attempt }) => attempt?.verdict ?? [])).toEqual(
      error.attempts.map(({ verdict }) => verdict)
    )
    expect((yield* Diagnosis.ofRun(tag)).map(({ cause }) => cause)).toContain("RETRIED_IN_VAIN")
  })

  test("finds runs by their failure, a part of their id and their task list", function* ({ expect, tag, until }) {
    const [code, retry] = ["HTTP_507", { maxAttempts: 1, delay: 60_000, maxDelay: 60_000 }]
    const start = (id, options) =>
      Call.start({ tag: id, does: ["507", "done"], options }, { id: `${tag} ${id}`, taskList })
    const ids = (filter) =>
      Effect.map(Runs.list({ idContains: tag.slice(1), ...filter }), (runs) =>
        runs.map(({ id }) => id.slice(tag.length + 1))
      )
    const retrying = yield* start("retrying", { retry })
    yield* start("failed", { retry: { maxAttempts: 0 } })
    yield* start("lost", { taskList: `${taskList} nobody` })
    const counts = Effect.map(Runs.failures, (all) => all.find((each) => each.code === code))
    yield* until(
      Effect.map(
        Effect.all([ids({ code, status: "failed" }), ids({ code, status: "running" })]),
        (found) => found.flat().length === 2
      )
    )
    expect({
      matching: yield* ids({ activity: "Act", code, taskList }),
      otherActivity: yield* ids({ activity: "Other" }),
      otherTaskList: yield* ids({ taskList: "other" })
    }).toEqual({ matching: ["failed", "retrying"], otherActivity: [], otherTaskList: [] })
    expect({ lastFailure: (yield* Runs.describe(retrying.id)).lastFailure, counts: yield* counts }).toMatchObject({
      lastFailure: { activity: "Act", code, at: expect.closeTo(Date.now(), -5) },
      counts: { activity: "Act", retrying: 1 }
    })
    yield* until(Effect.map(ids({ waitingOn: `${taskList} nobody` }), (found) => String(found) === "lost"))
    expect((yield* Runs.retryNowAll({ code, taskList })).ids).toEqual([retrying.id])
    expect({ result: yield* retrying.result, lastFailure: (yield* Runs.describe(retrying.id)).lastFailure }).toEqual({
      result: "done",
      lastFailure: undefined
    })
  })

  test("decides by the six rules", function* ({ call, expect, tag }) {
    const cases = [
      ["404", { retryableErrorCodes: [404] }],
      ["503", { retryableErrorCodes: [503], nonRetryableErrorCodes: [503] }],
      ["401", { retryableErrorCodes: [401], nonRetryableCategories: ["AUTHENTICATION"] }],
      ["503", { nonRetryableCategories: ["SERVICE_UNAVAILABLE"] }],
      ["422", { retryableCategories: ["VALIDATION"] }],
      ["429", {}]
    ]
    const fail = ([status, lists], index) =>
      Effect.flip(call([status], { retry: { maxAttempts: 1, delay: 0, maxJitter: 0, ...lists } }, `${tag} ${index}`))
    const errors = yield* Effect.forEach(cases, fail, { concurrency: 6 })
    expect(errors.map(({ attempts }) => ({ rule: attempts[0].verdict.rule, attempts: attempts.length }))).toEqual([
      { rule: 1, attempts: 1 },
      { rule: 2, attempts: 1 },
      { rule: 3, attempts: 2 },
      { rule: 4, attempts: 1 },
      { rule: 5, attempts: 2 },
      { rule: 6, attempts: 2 }
    ])
  })

  test("takes a named policy, passes typed errors, and repeats neither a bug nor atMostOnce work", function* ({
    attempts,
    call,
    expect,
    tag
  }) {
    expect(yield* call(["401", "in"], { retry: "login" })).toBe("in")
    expect(yield* Effect.flip(call(["sold out"], {}, `${tag} 1`))).toEqual(new SoldOut({ at: new Date(5) }))
    expect((yield* Effect.flip(call(["bug"], {}, `${tag} 2`))).reason.stack).toContain("A bug")
    yield* Effect.flip(call(["503"], { atMostOnce: true }, `${tag} 3`))
    expect([1, 2, 3].map((n) => attempts(`${tag} ${n}`).length)).toEqual([1, 1, 1])
    expect(logs.lines.filter((line) => line.startsWith(`Run "${tag} 2" failed`))).toHaveLength(1)
    expect(reported.filter(({ run }) => run === `${tag} 2`)).toMatchObject([
      { stack: expect.stringContaining("behaviour.test.ts") }
    ])
  })

  test("interrupts at startToClose and at a heartbeat timeout, and carries the checkpoint on", function* ({
    attempts,
    call,
    did,
    expect,
    tag
  }) {
    expect(yield* call(["beat", "hang", "done"], { timeouts: { heartbeat: 1500 } })).toBe("done")
    expect({ did: did(), checkpoints: attempts().map(({ from }) => from) }).toEqual({
      did: ["beat", "interrupted", "hang", "interrupted", "done"],
      checkpoints: [null, null, 7, 7, 7]
    })
    const error = yield* Effect.flip(call(["hang"], { timeouts: { startToClose: 200 } }, `${tag} 1`))
    expect(error.attempts.map(({ cause }) => cause._tag)).toEqual(Array(3).fill("StartToCloseTimeout"))
  })

  test("stops at scheduleToClose, at scheduleToStart and at the run's timeout", function* ({
    call,
    expect,
    start,
    tag
  }) {
    const all = [
      call(["hang"], { timeouts: { scheduleToClose: 3000 } }, `${tag} 1`),
      call(["a"], { taskList: "nobody", timeouts: { scheduleToStart: 500 } }, `${tag} 2`),
      Effect.flatMap(start("signals", { timeout: 2000 }), ({ result }) => result)
    ]
    const errors = yield* Effect.forEach(all, Effect.flip, { concurrency: 3 })
    expect(errors.map(({ reason }) => ({ reason: reason._tag, timeout: reason.timeout }))).toEqual([
      { reason: "ScheduleToCloseTimeout", timeout: 3000 },
      { reason: "ScheduleToStartTimeout", timeout: 500 },
      { reason: "TimedOut", timeout: 2000 }
    ])
    expect({
      secondRun: (yield* Diagnosis.ofRun(`${tag} 2`))[0].cause,
      firstRun: (yield* Diagnosis.ofRun(tag))[0].cause
    }).toEqual({ secondRun: "MISSING_POLLERS", firstRun: "WORKFLOW_TIMED_OUT" })
  })

  test("races, draws the same random numbers on replay, and exports", function* ({ expect, start, tag }) {
    expect(yield* (yield* start("concurrency")).result).toEqual({ winner: "timer", isSameDraw: true, isPatched: true })
    yield* TestEngine.replay(handlers, yield* Runs.exportHistory(tag))
    expect(tags(yield* Runs.history(tag))).toEqual(
      expect.arrayContaining(["TimerFired", "ActivityCancelled", "RunEnded"])
    )
  })

  test("cancels the attempt before the finalizer runs", function* ({ did, expect, start, tag, until }) {
    const run = yield* start("cancellation")
    yield* until(() => did().length > 0)
    expect((yield* Runs.describe(tag)).activities).toMatchObject([{ activity: "Act", state: "running", worker: "one" }])
    expect({
      cancelled: yield* Runs.cancel(tag, { note: "no need" }),
      reason: (yield* Effect.flip(run.result)).reason
    }).toEqual({ cancelled: true, reason: { _tag: "Cancelled", note: "no need" } })
    expect({ did: did(), status: (yield* Runs.describe(tag)).status, cancelledAgain: yield* Runs.cancel(tag) }).toEqual(
      { did: ["hang", "interrupted", "tidy"], status: "cancelled", cancelledAgain: false }
    )
  })

  test("terminates with no finalizer", function* ({ did, expect, start, tag, until }) {
    const run = yield* start("cancellation")
    yield* Effect.andThen(
      until(() => did().length > 0),
      Runs.terminate(tag, { note: "now" })
    )
    yield* until(() => did().length > 1)
    expect({ reason: (yield* Effect.flip(run.result)).reason, did: did() }).toEqual({
      reason: { _tag: "Terminated", note: "now" },
      did: ["hang", "interrupted"]
    })
  })

  test("compensates last first", function* ({ did, expect, start }) {
    expect({ error: (yield* Effect.flip((yield* start("compensation")).result))._tag, did: did() }).toEqual({
      error: "SoldOut",
      did: ["a", "b", "sold out", "undo b", "undo a"]
    })
  })

  test("takes signals in order and each key once", function* ({ expect, start, tag }) {
    const run = yield* start("signals", { delay: 300 })
    for (const [value, key] of [
      [1, "a"],
      [1, "a"],
      [2, "b"]
    ])
      yield* Note.send(tag, value, { key })
    expect(yield* run.result).toEqual({ first: 1, second: 2, third: null, rest: [] })
    yield* Note.send(tag, 2, { key: "b" })
    const errors = yield* Effect.forEach([Note.send(tag, 3), Note.send("nobody", 3)], Effect.flip)
    expect(errors.map(({ reason }) => reason._tag)).toEqual(["AlreadyEnded", "NotFound"])
  })

  test("starts or signals, continues as new, and hears from another run", function* ({ expect, tag }) {
    const id = `${tag} sum`
    const [run] = yield* Effect.forEach([1, 2, 1, 3], (value) =>
      Sum.startOrSignal(10, { id, taskList, signal: Note, value, key: `${value}` })
    )
    yield* Story.execute({ story: "sender", tag: id }, { taskList })
    expect({
      result: yield* run.result,
      again: yield* Sum.execute(10, { id }),
      payload: (yield* Runs.describe(id)).payload
    }).toEqual({ result: 20, again: 20, payload: 20 })
  })

  test("gives the results and typed errors of children", function* ({ expect, start, tag }) {
    const run = yield* start("children")
    const events = tags(yield* Stream.runCollect(Runs.follow(tag)))
    expect({
      result: yield* run.result,
      childrenEnded: events.filter((each) => each === "ChildEnded").length,
      lastEvent: events.at(-1)
    }).toEqual({ result: ["one", 5], childrenEnded: 2, lastEvent: "RunEnded" })
  })

  test("cancels a child with its parent, unless it is detached", function* ({ did, expect, start, tag, until }) {
    const run = yield* start("parent")
    yield* Effect.all([until(() => did().length > 0), Runs.cancel(tag), Effect.flip(run.result)])
    const [child, free] = yield* Effect.forEach([`${tag} child`, `${tag} free`], Runs.describe)
    expect({ did: did(), childStatus: child.status, parent: child.parent, detachedStatus: free.status }).toEqual({
      did: ["hang", "interrupted", "tidy"],
      childStatus: "cancelled",
      parent: tag,
      detachedStatus: "running"
    })
  })

  test("runs a block on one worker, and logs once", function* ({ expect, start, tag }) {
    const [block, logged] = [yield* start("block"), yield* start("logs", { id: `${tag} 1` })]
    expect({
      block: yield* block.result,
      logged: yield* logged.result,
      logLines: logs.lines.filter((line) => line === `before ${tag}`).length
    }).toEqual({ block: ["a", "b"], logged: "a", logLines: 1 })
  })

  test("attaches to an id, refuses another payload, and restarts what has failed", function* ({
    attempts,
    call,
    expect,
    tag,
    until
  }) {
    const id = `${tag} '\\"`
    const start = (does, ifExists) =>
      Effect.flip(Call.execute({ tag: id, does, options: {} }, { id, ifExists, taskList }))
    const errors = [
      yield* Effect.flip(call(["404"], {}, id)),
      yield* start(["404"]),
      yield* start(["b"]),
      yield* start(["404"], "fail"),
      yield* start(["410"], "restartIfFailed")
    ]
    expect({ errors: errors.map((error) => error.code ?? error.reason._tag), attempts: attempts(id).length }).toEqual({
      errors: ["HTTP_404", "HTTP_404", "AlreadyExists", "AlreadyExists", "HTTP_410"],
      attempts: 2
    })
    const filter = { idPrefix: id, status: "failed", workflow: "Call", since: Date.now() - 600_000 }
    const [first, second] = yield* until(Effect.map(Runs.list(filter), (runs) => runs.length === 2 && runs))
    expect(yield* Runs.list({ ...filter, after: first.key })).toEqual([second])
  })

  test("gives a call the idempotency key that it names", function* ({ attempts, call, expect }) {
    yield* call(["503", "done"], { idempotencyKey: "invoice 7" })
    expect(attempts().map(({ key }) => key)).toEqual(["invoice 7", "invoice 7"])
  })

  test("stores a value as it was given, or refuses it", function* ({ expect, start }) {
    expect(yield* (yield* start("values")).result).toEqual({
      refusal:
        'its payload does not fit its Schema: a value of type string at ["code"] would arrive as a value of type bigint',
      keys: ["code"],
      next: "a"
    })
  })

  test("records the step that a run fails by", function* ({ expect, start, tag }) {
    yield* Effect.flip((yield* start("compensation")).result)
    expect((yield* Runs.describe(tag)).outcome).toMatchObject({ _tag: "Failed", step: 3 })
  })

  test("runs an activity as a job, which is retried, listed and cancelled like any run", function* (tools) {
    const { did, expect, tag, until } = tools
    const job = (id, ...does) => Act.start({ tag: id, does }, { id, taskList, priority: 2, fairness: "é".repeat(99) })
    expect({ result: yield* (yield* job(tag, "503", "done")).result, did: did() }).toEqual({
      result: "done",
      did: ["503", "done"]
    })
    expect(yield* Runs.describe(tag)).toMatchObject({ workflow: "Act", job: true, taskList, priority: 2 })
    yield* until(Effect.map(Runs.list({ workflow: "Act" }), (runs) => runs.some(({ id, job }) => id === tag && job)))
    yield* job(`${tag} 1`, "sold out")
    expect(yield* Effect.flip(Act.result(`${tag} 1`))).toEqual(new SoldOut({ at: new Date(5) }))
    const hanging = yield* job(`${tag} 2`, "hang")
    yield* Effect.andThen(
      until(() => tools.attempts(hanging.id).length > 0),
      Runs.cancel(hanging.id)
    )
    expect((yield* Effect.flip(hanging.result)).reason._tag).toBe("Cancelled")
  })

  test("starts many jobs, and gives them in order", function* ({ expect, tag }) {
    const starts = ["a", "b", "a"].map((name) => ({ payload: { tag, does: [name] }, id: `${tag} ${name}`, taskList }))
    const jobs = yield* Act.startMany(starts)
    expect(yield* Effect.forEach(jobs, ({ result }) => result)).toEqual(["a", "b", "a"])
  })

  test("starts a job from a body, and hands priority and fairness down", function* ({ expect, start, tag }) {
    expect(yield* (yield* start("job", { priority: 1, fairness: "acme" })).result).toBe("done")
    const scheduled = (yield* Runs.history(`${tag} job`)).find(({ _tag }) => _tag === "ActivityScheduled")
    expect(scheduled).toMatchObject({ priority: 4, fairness: "acme" })
  })

  test("answers requests once for each key, and shows a state, across continueAsNew and after the end", function* ({
    did,
    expect,
    tag,
    until
  }) {
    const { result } = yield* Tab.start({ tag, sum: 0 }, { id: tag, taskList })
    const add = (n, key) => Add.execute(tag, n, { key })
    yield* until(Effect.map(Stage.get(tag), Option.isSome))
    const stages = yield* Effect.forkChild(Stream.runCollect(Stage.changes(tag)))
    expect({ refused: yield* Effect.flip(add(-1, "no")), repeated: yield* add(1, "first") }).toEqual({
      refused: new SoldOut({ at: new Date(5) }),
      repeated: 1
    })
    expect((yield* Effect.all([add(2), add(2), add(2)], { concurrency: 3 })).sort()).toEqual([3, 5, 7])
    expect({ repeated: yield* add(1, "first"), stage: yield* Stage.get(tag) }).toEqual({
      repeated: 1,
      stage: Option.some(7)
    })
    expect({ answer: yield* add(3, "last"), result: yield* result, steps: did().length }).toEqual({
      answer: 10,
      result: 10,
      steps: 5
    })
    expect({
      first: yield* add(1, "first"),
      last: yield* add(3, "last"),
      refused: (yield* Effect.flip(add(-1, "no")))._tag
    }).toEqual({ first: 1, last: 10, refused: "SoldOut" })
    expect((yield* Effect.flip(add(1))).reason._tag).toBe("AlreadyEnded")
    const seen = yield* Fiber.join(stages)
    expect({ last: seen.at(-1), seen }).toEqual({ last: 10, seen: [...new Set(seen)].sort((a, b) => a - b) })
    expect(yield* Runs.describe(tag)).toMatchObject({ labels: { tab: tag }, states: { Stage: 10 } })
  })

  test("hands labels to children and attempts, and lists by them", function* ({ did, expect, start, tag, until }) {
    const labels = { tenant: tag, stage: "it's 50% 語" }
    expect(yield* (yield* start("labels", { labels: { tenant: tag } })).result).toEqual({
      labels,
      shouldContinueAsNew: false
    })
    expect(did()).toEqual([{ id: `${tag} child`, workflow: "Call", labels }])
    yield* until(Effect.map(Runs.list({ labels }), (runs) => runs.length === 2))
    expect(yield* Runs.list({ labels: { ...labels, stage: "it's" } })).toEqual([])
  })

  test("takes several signals in their order", function* ({ expect, start, tag }) {
    const { result } = yield* start("any", { delay: 500 })
    yield* Effect.all([Note.send(tag, 1), Close.send(tag), Note.send(tag, 2)])
    expect(yield* result).toEqual(["Note", "Close", "Note"])
  })

  test("follows every event across continueAsNew", function* ({ expect, tag }) {
    yield* Sum.start(0, { id: tag, taskList })
    const send = Effect.forEach([1, 2, 3, 4, 0], (n) => Note.send(tag, n))
    const events = Stream.tap(Runs.follow(tag), ({ _tag }) => (_tag === "RunStarted" ? send : Effect.void))
    const continued = (yield* Stream.runCollect(events)).filter(({ _tag }) => _tag === "ContinuedAsNew")
    expect(continued.map(({ payload }) => payload)).toEqual([1, 3, 6, 10])
  })

  test("creates, pauses, triggers and backfills a schedule at run time", function* ({ did, expect, tag, until }) {
    const name = engine.replaceAll(" ", "-")
    yield* Schedules.create(name, {
      workflow: Call,
      cron: "@yearly",
      taskList,
      overlap: "allow",
      payload: { tag, does: ["done"] }
    })
    yield* Schedules.pause(name)
    const ids = [
      yield* Schedules.trigger(name),
      ...(yield* Schedules.backfill(name, { from: "2020-01-01", to: "2021-01-01" }))
    ]
    yield* until(() => did().length === 3)
    expect(yield* Effect.forEach(ids, Call.result)).toEqual(["done", "done", "done"])
    yield* until(Effect.map(Schedules.list, (all) => all.find((each) => each.name === name)?.paused))
    expect(yield* Schedules.remove(name)).toBe(true)
  })

  test("starts and signals a run through an outbox", function* ({ expect, tag, until }) {
    const outbox = Layer.provide(Outbox.layer(), SqliteClient.layer({ filename: ":memory:" }))
    const rows = Effect.all([
      Outbox.start(Sum, 1, { id: tag, taskList }),
      Outbox.signal(Note, tag, 2),
      Outbox.signal(Note, tag, 0)
    ])
    const ended = until(Effect.orElseSucceed(Sum.result(tag), () => false))
    expect(yield* Effect.provide(Effect.andThen(rows, ended), outbox)).toBe(3)
  })

  test("takes a signal with a receipt once, and carries no key for it", function* ({ expect, tag, until }) {
    const own = yield* EngineTag
    const send = (number, value = 1) => {
      const receipt = { sender: tag, number, settledBelow: "", at: Date.now() }
      return own.signal({ to: tag, signal: "Note", value, key: number, keyless: true, receipt })
    }
    yield* Effect.all([Sum.start(0, { id: tag, taskList }), Note.send(tag, 100, { key: "own" }), send("1"), send("2")])
    yield* until(Effect.map(Runs.describe(tag), ({ payload }) => payload === 102))
    expect((yield* Runs.history(tag))[1].keys).toEqual(engine.startsWith("Temporal") ? ["Note\town"] : [])
    yield* Effect.all([send("1"), send("2"), Note.send(tag, 100, { key: "own" }), send("3", 0)])
    expect(yield* Effect.tap(Sum.result(tag), send("1"))).toBe(102)
  })

  // A store has no limit that more keys would reach.
  if (engine === "Temporal")
    test("carries more than a thousand keys over continueAsNew", function* ({ expect, tag, until }) {
      yield* Keyed.start(0, { id: tag, taskList })
      yield* until(Effect.map(Runs.describe(tag), ({ payload }) => payload === 1500))
      yield* Effect.all([Note.send(tag, 7), Note.send(tag, 1, { key: longKey(0) }), Note.send(tag, 0)])
      expect(yield* Keyed.result(tag)).toBe(1507)
    })

  test("skips a backoff", function* ({ call, expect, tag, until }) {
    const skip = until(Effect.orElseSucceed(Runs.retryNow(tag), () => false))
    expect(
      yield* Effect.all(
        { result: call(["503", "done"], { retry: { delay: 3_600_000 } }), skipped: skip },
        { concurrency: 2 }
      )
    ).toEqual({ result: "done", skipped: true })
  })

  test("parks a body that waits for a promise, and describes its list", function* ({ expect, start, tag, until }) {
    yield* Effect.andThen(start("promise"), until(Effect.map(Runs.describe(tag), ({ status }) => status === "parked")))
    expect(yield* Diagnosis.ofRun(tag)).toMatchObject([
      { cause: "RUN_PARKED", evidence: expect.stringContaining("such as a promise") }
    ])
    yield* until(Effect.map(Runs.count({ status: "parked", idPrefix: tag }), (count) => count === 1))
    expect((yield* Diagnosis.ofTaskList(taskList)).map(({ cause }) => cause)).toContain("RUN_PARKED")
    expect({
      terminated: yield* Runs.terminate(tag),
      workers: (yield* TaskList.describe(taskList)).workers.map(({ identity }) => identity),
      problems: (yield* Engine.health).problems
    }).toEqual({ terminated: true, workers: ["one"], problems: [] })
  })
})
