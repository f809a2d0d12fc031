// Each bound of Temporal's server is kept to, or met with a refusal of our own. None terminates a run or holds it up.
import { Client, Connection } from "@temporalio/client"
import { Effect, Layer, Logger, ManagedRuntime, Option } from "effect"
import { Runs, Signal } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { afterAll, beforeAll, inject, it, vi } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { bounds } from "../../src/temporal/bounds.ts"
import { Approve, Bad, Bounded, Go, Good, Ship, Text, Work } from "./boundsWorkflows.ts"

const [address, taskList] = [inject("temporalAddress"), "bounds"]
const done = []
const work = Work.implement(({ gives = 0, saves, text }, { heartbeat }) => {
  done.push(text.slice(0, 100))
  return saves
    ? Effect.andThen(heartbeat("c".repeat(saves), { flush: true }), Effect.never)
    : Effect.succeed("r".repeat(gives))
})
const workflows = new URL("boundsWorkflows.ts", import.meta.url)
const workerOn = (list, handlers = [work]) =>
  Temporal.layerWorker({ taskList: list, workflows, shutdownGrace: 0, handlers })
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
  expect([yield* Effect.promise(update), yield* Ship.execute(id, 7, { key: "a" })]).toEqual(["7", "7"])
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

test("cancels a body whose history is nearly full", function* ({ expect, id, result }) {
  expect(yield* reasonOf(result("long history"))).toEqual({ _tag: "HistoryTooLong", limit: 400 })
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
  const stories = ["large results", "checkpoints"].map((story) => Bounded.execute({ story }, { taskList }))
  expect(await runtime.runPromise(Effect.all([flood, ...stories], { concurrency: 3 }))).toMatchObject([
    { _tag: "PayloadTooLarge", what: "signal" },
    expect.stringMatching(/result.*above the limit/),
    expect.stringMatching(/checkpoint.*above the limit/)
  ])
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

test("knows the keys that continueAsNew has had no room for", function* ({ expect, id, reaches, start }) {
  const run = yield* start("read and wait", { next: "wait, then read", pad: "p".repeat(1_997_000) })
  const send = (letter, value = letter) => Text.send(id, value, { key: letter.repeat(900) })
  yield* Effect.all([..."abcd"].map((letter) => send(letter)))
  yield* Effect.all([Go.send(id), reaches("wait, then read"), send("a"), send("e")])
  expect((yield* reasonOf(send("a", "other")))._tag).toBe("KeyReused")
  expect(yield* Effect.andThen(Go.send(id), run.result)).toBe("e")
})

test("knows an outbox's rows that an operator retries after continueAsNew", function* ({ expect, id, reaches, start }) {
  // The payload leaves no room for the keys of signals that have none of their own.
  const run = yield* start("read and wait", { next: "wait, then read", pad: "p".repeat(1_999_300) })
  const send = (round, row) => {
    const receipt = { sender: "app", number: `${round}.${row}`, settledBelow: "", at: 0 }
    return Engine.use((engine) =>
      engine.signal({ to: id, signal: "Text", value: row, key: row.repeat(36), keyless: true, receipt })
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
  yield* begin(native, "Format2", { args: [1, { timeout: 5 }] })
  yield* begin(native, "Bounded", { taskQueue: taskList, args: [{ story: "end" }] })
  yield* start("end")
  const listed = () => native.workflow.count(`WorkflowId STARTS_WITH '${id}'`)
  yield* Effect.promise(() => vi.waitUntil(async () => (await listed()).count === 5, 20_000))
  const runs = yield* until(Effect.map(Runs.list({ idPrefix: id }), (found) => found.length >= 3 && found))
  expect(runs.map((run) => run.id)).toEqual([id, `${id} Bounded`, `${id} Format2`])
  expect((yield* reasonOf(start("end", {}, { id: `${id} Zipped` })))._tag).toBe("AlreadyExists")
})
