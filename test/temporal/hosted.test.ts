// Temporal as it is hosted: behind TLS and API keys, billed by the heartbeat, and with operators at work on its runs.
import { setTimeout as sleep } from "node:timers/promises"
import { inspect } from "node:util"
import { Effect, Layer, Logger, ManagedRuntime, Redacted, Stream } from "effect"
import { Runs } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { TestClock } from "effect/testing"
import { expect, inject, it, onTestFinished, vi } from "vitest"
import { Engine } from "../../src/runtime/contract/service.ts"
import { fromStoredStart } from "../../src/runtime/contract/storedStart.ts"
import { failureAt } from "../../src/temporal/connection/failures.ts"
import { keysThatFit } from "../../src/temporal/protocol/protocol.ts"
import { sendSignal } from "../../src/temporal/client/signals.ts"
import { Act, Call, Note, Sum } from "../behaviour/workflows.ts"
import { failureOf } from "../support/clients.ts"
import { run as runProgram } from "../support/processes.ts"
import { makeCertificates, startFront } from "./front.ts"

const address = inject("temporalAddress")
const workflows = new URL("../behaviour/workflows.ts", import.meta.url)
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 })
const temporal = async (...args) =>
  expect(await runProgram("temporal", ["workflow", ...args, "--address", address])).toMatchObject({ code: 0 })

const open = async (options = { address }, layer = Layer.empty, below = Layer.empty) => {
  const logs = []
  const logger = Logger.layer([Logger.make(({ message }) => void logs.push(String(message)))])
  const runtime = ManagedRuntime.make(
    layer.pipe(Layer.provideMerge(Temporal.layer(options)), Layer.provideMerge(Layer.merge(logger, below)))
  )
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
  return { run: runtime.runPromise, close: () => runtime.dispose(), logs }
}
const idle = (id) => Sum.start(0, { id, taskList: "unserved" })
const polls = "GetWorkflowExecutionHistory"

it("names what keeps it from connecting", async () => {
  const { authority, client, server, stranger } = makeCertificates()
  const mutual = await startFront({ cert: server.crt, key: server.key, ca: authority, requestCert: true })
  const [plain, closed] = [await startFront(), await startFront()]
  closed.stop()
  plain.accept("right")
  const tls = { serverRootCACertificate: authority, serverNameOverride: "temporal.test" }
  const mistakes = [
    [{ address: closed.address }, /Nothing listens there.*ECONNREFUSED/],
    [
      { address: mutual.address, tls: { serverNameOverride: "temporal.test", clientCertPair: client } },
      /not trusted.*serverRootCACertificate/
    ],
    [
      { address: mutual.address, tls: { ...tls, serverNameOverride: "other.test", clientCertPair: client } },
      /for another name/
    ],
    [{ address: mutual.address, tls }, /wants a client certificate/],
    [{ address: mutual.address, tls: { ...tls, clientCertPair: stranger } }, /tls.clientCertPair/],
    [{ address: mutual.address }, /may want TLS/],
    [{ address: plain.address, tls: { serverNameOverride: "temporal.test" } }, /does not speak TLS/],
    [{ address: plain.address, tls: false, apiKey: "hush" }, /credentials were denied.*Request unauthorized/],
    [{ address: plain.address, tls: false, apiKey: "hush\nhush" }, /one line of ASCII/],
    [{ address: plain.address, tls: false, apiKey: Effect.fail("vault is sealed") }, /cannot be read: vault is sealed/]
  ]
  const errors = await Promise.all(mistakes.map(([options]) => failureOf(open(options))))
  expect(errors.map(({ message }) => message)).toEqual(mistakes.map(([, words]) => expect.stringMatching(words)))
  expect(inspect(errors, { depth: 9 })).not.toContain("hush")
})

it("works over mutual TLS, and takes up a new API key in its client, its waiters and its worker", async () => {
  const { authority, client, server } = makeCertificates()
  const front = await startFront({ cert: server.crt, key: server.key, ca: authority, requestCert: true })
  let key = "first"
  front.accept(key)
  const { run } = await open(
    {
      address: front.address,
      tls: { serverRootCACertificate: authority, serverNameOverride: "temporal.test", clientCertPair: client },
      apiKey: Effect.sync(() => Redacted.make(`${key}\n`))
    },
    Temporal.layerWorker({
      taskList: "keys",
      workflows,
      shutdownGrace: 0,
      handlers: [Act.implement(() => Effect.succeed("done"))]
    })
  )
  const waiter = run(Sum.execute(1, { id: "keys", taskList: "keys" }))
  await until(() => front.count(polls) > 0)
  front.key = key = "second"
  await run(Note.send("keys", 2))
  front.accept(key)
  await run(Note.send("keys", 0))
  expect({ waiter: await waiter, next: await run(Call.execute({ tag: "", does: [] }, { taskList: "keys" })) }).toEqual({
    waiter: 3,
    next: "done"
  })
})

