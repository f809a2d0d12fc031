// Each bound of Temporal's server is kept to, or met with a refusal of our own. None terminates a run or holds it up.
import { Client, Connection, WorkflowClient } from "@temporalio/client"
import { Effect, Layer, Logger, ManagedRuntime, Option, Schedule } from "effect"
import { Runs, Schedules, Signal, Worker } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { afterAll, beforeAll, inject, it, vi } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { bounds } from "../../src/temporal/protocol/bounds.ts"
import { followerType } from "../../src/temporal/protocol/resumeOrder.ts"
import { Alert, Approve, Bad, Bounded, Go, Good, Ship, Text, Work } from "./boundsWorkflows.ts"
import { startFront } from "./front.ts"

const [address, taskList] = [inject("temporalAddress"), "bounds"]
const [done, seen] = [[], []]
const alert = Alert.implement((ended) =>
  Effect.andThen(
    Effect.sync(() => seen.push(ended)),
    Effect.die("It fails too.")
  )
)
const work = Work.implement(({ gives = 0, saves, text }, { heartbeat }) => {
  done.push(text.slice(0, 100))
  if (text === "fail") return Effect.fail({ status: 404 })
  if (text === "down") return Effect.fail({ status: 502 })
  return saves
    ? Effect.andThen(heartbeat("c".repeat(saves), { flush: true }), Effect.never)
    : Effect.succeed("r".repeat(gives))
})
const workflows = new URL("boundsWorkflows.ts", import.meta.url)
const workerOn = (list) =>
  Temporal.layerWorker({ taskList: list, workflows, shutdownGrace: 0, handlers: [work, alert] })
const runtime = ManagedRuntime.make(
  Layer.provide(Layer.provideMerge(workerOn(taskList), Temporal.layer({ address })), Logger.layer([]))
)
const connection = Connection.lazy({ address })
const native = new Client({ connection })
beforeAll(() => runtime.runPromise(Effect.void))
afterAll(() => Promise.all([runtime.dispose(), connection.close()]))

const until = (check) => Effect.repeat(Effect.delay(check, 100), { until: Boolean })
const reasonOf = (effect) => Effect.map(Effect.flip(effect), ({ reason }) => reason)

/** Each case has its name as the id of its run. */
const test = (name, body) =>
  it.concurrent(name, ({ expect }) => {
    const start = (story, more, options) => Bounded.start({ story, ...more }, { id: name, taskList, ...options })
    const result = (story) => Effect.flatMap(start(story), (run) => run.result)
    const reaches = (story) => until(Effect.map(Runs.describe(name), ({ payload }) => payload.story === story))
    return runtime.runPromise(Effect.gen(() => body({ expect, id: name, reaches, result, start })))
  })

test("keeps any number of early requests, also over continueAsNew and with no worker", function* ({
  expect,
  id,
  start
}) {
  const run = yield* start("approve", { next: "ship" }, { taskList: id })
  const ship = (n) => Ship.execute(id, n, { key: `${n}` })
  const stored = Effect.map(Runs.history(id), (events) => events.filter(({ request }) => request).length)
  const numbers = Array.from({ length: 12 }, (_, n) => n)
  // Each caller goes away once its request is stored.
  for (const n of numbers) yield* Effect.raceFirst(ship(n), Effect.repeat(stored, { until: (count) => count > n }))
  const [approved, shipped] = yield* Effect.provide(Effect.all([Approve.execute(id, 0), run.result]), workerOn(id))
  expect({ approved, shipped, again: yield* ship(3) }).toEqual({
    approved: "approved",
    shipped: numbers.map(String),
    again: "3"
  })
})

test("shares a request's key with Temporal's own update", function* ({ expect, id, start }) {
  yield* start("ship")
  const update = () => native.workflow.getHandle(id).executeUpdate("Ship", { updateId: "Ship/a", args: [7] })
  expect({ answer: yield* Effect.promise(update), repeated: yield* Ship.execute(id, 7, { key: "a" }) }).toEqual({
    answer: "7",
    repeated: "7"
  })
  expect((yield* reasonOf(Ship.execute(id, 8, { key: "a" })))._tag).toBe("KeyReused")
})

