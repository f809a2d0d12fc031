// The test takes the place of a worker, so that it can choose when a query is answered.
import { Client, Connection, defaultPayloadConverter } from "@temporalio/client"
import { Effect, Layer, ManagedRuntime } from "effect"
import { Runs } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { TestClock } from "effect/testing"
import { expect, inject, it, onTestFinished } from "vitest"
import { awaitFirstJob } from "../../src/temporal/worker/jobs.ts"
import { failureOf } from "../support/clients.ts"

const [address, namespace] = [inject("temporalAddress"), "default"]

const open = async (id) => {
  const runtime = ManagedRuntime.make(Layer.provideMerge(Temporal.layer({ address }), TestClock.layer()))
  const connection = await Connection.connect({ address })
  onTestFinished(() => runtime.dispose().then(() => connection.close()))
  const client = new Client({ connection })
  const handle = await client.workflow.start("Asked", { workflowId: id, taskQueue: id })
  return { client, handle, run: runtime.runPromise }
}

it("asks again after a query that only woke a worker, and waits for a slow answer", async () => {
  const id = "slow answer"
  const { client, handle, run } = await open(id)
  const service = client.workflowService
  const call = (request) => client.withDeadline(Date.now() + 60_000, request)
  const poll = () => call(() => service.pollWorkflowTaskQueue({ namespace, identity: "test", taskQueue: { name: id } }))
  await service.respondWorkflowTaskCompleted({ namespace, taskToken: (await poll()).taskToken })
  await handle.terminate()

  const exported = run(Runs.exportHistory(id))
  await run(awaitFirstJob({ client, call: (request) => Effect.promise(() => call(request)) }, id, "test"))
  const { taskToken } = await poll()
  await run(TestClock.adjust("45 seconds"))
  const queryResult = { payloads: [defaultPayloadConverter.toPayload({ id })] }
  await service.respondQueryTaskCompleted({ namespace, taskToken, completedType: 1, queryResult })
  expect(await exported).toEqual({ id })
})

it("does not wait for an answer from a task list that has no worker", async () => {
  const { handle, run } = await open("no answer")
  onTestFinished(() => handle.terminate())
  const ticks = setInterval(() => run(TestClock.adjust("50 millis")), 10)
  const { message } = await failureOf(run(Runs.exportHistory("no answer"))).finally(() => clearInterval(ticks))
  expect(message).toContain("None serves its task list")
})
