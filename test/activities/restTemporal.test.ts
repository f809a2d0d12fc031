// A call is written and its reply read in Temporal's sandbox, which lacks many of Node's globals.
import { Effect, Layer } from "effect"
import * as Temporal from "effect-pulse/Temporal"
import { TestRest } from "effect-pulse/testing"
import { expect, inject, it } from "vitest"
import { Api, Calls } from "./restWorkflow.ts"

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