test("spreads large answers and a large result over workflow tasks", function* ({ expect, id, start }) {
  const run = yield* start("large answers", {}, { delay: 500 })
  const ship = Ship.execute(id, 1_500_000)
  const texts = yield* Effect.all([ship, ship, ship, run.result], { concurrency: 4 })
  expect(texts.map(({ length }) => length)).toEqual(Array(4).fill(1_500_000))
})

test("refuses states beyond 2 MB in all, and keeps large ones out of listings", function* ({
  expect,
  id,
  reaches,
  start
}) {
  const run = yield* start("states", { next: "end" })
  const seen = Effect.gen(function* () {
    const memo = () =>
      native.workflow
        .getHandle(id)
        .describe()
        .then((found) => JSON.stringify(found.memo))
    yield* until(Effect.map(Effect.promise(memo), (json) => json.includes("Small") && json.length < 1000))
    return {
      good: Option.getOrThrow(yield* Good.get(id)).length,
      bad: yield* Bad.get(id),
      small: (yield* Runs.describe(id)).states.Small
    }
  })
  const expected = { good: 1_100_000, bad: Option.none(), small: expect.stringContaining("above the limit of 2000000") }
  expect(yield* seen).toEqual(expected)
  yield* Effect.all([Go.send(id), reaches("end"), Go.send(id), run.result])
  expect(yield* seen).toEqual(expected)
})

test("refuses labels and names that Temporal would not take", function* ({ expect, id, result, start }) {
  const tooLong = expect.stringContaining("at most 1000 bytes")
  expect(yield* result("names")).toEqual([expect.stringContaining("its labels take"), tooLong, tooLong, tooLong])
  const refused = [start("end", {}, { id: `${id} 2`, taskList: "é".repeat(600) }), Signal.make("__temporal_x").send(id)]
  expect(yield* Effect.forEach(refused, reasonOf)).toMatchObject([{ _tag: "Invalid" }, { _tag: "Invalid" }])
})

it("refuses an id that a cluster on PostgreSQL could not store, for a start and for a child", async ({ expect }) => {
  const [front, list] = [await startFront(), "short ids"]
  // Field 7 of the reply is the name of the cluster's database.
  front.replyTo.GetClusterInfo = Buffer.concat([Buffer.of((7 << 3) | 2, 10), Buffer.from("postgres12")])
  const program = Effect.all({
    start: Effect.map(Effect.flip(Bounded.start({ story: "end" }, { id: "x".repeat(256) })), ({ message }) => message),
    child: Bounded.execute({ story: "long id" }, { id: "é".repeat(255), taskList: list })
  })
  const layer = Layer.provideMerge(workerOn(list), Temporal.layer({ address: front.address }))
  const tooLong = expect.stringContaining("holds 255 characters")
  expect(await Effect.runPromise(Effect.provide(program, layer))).toEqual({ start: tooLong, child: tooLong })
})

test("runs steps that are too large for one workflow task, and replays them", function* ({ expect, id, result }) {
  expect(yield* result("large steps")).toBe(3)
  // A query of a closed run replays it.
  expect(yield* Effect.promise(() => native.workflow.getHandle(id).query("__stack_trace"))).toBeTypeOf("string")
})

test("holds back the activities beyond those that may be open", function* ({ expect, id, start }) {
  const run = yield* start("many steps")
  const pending = () =>
    native.workflow
      .getHandle(id)
      .describe()
      .then(({ raw }) => raw.pendingActivities.length)
  yield* until(Effect.map(Effect.promise(pending), (count) => count === 20))
  expect(yield* Effect.andThen(Go.send(id), run.result)).toBe("went on")
})

