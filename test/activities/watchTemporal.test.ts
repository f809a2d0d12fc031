import { Effect, Layer, Logger } from "effect"
import { Activity, Runs, Watches } from "effect-pulse"
// The built engine, because the bundle gets the built package, and must not hold two copies of it.
import * as Temporal from "../../dist/temporal/Temporal.js"
import { TestSftp } from "effect-pulse/testing"
import { expect, inject, it, vi } from "vitest"
import { Bank, Late, Ordered, Partner } from "./watchWorkflow.ts"

it("watches a folder on Temporal, reads only the version that it took, resumes a failed file, shows a watch that cannot look, and serves one that is created at run time", async () => {
  const [partner, bank] = [TestSftp.make({ "/out/a": "a", "/out/taken": "new" }), TestSftp.make({ "/taken": "old" })]
  const late = []
  const workflows = new URL("watchWorkflow.ts", import.meta.url)
  const worker = Temporal.layerWorker({
    taskList: "watch",
    workflows,
    shutdownGrace: 0,
    handlers: [
      partner.implement(Partner),
      bank.implement(Bank),
      Late.implement((missed) => Effect.sync(() => void late.push(missed)))
    ]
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
    expect(yield* Effect.forEach(["forward", "blind"], Watches.remove)).toEqual([true, true])

    const inbox = {
      client: Partner.for("acme"),
      path: "/acme",
      every: 200,
      ready: { stableFor: 0 },
      workflow: Ordered,
      taskList: "watch",
      inOrder: "name"
    }
    const seen = () => partner.text("/seen")
    const see = (text) => Effect.promise(() => vi.waitFor(() => expect(seen()).toBe(text), 30_000))
    const poll = (read, until) => Effect.repeat(Effect.delay(read, 100), { until })
    for (const [path, text] of Object.entries({
      "/seen": "",
      "/acme/10": "10",
      "/acme/9": "9",
      "/acme/11": "bad",
      "/acme/12": "12"
    }))
      partner.put(path, text)
    yield* Watches.create("acme", inbox)
    const [held] = yield* poll(
      Effect.map(Runs.heldLines, (all) => all.filter(({ id }) => id.startsWith("watch:acme/"))),
      ({ length }) => length > 0
    )
    expect(seen()).toBe("acme:9 acme:10 ")
    yield* Runs.dismiss(held.id.slice("watch:".length))
    yield* see("acme:9 acme:10 acme:12 ")
    yield* Watches.pause("acme")
    const listed = Effect.map(Watches.list, (all) => all.find(({ name }) => name === "acme"))
    expect(yield* poll(listed, Boolean)).toMatchObject({ paused: true, created: true, lastLookAt: expect.any(Number) })
    yield* Watches.remove("acme")
    expect(yield* Runs.describe("removed-watch:acme")).toMatchObject({ status: "running" })
    partner.put("/acme/13", "13")
    yield* Watches.create("acme", {
      ...inbox,
      expect: { cron: "* * * * * *", timeZone: "Europe/Berlin", otherwise: Late }
    })
    yield* see("acme:9 acme:10 acme:12 acme:13 ")
    yield* Effect.promise(() =>
      vi.waitFor(() => expect(late[0]).toMatchObject({ watch: "acme", path: "/acme" }), 30_000)
    )
    yield* Runs.terminate("watch:acme")
    expect(yield* Runs.describe("removed-watch:acme")).toMatchObject({ status: "running" })
    yield* Runs.terminate("removed-watch:acme")
  })
  await Effect.runPromise(Effect.provide(program, Layer.provide(layer, Logger.layer([]))))
  expect(bank.paths().map(bank.text)).toEqual(["a", "newer", "new"])
}, 120_000)