it("reads its key every 5 seconds, and keeps the last one if that fails", async () => {
  const front = await startFront()
  const keys = [Effect.succeed("first"), Effect.succeed("second"), Effect.succeed("")]
  const apiKey = Effect.suspend(() => keys.shift())
  const { logs, run } = await open({ address: front.address, tls: false, apiKey }, Layer.empty, TestClock.layer())
  await run(TestClock.adjust("10 seconds"))
  front.accept("second")
  expect({ runs: await run(Runs.list({ idPrefix: "none" })), unread: keys.length, logs }).toEqual({
    runs: [],
    unread: 0,
    logs: ["The last key stays in use. Temporal's apiKey is empty."]
  })
})

it("says at once why a waiter is denied, and fails it after a minute", async () => {
  const front = await startFront()
  const { logs, run } = await open(
    { address: front.address, tls: false, apiKey: "old" },
    Layer.empty,
    TestClock.layer()
  )
  const { result } = await run(idle("denied"))
  front.accept("new")
  const waiter = failureOf(run(result))
  await until(() => logs.length > 0)
  expect(logs).toEqual([expect.stringMatching(/Still waiting for run "denied".*credentials were denied/)])
  await run(TestClock.adjust("1 minute"))
  expect((await waiter).reason).toEqual({ _tag: "StoreFailed", message: expect.stringContaining("Check that apiKey") })
})

it("keeps a waiter through an outage of any length, and says so each minute", async () => {
  const front = await startFront()
  const { logs, run } = await open({ address: front.address }, Layer.empty, TestClock.layer())
  const { result } = await run(idle("outage"))
  front.status = 13
  const waiter = failureOf(run(result))
  for (const minute of [1, 2, 3]) {
    await until(() => logs.length === minute)
    if (minute === 3) front.status = undefined
    await run(TestClock.adjust("1 minute"))
  }
  await run(Runs.terminate("outage"))
  expect({ reason: (await waiter).reason._tag, logs: logs.length }).toEqual({ reason: "Terminated", logs: 3 })
})

it("ends every wait when its Layer closes, even between gRPC's retries", async () => {
  const front = await startFront()
  const { close, run } = await open({ address: front.address })
  const { result } = await run(idle("closing"))
  const context = await run(Effect.context())
  const outside = (effect) => failureOf(Effect.runPromiseWith(context)(effect))
  const waits = [outside(result), outside(Stream.runDrain(Runs.follow("closing")))]
  await until(() => front.count(polls) >= 2)
  front.status = 14
  const before = front.count(polls)
  waits.push(outside(result))
  await until(() => front.count(polls) > before)
  await close()
  waits.push(outside(result))
  const reason = { _tag: "StoreFailed", message: expect.stringContaining("has closed") }
  expect((await Promise.all(waits)).map((error) => error.reason)).toEqual([reason, reason, reason, reason])
  // A retry that was still due would throw from its timer, and fail the test run.
  await sleep(400)
})

it("ends a wait for a run that is deleted", async () => {
  const { run } = await open()
  const { result } = await run(idle("deleted"))
  const waiter = failureOf(run(result))
  await temporal("delete", "-w", "deleted", "--run-id", (await run(Runs.describe("deleted"))).key)
  expect((await waiter).reason._tag).toMatch(/^(Terminated|NotFound)$/)
  await until(() => run(Effect.isFailure(Runs.describe("deleted"))))
  expect((await failureOf(run(result))).reason._tag).toBe("NotFound")
})

it("ends a wait for a run that is deleted just after its last event was read", async () => {
  const front = await startFront()
  const { run } = await open({ address: front.address })
  const { result } = await run(idle("vanishing"))
  await run(Runs.terminate("vanishing"))
  front.statusOf.DescribeWorkflowExecution = 5
  expect((await failureOf(run(result))).reason._tag).toBe("NotFound")
})