test("refuses the children beyond those that may be open", function* ({ expect, result }) {
  expect(yield* result("many children")).toContain("may have 10 open children")
})

test("refuses a resume that has no room to follow its children", function* ({ expect, id, result }) {
  yield* Effect.flip(result("detached children"))
  expect((yield* reasonOf(Runs.resume(id))).message).toContain("counts its 6 open children again")
})

test("follows a detached child through resumes, whatever becomes of its followers", function* ({ expect, id, result }) {
  yield* Effect.flip(result("detached child"))
  yield* Effect.andThen(Runs.resume(id), Effect.flip(Bounded.result(id)))
  yield* Runs.resume(id, { retry: { delay: "1 hour", maxDelay: "1 hour" } })
  yield* until(Effect.map(Runs.describe(id), ({ activities }) => activities[0]?.state === "backoff"))
  const { pendingChildren } = (yield* Effect.promise(() => native.workflow.getHandle(id).describe())).raw
  const followers = pendingChildren.filter(({ workflowTypeName }) => workflowTypeName === followerType)
  const newest = followers.toSorted((a, b) => b.initiatedId - a.initiatedId)[0].workflowId
  yield* Effect.retry(Runs.terminate(newest), Schedule.spaced(50))
  const hasHeard = ({ events }) =>
    events.some(
      (event) => event.childWorkflowExecutionTerminatedEventAttributes?.workflowExecution.workflowId === newest
    )
  yield* until(Effect.promise(() => native.workflow.getHandle(id).fetchHistory().then(hasHeard)))
  yield* Go.send(`${id} 0`)
  expect(yield* Bounded.result(id)).toBe(null)
  const ends = (yield* Runs.history(id)).filter(({ _tag }) => _tag === "ChildEnded")
  expect(ends.map(({ outcome }) => outcome._tag)).toEqual(["Succeeded"])
})

test("cancels a body whose history is nearly full", function* ({ expect, id, result }) {
  expect(yield* reasonOf(result("long history"))).toEqual({ _tag: "HistoryTooLong", limit: 400 })
  expect((yield* Runs.describe(id)).ownCode).toBe("HISTORY_TOO_LONG")
  expect(done).toContain(`tidy ${id}`)
})

test("ends a run whose finalizers fill its history", function* ({ expect, result }) {
  expect(yield* reasonOf(result("endless finalizer"))).toEqual({ _tag: "HistoryTooLong", limit: 1000 })
})

it("refuses the results, signals and checkpoints that would burst a run", async ({ expect, onTestFinished }) => {
  const real = { ...bounds }
  onTestFinished(() => void Object.assign(bounds, real))
  Object.assign(bounds, { historyWith: { signal: 50_000, result: 500_000 }, checkpoints: 10_000 })
  const flood = Effect.gen(function* () {
    const { id } = yield* Bounded.start({ story: "end" }, { taskList: "nobody" })
    const send = Text.send(id, "x".repeat(20_000))
    const refused = yield* reasonOf(Effect.all([send, send, send], { concurrency: 3 }))
    yield* Effect.andThen(Go.send(id), Runs.terminate(id))
    return refused
  })
  const [results, checkpoints] = ["large results", "checkpoints"].map((story) =>
    Bounded.execute({ story }, { taskList })
  )
  expect(await runtime.runPromise(Effect.all({ flood, results, checkpoints }, { concurrency: 3 }))).toMatchObject({
    flood: { _tag: "PayloadTooLarge", what: "signal" },
    results: expect.stringMatching(/result.*above the limit/),
    checkpoints: expect.stringMatching(/checkpoint.*above the limit/)
  })
})

test("stores an error of any length that fits", function* ({ expect, result }) {
  expect((yield* Effect.flip(result("long error"))).length).toBe(1_500_000)
})

