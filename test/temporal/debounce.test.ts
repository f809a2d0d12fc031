// What only Temporal's debounce and restarts have to get right. test/behaviour has what they share with the other engines.
import { Client, Connection } from "@temporalio/client"
import { Effect, Layer, Logger, ManagedRuntime, Redacted, Schema } from "effect"
import { Activity, Runs, Worker } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { afterAll, expect, inject, it, vi } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { requestOf } from "../../src/runtime/contract/storedStart.ts"
import { payloadsIn } from "../../src/temporal/connection/codec.ts"
import { startFront } from "./front.ts"

const [address, namespace] = [inject("temporalAddress"), "debounce"]
const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 })

const Index = Activity.make("Index", {
  payload: { edit: Schema.Int, text: Schema.optional(Schema.String), hangs: Schema.optional(Schema.Boolean) },
  success: Schema.Int,
  taskList: "debounce"
})

/** What the attempts under each id have done. */
const done = new Map()
const did = (id) => done.get(id) ?? done.set(id, []).get(id)
const index = Index.implement(({ edit, hangs }, { run: { id } }) => {
  did(id).push(edit)
  return hangs
    ? Effect.onInterrupt(Effect.never, () => Effect.sync(() => did(id).push("stopped")))
    : Effect.succeed(edit)
})

const worker = (taskList) => Worker.layer({ handlers: [index], taskList, lease: "1 second", shutdownGrace: 0 })

const runtimes = []

const open = (layer, options = { address }) => {
  const engine = Temporal.layer({ ...options, namespace, encryption })
  runtimes.push(ManagedRuntime.make(Layer.provide(Layer.provideMerge(layer, engine), Logger.layer([]))))
  return runtimes.at(-1).runPromise
}

const run = open(worker("debounce"))
const connection = await Connection.connect({ address })
const native = new Client({ connection, namespace }).workflow
afterAll(() => Promise.all([...runtimes.map((runtime) => runtime.dispose()), connection.close()]))

const [soon, later] = [{ quiet: 20, atMost: "1 hour" }, { quiet: "1 hour" }]

/** Makes a start as an outbox's relay does. */
const relay = (number, payload, options) =>
  Effect.flatMap(requestOf(Index.start(payload, options)), (request) =>
    Engine.use((engine) =>
      engine.start({ ...request, receipt: { sender: options.id, number, settledBelow: "", at: Date.now() } })
    )
  )

it.concurrent("takes more starts with no worker than a run and its follow-up hold, encrypted, and runs the last one last", async () => {
  const [id, taskList, text] = ["debounce overflow", "debounce idle", "private ".repeat(240_000)]
  const start = (edit, more) => Index.start({ edit, ...more }, { id, taskList, debounce: soon })
  const handles = await run(Effect.forEach([...Array(15).keys()], (edit) => start(edit, { text })))
  const last = await run(start(15, { text: "private" }))
  const { debounce } = await run(Runs.describe(id))
  const followUp = await native.getHandle(debounce.followUp).fetchHistory()
  expect([...payloadsIn(followUp)].map(({ data }) => Buffer.from(data).includes("private"))).toEqual([
    false,
    false,
    false
  ])
  const results = await open(worker(taskList))(Effect.forEach([handles[0], handles[8], last], ({ result }) => result))
  expect({ results, did: did(id) }).toEqual({ results: [6, 15, 15], did: [6, 15] })
})

it.concurrent("follows a run that Temporal's own tools terminate, once its attempt has stopped", async () => {
  const id = "debounce terminated"
  await run(Index.start({ edit: 1, hangs: true }, { id, debounce: soon }))
  await until(() => did(id).length === 1)
  const { result } = await run(Index.start({ edit: 2 }, { id, debounce: soon }))
  await native.getHandle(id).terminate()
  expect({ result: await run(result), did: did(id) }).toEqual({ result: 2, did: [1, "stopped", 2] })
})

it.concurrent("follows a run whose cancellation no worker has seen yet", async () => {
  const options = { id: "debounce cancelled", taskList: "debounce late", debounce: soon }
  await run(Effect.andThen(Index.start({ edit: 1 }, options), Runs.cancel(options.id)))
  const { result } = await run(Index.start({ edit: 2 }, options))
  expect({ result: await open(worker(options.taskList))(result), did: did(options.id) }).toEqual({
    result: 2,
    did: [2]
  })
})

