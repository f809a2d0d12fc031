// What Temporal's server does not promise: to recognise every repeat, and to let every client wait. No worker is needed.
import { setTimeout as sleep } from "node:timers/promises"
import { Logger, Layer, ManagedRuntime } from "effect"
import { Runs } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { expect, inject, it, onTestFinished, vi } from "vitest"
import { Add, Note, Sum } from "../behaviour/workflows.ts"
import { failureOf } from "../support/clients.ts"
import { startFront } from "./front.ts"

const open = (address = inject("temporalAddress")) => {
  const runtime = ManagedRuntime.make(Layer.provide(Temporal.layer({ address }), Logger.layer([])))
  onTestFinished(() => runtime.dispose())
  return runtime.runPromise
}
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 })
const note = (id, key?) => Sum.startOrSignal(0, { id, taskList: "unserved", signal: Note, value: 1, key })
const withStart = "SignalWithStartWorkflowExecution"

it.each(["no run", "an ended run"])("starts one run for a key that two send after %s", async (before) => {
  const [front, id] = [await startFront(), `one key after ${before}`]
  const [slow, fast] = [open(front.address), open()]
  if (before === "an ended run") await fast(note(id, "earlier")).then(() => fast(Runs.terminate(id)))
  const { promise: hold, resolve: release } = Promise.withResolvers()
  front.holds[withStart] = hold
  const first = slow(note(id, "paid"))
  await until(() => front.count(withStart) === 1)
  const second = fast(note(id, "paid")).then(() => fast(Runs.terminate(id)))
  // The second sender overtakes the first, unless it has to wait for that one's claim.
  await Promise.race([second, sleep(500)])
  release()
  await Promise.all([first, second])
  expect((await fast(Runs.describe(id))).status).toBe("terminated")
})

it("does not start again when the reply to a signal with a start is lost", async () => {
  const [front, id] = [await startFront(), "lost reply to a start"]
  const run = open(front.address)
  front.losesReplyTo[withStart] = true
  await run(note(id))
  await run(Runs.terminate(id))
  await run(note(id))
  const signals = (await run(Runs.history(id))).filter(({ _tag }) => _tag === "SignalReceived")
  expect({ starts: front.count(withStart), signals: signals.length }).toEqual({ starts: 2, signals: 1 })
  await run(Runs.terminate(id))
})

it("waits for a result and for an answer while the namespace has no room for a long poll", async () => {
  const [front, id] = [await startFront(), "no room to wait"]
  const run = open(front.address)
  front.isCrowded = true
  const started = await run(Sum.start(0, { id, taskList: "unserved" }))
  const waits = Promise.all([failureOf(run(started.result)), failureOf(run(Add.execute(id, 1)))])
  await until(() => front.count("GetWorkflowExecutionHistory") >= 6)
  await run(Runs.terminate(id))
  expect((await waits).map(({ reason }) => reason._tag)).toEqual(["Terminated", "AlreadyEnded"])
})