test("carries unread signals beyond 2 MB over continueAsNew, in order", function* ({ expect, id, reaches, start }) {
  const run = yield* start("end", { next: "wait, then read" })
  for (const letter of "abc") yield* Text.send(id, letter.repeat(900_000), { key: letter })
  yield* Effect.all([Go.send(id), reaches("wait, then read"), Text.send(id, "f"), Go.send(id)])
  expect(yield* run.result).toBe("abcf")
})

test("lets no signal overtake those that an ended run has left unread", function* ({ expect, id, start }) {
  const run = yield* start("end")
  const send = (value) => Bounded.startOrSignal({ story: "initials" }, { id, taskList, signal: Text, value })
  yield* Effect.all([send("a"), send("b"), Go.send(id), run.result])
  const next = yield* send("c")
  expect(yield* next.result).toMatch(/^abc?$/)
})

test("parks a run whose forwarded signals are overdue, until they come or are given up", function* ({ expect, id }) {
  const goOn = Effect.fnUntraced(function* (name, repair) {
    const workflowId = `${id} ${name}`
    const args = [{ story: "initials" }, { format: 3, owed: { from: "earlier", count: 1 } }]
    const options = { workflowId, taskQueue: taskList, workflowTaskTimeout: "1 second", args }
    yield* Effect.promise(() =>
      native.workflow.signalWithStart("Bounded", { ...options, signal: "Text", signalArgs: ["b"] })
    )
    const parked = yield* until(Effect.map(Runs.describe(workflowId), (run) => run.parked))
    expect(parked).toMatch(/^It lacks 1 of the signals .* by the reference earlier\.$/)
    return yield* Effect.andThen(
      repair(workflowId),
      Effect.catch(Bounded.result(workflowId), ({ reason }) => Effect.succeed(reason._tag))
    )
  })
  const forward = (to) =>
    Effect.promise(() => native.workflow.getHandle(to).signal("Text", "a", null, 0, null, { turn: ["earlier", 0] }))
  const runs = {
    late: goOn("late", forward),
    discarded: goOn("discarded", (to) => Runs.discardSignal(to, "earlier")),
    cancelled: goOn("cancelled", Runs.cancel)
  }
  expect(yield* Effect.all(runs, { concurrency: 3 })).toEqual({ late: "ab", discarded: "b", cancelled: "Cancelled" })
})

test("shows the signals and the updates that a run waits for", function* ({ expect, id, start }) {
  const run = yield* start("signal, then request")
  const awaited = Effect.map(Runs.describe(id), (found) => ({
    signals: found.awaitedSignals,
    updates: found.awaitedUpdates ?? []
  }))
  const once = (kind) => Effect.repeat(Effect.delay(awaited, 100), { until: (names) => names[kind].length > 0 })
  expect(yield* once("signals")).toEqual({ signals: ["Go"], updates: [] })
  expect(yield* Effect.andThen(Go.send(id), once("updates"))).toEqual({ signals: [], updates: ["Approve"] })
  expect(yield* Effect.andThen(Effect.andThen(Approve.execute(id, 0), run.result), awaited)).toEqual({
    signals: [],
    updates: []
  })
})

test("gives a result that is too large its own code", function* ({ expect, id, result }) {
  expect((yield* reasonOf(result("long result")))._tag).toBe("PayloadTooLarge")
  expect((yield* Runs.describe(id)).ownCode).toBe("PAYLOAD_TOO_LARGE")
})

test("knows the keys that continueAsNew has had no room for", function* ({ expect, id, reaches, start }) {
  const run = yield* start("read and wait", { next: "wait, then read", pad: "p".repeat(1_997_000) })
  const send = (letter, value = letter) => Text.send(id, value, { key: letter.repeat(900) })
  yield* Effect.all([..."abcd"].map((letter) => send(letter)))
  yield* Effect.all([Go.send(id), reaches("wait, then read"), send("a"), send("e")])
  expect((yield* reasonOf(send("a", "other")))._tag).toBe("KeyReused")
  expect(yield* Bounded.execute({ story: "send keys" }, { id: `${id} sender`, taskList })).toContain("another value")
  expect(yield* Effect.andThen(Go.send(id), run.result)).toBe("ef")
})

