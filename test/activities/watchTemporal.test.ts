import { Effect, Layer, Logger } from "effect"
import { Activity, Runs } from "effect-pulse"
// The built engine, because the bundle gets the built package, and must not hold two copies of it.
import * as Temporal from "../../dist/temporal/Temporal.js"
import { TestSftp } from "effect-pulse/testing"
import { expect, inject, it, vi } from "vitest"
import { Bank, Partner } from "./watchWorkflow.ts"

it("watches a folder on Temporal, reads only the version that it took, resumes a failed file, and shows a watch that cannot look", async () => {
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
    partner.put("/out/replaced", "1")
    yield* until("/archive/a", "/archive/replaced", "/error/taken")
    expect(bank.text("/taken")).toBe("old")
    const failed = Runs.list({ idPrefix: "watch:forward/taken", status: "failed" })
    const [{ id }] = yield* Effect.repeat(Effect.delay(failed, 100), { until: ({ length }) => length > 0 })
    yield* Effect.provide(Bank.for("acme").remove({ path: "/taken" }), Activity.layerLocal([bank.implement(Bank)]))
    yield* Runs.resume(id.slice("watch:".length))
    yield* until("/archive/a", "/archive/replaced", "/archive/taken")
    const watches = Effect.map(Runs.failures, (all) => all.flatMap(({ watches = [] }) => watches))
    const failing = yield* Effect.repeat(Effect.delay(watches, 100), { until: ({ length }) => length > 0 })
    expect(failing).toMatchObject([{ name: "blind", folder: "/missing" }])
    yield* Effect.forEach(["watch:forward", "watch:blind"], (id) => Runs.terminate(id))
  })
  await Effect.runPromise(Effect.provide(program, Layer.provide(layer, Logger.layer([]))))
  expect(bank.paths().map(bank.text)).toEqual(["a", "newer", "new"])
})