it.concurrent("ends in cancelAll a follow-up whose run has already ended", async () => {
  const options = { id: "debounce outlived", taskList: "debounce unserved", debounce: soon }
  await run(Effect.andThen(Index.start({ edit: 1 }, options), Runs.cancel(options.id)))
  const { result } = await run(Index.start({ edit: 2 }, options))
  const { debounce } = await run(Runs.describe(options.id))
  await native.getHandle(options.id).terminate()
  const repaired = await run(Runs.cancelAll({ workflow: "Index", idPrefix: options.id }))
  const { reason } = await run(Effect.flip(result))
  expect({ ...repaired, ending: reason._tag }).toEqual({ ids: [debounce.followUp], refused: [], ending: "Terminated" })
})

it.concurrent("checks the start of a follow-up against a deploy", async () => {
  const [id, taskList] = ["debounce checked", "debounce deploy"]
  await open(worker(taskList))(Index.start({ edit: 1, hangs: true, text: "set" }, { id, taskList, debounce: soon }))
  await until(() => did(id).length === 1)
  await run(Index.start({ edit: 2 }, { id, taskList, debounce: soon }))
  const needsText = Activity.make("Index", { payload: { edit: Schema.Int, text: Schema.String } })
  const check = Worker.check([needsText.implement(() => Effect.void)], { taskList })
  const { problems } = await run(Effect.repeat(check, { until: ({ checked }) => checked === 2 }))
  expect(problems).toEqual([
    { id: (await run(Runs.describe(id))).debounce.followUp, message: expect.stringContaining('["text"]') }
  ])
})

it.concurrent("takes an outbox's debounced row once, whenever a relay repeats it", async () => {
  const id = "debounce relayed"
  const rows = [
    relay("1", { edit: 1 }, { id, debounce: later }),
    relay("2", { edit: 2, hangs: true }, { id, debounce: soon }),
    relay("3", { edit: 3 }, { id, debounce: later }),
    relay("4", { edit: 4 }, { id, debounce: soon })
  ]
  await run(Effect.all([rows[0], rows[1], rows[0]]))
  await until(() => did(id).length === 1)
  await run(Effect.all([rows[1], rows[2], rows[3], rows[2], Runs.cancel(id), rows[3], Index.result(id)]))
  await run(Effect.all([...rows, Index.result(id)]))
  expect(did(id)).toEqual([2, "stopped", 4])
})

it.concurrent("serves a retention that is shorter than the namespace's only with keepRunsLonger", async () => {
  const brief = Activity.make("Brief", { retention: { succeeded: "1 minute" } })
  const layer = Worker.layer({ handlers: [brief.implement(() => Effect.void)], taskList: "brief", shutdownGrace: 0 })
  await expect(open(layer)(Effect.void)).rejects.toThrow(
    /"Brief" has a retention of 1.*"debounce" keeps.*keepRunsLonger/
  )
  await open(layer, { address, keepRunsLonger: true })(Effect.void)
})

it("loses no start that is under way while its run begins and ends", async () => {
  const [id, front] = ["debounce race", await startFront()]
  const first = await run(Index.start({ edit: 1 }, { id, debounce: later }))
  const held = Promise.withResolvers()
  front.holds.SignalWorkflowExecution = held.promise
  const slow = open(Layer.empty, { address: front.address })
  const started = slow(Index.start({ edit: 3 }, { id, debounce: soon }))
  await until(() => front.count("SignalWorkflowExecution") === 1)
  await run(Effect.andThen(Index.start({ edit: 2 }, { id, debounce: soon }), first.result))
  held.resolve()
  expect({ result: await slow((await started).result), did: did(id) }).toEqual({ result: 3, did: [2, 3] })
})

it("restarts nothing for a repeated row or a lost reply, also if that start had only attached", async () => {
  const [options, front] = [{ id: "restart relayed", ifExists: "restartIfEnded" }, await startFront()]
  const rows = ["1", "2"].map((number) => relay(number, { edit: 1, hangs: true }, options))
  await run(Effect.all(rows))
  await until(() => did(options.id).length === 1)
  await run(Effect.all([Runs.cancel(options.id), Effect.exit(Index.result(options.id)), ...rows]))
  expect((await run(Runs.describe(options.id))).status).toBe("cancelled")

  const lost = { ...options, id: "restart lost" }
  front.losesReplyTo.StartWorkflowExecution = true
  const started = open(Layer.empty, { address: front.address })(Index.start({ edit: 1 }, lost))
  await until(() => did(lost.id).length === 1)
  await run(Index.result(lost.id))
  front.losesReplyTo = {}
  await started
  expect({ result: await run(Index.result(lost.id)), did: did(lost.id) }).toEqual({ result: 1, did: [1] })
})