test("knows an outbox's rows that an operator retries after continueAsNew", function* ({ expect, id, reaches, start }) {
  // The payload leaves no room for the keys of signals that have none of their own.
  const run = yield* start("read and wait", { next: "wait, then read", pad: "p".repeat(1_997_000) })
  const send = (round, row) => {
    const receipt = { sender: "app", number: `${round}.${row}`, settledBelow: "", at: 0 }
    return Engine.use((engine) =>
      engine.signal({ to: id, signal: "Text", value: row, key: row.repeat(900), keyless: true, receipt })
    )
  }
  yield* Effect.all([send(1, "a"), send(1, "b"), Text.send(id, "x"), Go.send(id), reaches("wait, then read")])
  yield* Effect.all([send(2, "a"), send(2, "b"), send(2, "c"), Go.send(id)])
  expect(yield* run.result).toBe("c")
})

test("passes over the runs of other applications", function* ({ expect, id, start }) {
  const zlib = async (all) => all.map(({ data }) => ({ metadata: { encoding: Buffer.from("binary/zlib") }, data }))
  const theirs = new Client({
    connection,
    dataConverter: { payloadCodecs: [{ encode: zlib, decode: async (all) => all }] }
  })
  const begin = (client, type, options) =>
    Effect.promise(() => client.workflow.start(type, { workflowId: `${id} ${type}`, taskQueue: "billing", ...options }))
  yield* begin(theirs, "Zipped", { memo: { owner: "billing" }, args: [1, {}] })
  yield* begin(native, "Plain", { args: [1, { account: 2 }] })
  yield* begin(native, "Urgent", { args: [1, { priority: "high" }] })
  yield* begin(native, "Format2", { args: [1, { timeout: 5 }] })
  // No worker runs these, so they get no mark.
  const delayed = { taskQueue: taskList, startDelay: "1 day" }
  yield* begin(native, "Unpublished", { ...delayed, args: [1, {}] })
  yield* begin(native, "Bounded", { ...delayed, args: [{ story: "end" }] })
  yield* start("end")
  const listed = () => native.workflow.count(`WorkflowId STARTS_WITH '${id}'`)
  yield* Effect.promise(() => vi.waitUntil(async () => (await listed()).count === 7, 20_000))
  const runs = yield* until(Effect.map(Runs.list({ idPrefix: id }), (found) => found.length >= 4 && found))
  expect(runs.map((run) => run.id)).toEqual([id, `${id} Bounded`, `${id} Unpublished`, `${id} Format2`])
  const { ids, refused } = yield* Runs.terminateAll({ idPrefix: id })
  expect({ ended: ids.toSorted(), refused: refused.map((error) => error.id).sort() }).toEqual({
    ended: [id, `${id} Bounded`],
    refused: [`${id} Format2`, `${id} Unpublished`]
  })
  expect(refused[0].message).toContain("may be another application's")
  yield* Effect.forEach(refused, (error) => Runs.terminate(error.id))
  yield* begin(native, "Unserved", { taskQueue: id })
  const { problems } = yield* Effect.repeat(Worker.check([], { taskList: id }), { until: ({ checked }) => checked > 0 })
  expect(problems).toEqual([{ id: `${id} Unserved`, message: 'Workflow "Unserved" is not among the handlers.' }])
  expect((yield* reasonOf(start("end", {}, { id: `${id} Zipped` })))._tag).toBe("AlreadyExists")
})

