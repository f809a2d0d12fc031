// A call is written and its reply read in Temporal's sandbox, which lacks many of Node's globals.
import { Effect, Layer, Schema } from "effect"
import { Activity, Runs } from "effect-pulse"
import * as Temporal from "effect-pulse/Temporal"
import { TestRest, TestSftp } from "effect-pulse/testing"
import { expect, inject, it } from "vitest"
import { hash } from "../support/files.ts"
import { Api, Bank, Calls, Lost, Outer, Report, Writes } from "./restWorkflow.ts"

it("sends bodies, keeps large integers and knows a repeat on Temporal", async () => {
  const id = 9007199254740993n
  const bodies = {}
  const api = TestRest.implement(Api, ({ attempt, body, method, path }) => {
    if (body !== undefined) bodies[path] = body
    if (method !== "DELETE") return { body: { id } }
    return attempt > 1 ? { status: 404 } : { error: path === "/reset" ? "ECONNRESET" : "ECONNREFUSED" }
  })
  const workflows = new URL("restWorkflow.ts", import.meta.url)
  const worker = Temporal.layerWorker({ taskList: "rest", workflows, shutdownGrace: 0, handlers: [api] })
  const layer = Layer.provideMerge(worker, Temporal.layer({ address: inject("temporalAddress") }))
  const result = await Effect.runPromise(Effect.provide(Calls.execute(undefined, { taskList: "rest" }), layer))
  expect({ result, bodies }).toEqual({
    result: { id: `${id}`, repeated: 404, unsent: "HTTP_404" },
    bodies: { [`/${id}`]: { id }, "/form": `id=${id}`, "/parts": expect.stringContaining("text/plain\r\n\r\na\r\n") }
  })
})

const onTemporal = (effect) =>
  Effect.runPromise(Effect.provide(effect, Temporal.layer({ address: inject("temporalAddress") })))
const workerOn = (taskList, handlers) =>
  Temporal.layerWorker({ taskList, workflows: new URL("restWorkflow.ts", import.meta.url), shutdownGrace: 0, handlers })

it("repeats a POST on Temporal only if the server cannot have acted, or the call has a key", async () => {
  const sent = {}
  const first = { "/hung": Effect.never, "/unavailable": { status: 503 } }
  const api = TestRest.implement(Api, ({ path }) =>
    (sent[path] = (sent[path] ?? 0) + 1) > 1 ? {} : (first[path] ?? { error: "ECONNRESET" })
  )
  const outer = Outer.implement(() => Effect.mapError(Effect.asVoid(Api.post("/inner")), () => ({ status: 503 })))
  const run = Writes.execute(undefined, { taskList: "writes" })
  const unknown = "OUTCOME_UNKNOWN"
  expect({ codes: await onTemporal(Effect.provide(run, workerOn("writes", [api, outer]))), sent }).toEqual({
    codes: { reset: unknown, hung: unknown, unavailable: "succeeded", keyed: "succeeded", inner: unknown },
    sent: { "/reset": 1, "/hung": 1, "/unavailable": 2, "/keyed": 2, "/inner": 1 }
  })
})

it("pages by POST, reports deliveries and passes over an old reply on Temporal", async () => {
  const records = []
  const api = TestRest.implement(Api, ({ body }) => ({ body: { rows: [body], after: body.after ? null : "x" } }))
  const onTransfer = (record) => Effect.sync(() => records.push(record))
  const handlers = [api, TestSftp.make({ "/a.ack": "" }).implement(Bank, { onTransfer })]
  const run = Report.execute(undefined, { id: "report", taskList: "report" })
  const sha256 = hash("2")
  expect(await onTemporal(Effect.provide(run, workerOn("report", handlers)))).toEqual({ sha256, answer: "new.ack" })
  expect(records).toMatchObject([
    { run: "report", path: "/draft", sha256 },
    { direction: "rename", source: "/draft", path: "/report" },
    { path: "/new.ack" }
  ])
})

it("does not repeat a POST on Temporal whose worker stops", async () => {
  let sent = 0
  const handlers = [
    TestRest.implement(Api, () => (sent++, Effect.never)),
    Outer.implement(() => Effect.asVoid(Api.post("/inner")))
  ]
  const program = Effect.gen(function* () {
    const run = yield* Lost.start(undefined, { taskList: "lost" })
    yield* Effect.provide(Effect.repeat(Effect.sleep(50), { until: () => sent === 2 }), workerOn("lost", handlers))
    return yield* Effect.provide(run.result, workerOn("lost", handlers))
  })
  expect({ codes: await onTemporal(program), sent }).toEqual({ codes: ["OUTCOME_UNKNOWN", "OUTCOME_UNKNOWN"], sent: 2 })
})

it("keeps a payload on Temporal until a worker can decode it", async () => {
  const shipWith = (payload) =>
    Activity.make("Ship", { payload, success: Schema.Int, atMostOnce: true, taskList: "ship" })
  const workerWith = (payload) =>
    workerOn("ship", [shipWith(payload).implement((_, { number }) => Effect.succeed(number))])
  const program = Effect.gen(function* () {
    const job = yield* shipWith(Schema.String).start("a")
    const whenParked = Effect.repeat(Effect.delay(Runs.describe(job.id), 100), {
      until: ({ status }) => status !== "running"
    })
    const { parked } = yield* Effect.provide(whenParked, workerWith(Schema.Int))
    return { parked, attempt: yield* Effect.provide(job.result, workerWith(Schema.String)) }
  })
  expect(await onTemporal(program)).toEqual({ parked: expect.stringContaining("does not fit its Schema"), attempt: 1 })
})
