import { Effect, Layer, Logger } from "effect"
import { Runs } from "effect-pulse"
// The built engine, because the bundle gets the built package, and must not hold two copies of it.
import * as Temporal from "../../dist/temporal/Temporal.js"
import { TestSftp } from "effect-pulse/testing"
import { expect, inject, it, vi } from "vitest"
import { Bank, Partner } from "./watchWorkflow.ts"

it("watches a folder on Temporal", async () => {
  const [partner, bank] = [TestSftp.make({ "/out/a": "a", "/out/taken": "new" }), TestSftp.make({ "/taken": "old" })]
  const workflows = new URL("watchWorkflow.ts", import.meta.url)
  const worker = Temporal.layerWorker({
    taskList: "watch",
    workflows,
    shutdownGrace: 0,
    handlers: [partner.implement(Partner), bank.implement(Bank)]
  })
  const layer = Layer.provideMerge(worker, Temporal.layer({ address: inject("temporalAddress") }))
  const until = (...paths) => Effect.promise(() => vi.waitFor(() => expect(partner.paths()).toEqual(paths), 30_000))
  const program = Effect.gen(function* () {
    yield* until("/archive/a", "/error/taken")
    partner.put("/out/b", "b")
    yield* until("/archive/a", "/archive/b", "/error/taken")
    yield* Runs.terminate("watch:forward")
  })
  await Effect.runPromise(Effect.provide(program, Layer.provide(layer, Logger.layer([]))))
  expect(bank.paths().map(bank.text)).toEqual(["a", "b", "old"])
})