test("counts, dismisses and ends runs by a filter", function* ({ expect, id, start }) {
  const filter = { idPrefix: id }
  const begin = (name, story, options) => start(story, {}, { id: `${id} ${name}`, ...options })
  const names = (ids) => ids.map((each) => each.slice(id.length + 1)).sort()
  const listed = (more) => Effect.map(Runs.list({ ...filter, ...more }), (runs) => names(runs.map((run) => run.id)))
  const counts = (more, count) => until(Effect.map(Runs.count({ ...filter, ...more }), (found) => found === count))
  for (const name of ["dismissed", "replaced", "replaced'"]) yield* Effect.flip((yield* begin(name, "refuse")).result)
  const { endedAt } = yield* Runs.describe(`${id} replaced'`)
  yield* Effect.flip((yield* begin("failed", "refuse")).result)
  for (const name of ["replaced", "replaced'"])
    yield* begin(name, "end", { ifExists: "restartIfFailed", labels: { end: "cancel" } })
  yield* begin("open", "end")
  expect(yield* Effect.forEach(["dismissed", "dismissed", "open"], (name) => Runs.dismiss(`${id} ${name}`))).toEqual([
    true,
    false,
    false
  ])
  expect(yield* Runs.describe(`${id} dismissed`)).toMatchObject({ dismissed: true, ownCode: "FAILED" })
  yield* Effect.all([counts({ status: "running" }, 3), counts({ dismissed: true }, 3), counts({ status: "failed" }, 4)])
  expect({
    undismissed: yield* listed({ ownCode: "FAILED", dismissed: false }),
    endedLater: yield* listed({ endedSince: endedAt + 1 })
  }).toEqual({ undismissed: ["failed"], endedLater: ["failed"] })
  expect(yield* Runs.ownFailures).toContainEqual(
    expect.objectContaining({ workflow: "Bounded", ownCode: "FAILED", timedOut: 0 })
  )
  expect(names((yield* Runs.cancelAll({ ...filter, labels: { end: "cancel" } })).ids)).toEqual([
    "replaced",
    "replaced'"
  ])
  yield* counts({ status: "cancelled" }, 2)
  expect(names((yield* Runs.terminateAll(filter)).ids)).toEqual(["open"])
})

test("neither misses nor spares a run that continues as new while a listing is paged", function* ({
  expect,
  id,
  reaches,
  start
}) {
  yield* start("end", { next: "approve" })
  yield* start("end", {}, { id: `${id} 2` })
  const page = (after) => Runs.list({ idPrefix: id, status: "running", limit: 1, after })
  yield* until(Effect.map(Runs.count({ idPrefix: id }), (count) => count === 2))
  const [first] = yield* page()
  yield* Effect.andThen(Go.send(id), reaches("approve"))
  yield* until(Effect.map(page(), ([newest]) => newest.id === id))
  const [second] = yield* page(first.key)
  const terminate = (run, key) => Engine.use((engine) => engine.terminate(run.id, undefined, key))
  expect({ id: second.id, terminated: yield* terminate(second, second.key) }).toEqual({ id, terminated: true })
  yield* Effect.andThen(start("end", {}, { ifExists: "restartIfFailed" }), reaches("end"))
  expect(yield* terminate(second, second.key)).toBe(false)
})

/** Passes each query of the visibility store in this process through `change`, until the test ends. */
const spyOnQueries = (onTestFinished, change) => {
  const { count, list } = WorkflowClient.prototype
  onTestFinished(() => void Object.assign(WorkflowClient.prototype, { count, list }))
  WorkflowClient.prototype.count = function (query) {
    return count.call(this, change(query))
  }
  WorkflowClient.prototype.list = function (options) {
    return list.call(this, { ...options, query: change(options.query) })
  }
}

