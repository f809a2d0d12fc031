import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { Effect, Layer, Logger, Metric } from "effect"
import { Activity, Diagnosis } from "effect-pulse"
import { PrometheusMetrics } from "effect/observability"
import { expect, it } from "vitest"
import { root, run, succeeded } from "../support/processes.ts"
import { exactly, startWorker, unavailable, withEngine } from "../support/world.ts"

it("has alert rules that promtool accepts, and that fire when they should", async () => {
  expect(await run("promtool", ["check", "rules", "prometheus-alerts.yml"])).toEqual({
    code: 0,
    output: expect.stringContaining("7 rules")
  })
  expect(await run("promtool", ["test", "rules", "test/monitoring/alerts.yml"])).toEqual(succeeded)
})

it("exports every metric that the rules name, in a form that promtool accepts", async () => {
  const exported = await withEngine(function* () {
    const Work = Activity.make("Work", { retry: exactly(1000) })
    yield* Layer.build(Diagnosis.layerGauges)
    yield* startWorker([Work.implement(() => Effect.fail(unavailable))])
    yield* Work.start()
    return yield* Effect.delay(PrometheusMetrics.format(), 20_000)
  }).pipe(Effect.provideService(Metric.MetricRegistry, new Map()), Effect.provide(Logger.layer([])), Effect.runPromise)
  const named = new Set(readFileSync(`${root}/prometheus-alerts.yml`, "utf8").match(/pulse_\w+/g))
  expect({
    named: named.size,
    notExported: [...named].filter((name) => !exported.includes(`# TYPE ${name} `))
  }).toEqual({ named: 8, notExported: [] })
  expect(spawnSync("promtool", ["check", "metrics"], { input: exported, encoding: "utf8" })).toMatchObject({
    status: 0,
    stderr: ""
  })
})
