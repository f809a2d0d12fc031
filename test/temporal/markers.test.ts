// What Temporal does of its own accord with markers and timers: when a patch is taken out, and when a run is reset.
import { setTimeout as sleep } from "node:timers/promises"
import { Client, Connection } from "@temporalio/client"
import { Worker } from "@temporalio/worker"
import { Effect, Layer, Logger, ManagedRuntime } from "effect"
import { Runs } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { afterAll, beforeAll, expect, inject, it } from "vitest"
import { bundle } from "../../dist/temporal/worker/bundle.js"
import { failureOf } from "../support/clients.ts"
import { run as runProgram } from "../support/processes.ts"
import { Patched, Pay, Step } from "./markersWorkflows.ts"

const [address, taskList] = [inject("temporalAddress"), "markers"]
const workflows = `${import.meta.dirname}/markersWorkflows.ts`
/** What each run's steps have done, and what the step that ships is to do. */
const [done, shipping] = [{}, {}]
const steps = Step.implement(({ name, run }) =>
  Effect.map((name === "ship" && shipping[run]) || Effect.void, () => void (done[run] ??= []).push(name))
)
const runtime = ManagedRuntime.make(
  Temporal.layerWorker({ taskList, workflows, shutdownGrace: 0, lease: "2 seconds", handlers: [steps] }).pipe(
    Layer.provideMerge(Temporal.layer({ address })),
    Layer.provideMerge(Logger.layer([]))
  )
)
const run = runtime.runPromise
let connection, workflowBundle
beforeAll(async () => {
  connection = await Connection.connect({ address })
  workflowBundle = await Effect.runPromise(bundle(workflows, { lease: 2000, policies: [] }))
  await run(Effect.void)
}, 120_000)
afterAll(() => Promise.all([runtime.dispose(), connection.close()]))

const historyOf = (id) => new Client({ connection }).workflow.getHandle(id).fetchHistory()
const replay = (id, history) => Worker.runReplayHistory({ workflowBundle }, history, id)

/** Resets a run to the workflow task that has scheduled its first step (0), or its last (-1). */
const reset = async (id, step) => {
  const scheduled = (await historyOf(id)).events.flatMap((event) => event.activityTaskScheduledEventAttributes ?? [])
  const task = String(scheduled.at(step).workflowTaskCompletedEventId)
  const args = ["workflow", "reset", "-w", id, "--event-id", task, "--reason", "mended", "--address", address]
  expect(await runProgram("temporal", args)).toMatchObject({ code: 0 })
}

const failedAndOverdue = async (id) => {
  shipping[id] = Effect.die("No van")
  await failureOf(run(Pay.execute(undefined, { id, taskList, timeout: "6 seconds" })))
  await sleep(6000)
}

it.concurrent("replays runs with many markers of each kind, also after a patch has been taken out", async () => {
  const historiesOf = async (kind) => {
    const workflowId = `patched ${kind}`
    await run(Patched.execute(kind, { id: workflowId, taskList }))
    const [history, changed] = [await historyOf(workflowId), await historyOf(workflowId)]
    const started = changed.events[0].workflowExecutionStartedEventAttributes
    Object.assign(started, { workflowType: { name: "Unpatched" }, originalExecutionRunId: crypto.randomUUID() })
    return [history, changed].map((each) => ({ workflowId, history: each }))
  }
  const histories = (await Promise.all(["signals", "labels", "patches"].map(historiesOf))).flat()
  const results = await Array.fromAsync(Worker.runReplayHistories({ workflowBundle }, histories))
  expect(results.map(({ error }) => error?.message)).toEqual(Array(6).fill(undefined))
})

it.concurrent("starts the timeout again with each reset, so that a mended run is not undone", async () => {
  await failedAndOverdue("mended")
  await reset("mended", -1)
  await failureOf(run(Pay.result("mended")))
  await sleep(6000)
  delete shipping.mended
  await reset("mended", -1)
  await run(Pay.result("mended"))
  const cancels = (await run(Runs.history("mended"))).filter(({ _tag }) => _tag === "CancelRequested")
  expect({ done: done.mended, cancels }).toEqual({ done: ["charge", "ship"], cancels: [] })
  await replay("mended", await historyOf("mended"))
})

it.concurrent("times a reset run out after a whole new timeout, and undoes it", async () => {
  await failedAndOverdue("stuck")
  shipping.stuck = Effect.never
  const resetAt = Date.now()
  await reset("stuck", -1)
  const { reason } = await failureOf(run(Pay.result("stuck")))
  expect({ reason: reason._tag, done: done.stuck, hasWaited: Date.now() - resetAt >= 6000 }).toEqual({
    reason: "TimedOut",
    done: ["charge", "refund"],
    hasWaited: true
  })
})

it.concurrent("starts the timeout again with a reset to the first workflow task", async () => {
  await failedAndOverdue("anew")
  delete shipping.anew
  await reset("anew", 0)
  await run(Pay.result("anew"))
  expect(done.anew).toEqual(["charge", "charge", "ship"])
})