it("starts one run for each ending, however late Temporal lists it, and asks nothing for a tick", async ({
  expect,
  onTestFinished
}) => {
  const [queries, labels] = [[], { hook: "bounds" }]
  let isLagging = true
  spyOnQueries(
    onTestFinished,
    (query) => (queries.push(query), isLagging ? `${query} AND WorkflowId != 'hooked late'` : query)
  )
  const hook = Runs.onEnd("bounds", {
    status: ["failed", "terminated", "timedOut"],
    labels,
    start: {
      start: (ended, options) => Alert.start(ended, { ...options, taskList, labels: { ...labels, ...options.labels } })
    }
  })
  const hooked = () => Worker.layer({ taskList: "hooked", lease: 1000, handlers: [hook] })
  const start = (name, story) =>
    Bounded.start({ story, ...(story === "end" && { next: "end" }) }, { id: `hooked ${name}`, taskList, labels })
  const fail = (name) => Effect.flatMap(start(name, "refuse"), (run) => Effect.flip(run.result))
  const sees = (count) => until(Effect.sync(() => seen.length >= count))
  const program = Effect.gen(function* () {
    yield* fail("before")
    yield* Effect.provide(Effect.void, hooked())
    yield* Effect.flip(
      Work.start({ text: "fail" }, { id: "hooked unserved", taskList, labels }).pipe(
        Effect.flatMap((job) => job.result)
      )
    )
    yield* Effect.all([
      fail("late"),
      start("continued", "end"),
      Go.send("hooked continued"),
      start("terminated", "approve")
    ])
    const marks = { memo: { "pulse/own": true }, searchAttributes: { PulseLabels: ["hook=bounds"] } }
    const unserved = { workflowId: "hooked timed out", taskQueue: "nobody", workflowExecutionTimeout: 1, ...marks }
    yield* Effect.promise(() => native.workflow.start("Bounded", unserved))
    yield* Effect.promise(() => native.workflow.getHandle("hooked terminated").terminate("By hand."))
    yield* until(
      Effect.map(Runs.hooks, (hooks) =>
        hooks.some(({ name, served, waiting }) => name === "bounds@hooked" && !served && waiting === 3)
      )
    )
    // As "terminate all" in Temporal's UI would.
    yield* Effect.promise(() => native.workflow.getHandle("pulse/onEnd:bounds@hooked").terminate("By hand."))
    const served = Effect.gen(function* () {
      yield* sees(3)
      isLagging = false
      yield* sees(4)
      yield* Effect.andThen(Runs.resume("hooked unserved"), sees(5))
      yield* Effect.andThen(fail("last"), sees(6))
    })
    // Another service has a hook of the same name, whose job names no task list.
    const heard = []
    const handlers = [
      Alert.implement(({ id }) => Effect.sync(() => void heard.push(id))),
      Runs.onEnd("bounds", { workflow: "Work", labels, start: Alert })
    ]
    const other = Worker.layer({ taskList: "other service", lease: 1000, handlers })
    yield* Effect.provide(Effect.andThen(served, until(Effect.sync(() => heard.length > 0))), [
      hooked(),
      hooked(),
      other
    ])
    expect(heard).toEqual(["hooked unserved"])
    yield* Runs.removeHook("bounds@other service")
    yield* Runs.removeHook("bounds@hooked")
    expect((yield* Runs.hooks).filter(({ name }) => name.startsWith("bounds@"))).toEqual([])
    queries.length = 0
    yield* Schedules.create("bounds", {
      workflow: Bounded,
      cron: "@yearly",
      taskList,
      overlap: "skip",
      payload: { story: "initials" }
    })
    const ticks = yield* Schedules.backfill("bounds", { from: "2020-01-01", to: "2021-01-01" })
    yield* until(Effect.isSuccess(Bounded.result(ticks[1])))
    expect(queries).toEqual([])
    yield* Schedules.remove("bounds")
  })
  await runtime.runPromise(program)
  expect(seen.map(({ id }) => id.slice(7)).sort()).toEqual([
    "last",
    "late",
    "terminated",
    "timed out",
    "unserved",
    "unserved"
  ])
  expect(seen.find(({ status }) => status === "terminated")).toEqual({
    id: "hooked terminated",
    workflow: "Bounded",
    status: "terminated",
    labels,
    endedAt: expect.closeTo(Date.now(), -6),
    error: expect.stringContaining("By hand.")
  })
})