it("follows a run through resets, and beats three times in a lease", async () => {
  const front = await startFront()
  const attempts = []
  const act = Act.implement(
    ({ tag }) => (attempts.push(tag), attempts.length === 3 ? Effect.succeed("done") : Effect.never)
  )
  const { run } = await open(
    { address: front.address },
    Temporal.layerWorker({ taskList: "resets", workflows, shutdownGrace: 0, lease: "1 minute", handlers: [act] })
  )
  const start = (id) => run(Call.start({ tag: id, does: [] }, { id, taskList: "resets" }))
  const { result } = await start("reset")
  const waiter = run(result)
  const { key } = await run(Runs.describe("reset"))
  // The second reset ends a run other than the one that it copies.
  const reset = () => temporal("reset", "-w", "reset", "--run-id", key, "--event-id", "4", "--reason", "again")
  await until(() => front.count("RecordActivityTaskHeartbeat") === 1)
  await sleep(1500)
  expect(front.count("RecordActivityTaskHeartbeat")).toBe(1)
  await reset()
  await until(() => attempts.length === 2)
  await reset()
  expect({ waiter: await waiter, result: await run(result) }).toEqual({ waiter: "done", result: "done" })

  // A new run under the same id is no reset.
  const ended = await start("replaced")
  await run(Runs.terminate("replaced"))
  await run(Call.start({ tag: "", does: [] }, { id: "replaced", taskList: "unserved", ifExists: "restartIfFailed" }))
  expect((await failureOf(run(ended.result))).reason._tag).toBe("Terminated")
})

it("refuses an outbox's start that is older than the retention, unless its run is there", async () => {
  const { run } = await open()
  await run(idle("still there"))
  const receipt = { sender: "app", number: "4", settledBelow: "", at: 0 }
  const start = (id) =>
    Engine.use((engine) => engine.start({ ...fromStoredStart({ workflow: "Sum", payload: 0 }, id), receipt }))
  expect((await run(start("still there"))).id).toBe("still there")
  expect((await failureOf(run(start("long gone")))).message).toContain("may have run then")
})

it("records the repeats of a signal with a receipt once", async () => {
  const { run } = await open()
  await run(idle("repeated"))
  const send = (number) => {
    const receipt = { sender: "app", number, settledBelow: "", at: 0 }
    return Engine.use((engine) => engine.signal({ to: "repeated", signal: "Note", value: 1, receipt }))
  }
  await run(Effect.forEach(["1", "1", "2", "1"], send))
  const { output } = await runProgram("temporal", ["workflow", "show", "-w", "repeated", "--address", address])
  expect(output.match(/WorkflowExecutionSignaled/g)).toHaveLength(2)
})

it("refuses a signal that is beyond its run's limit, and does not take the server for down", async () => {
  const limit = { code: 3, details: "exceeded workflow execution limit for signal events", metadata: {} }
  const cause = Object.assign(new Error(limit.details), limit)
  const link = { call: () => Effect.fail(failureAt({ address, tls: false }, cause)) }
  const { reason } = await failureOf(Effect.runPromise(sendSignal(link, { to: "full", signal: "Note", value: 1 })))
  expect(reason).toEqual({ _tag: "Invalid", message: expect.stringContaining("limit for signal events") })
})

it("carries as many keys as fit", () => {
  const keys = Array.from({ length: 30_000 }, (_, n) => String(n).padStart(97))
  expect(keysThatFit(keys, "x".repeat(999_998))).toEqual(keys.slice(-10_000))
  expect(keysThatFit(keys.slice(0, 5000), null)).toHaveLength(5000)
})

it("pages through runs newest first, whatever becomes of them meanwhile", async () => {
  const [{ run }, other] = [await open(), await open()]
  const ids = Array.from({ length: 130 }, (_, index) => `paged ${index}`)
  const list = (options) => Runs.list({ idPrefix: "paged ", limit: 1000, ...options })
  const listed = (status, count) => until(async () => (await run(list({ status }))).length === count)
  const end = (runs) => run(Effect.forEach(runs, ({ id }) => Runs.terminate(id), { concurrency: 10 }))
  await run(Effect.forEach(ids, idle, { concurrency: 10 }))
  await listed("running", 130)
  const all = await run(list())
  const keys = (runs) => runs.map(({ key }) => key)
  expect(all.map(({ startedAt }) => startedAt)).toEqual(all.map(({ startedAt }) => startedAt).toSorted((a, b) => b - a))

  // Temporal now lists the newest runs last.
  await end(all.slice(0, 20))
  await listed("running", 110)
  expect(keys(await run(list({ limit: 10 })))).toEqual(keys(all.slice(0, 10)))
  for (const each of [run, other.run]) {
    expect(keys(await each(list({ limit: 15, after: all[9].key })))).toEqual(keys(all.slice(10, 25)))
    expect(keys(await each(list({ status: "running", after: all[9].key })))).toEqual(keys(all.slice(20)))
  }

  await temporal("delete", "-w", all[9].id, "--run-id", all[9].key)
  await listed("terminated", 19)
  expect(keys(await run(list({ after: all[9].key })))).toEqual(keys(all.slice(10)))
  expect((await failureOf(other.run(list({ after: all[9].key })))).message).toContain("has no run with the key")
})
