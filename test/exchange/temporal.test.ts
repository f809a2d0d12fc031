// The examples that have an engine, on Temporal, with only their wiring changed. test/examples.test.ts has the demo.
import { fork } from "node:child_process"
import { once } from "node:events"
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { NodeHttpServer, NodeServices } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer, Logger, ManagedRuntime } from "effect"
import { Engine, Runs, Schedules } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import { TestRest, TestSftp } from "effect-pulse/testing"
import { HttpBody, HttpClient, HttpRouter } from "effect/http"
import { PrometheusMetrics } from "effect/observability"
import { afterAll, beforeAll, expect, inject, it, vi } from "vitest"
// The built engine, because a bundle gets the built package, and must not hold two copies of it.
import * as Temporal from "../../dist/temporal/Temporal.js"
import * as inbound from "../../examples/inbound.ts"
import { Checkout } from "../../examples/monitoring/checkout.ts"
import { Crm, Nightly, Partner } from "../../examples/nightly.ts"
import { Charge, Decision, Order, Refund } from "../../examples/order.ts"
import * as outbound from "../../examples/outbound.ts"
import { SendPayments } from "../../examples/outbound/workflows.ts"
import { Bank, exportHandler, Settle, Shop } from "../../examples/settle.ts"
import { routes } from "../../examples/shop/api.ts"
import { folderWith } from "../support/files.ts"
import { httpServer, json } from "../support/sockets.ts"
import { startSshd } from "../support/sshd.ts"
import { startGpg } from "./gpg.ts"

const cluster = { address: inject("temporalAddress"), namespace: "examples" }
const until = (condition) => vi.waitUntil(condition, { timeout: 90_000, interval: 100 })

let gpg
beforeAll(() => void (gpg = startGpg()))
afterAll(() => gpg.stop())

const open = async ({ onTestFinished }, module, options, more = Layer.empty) => {
  const worker = Temporal.layerWorker({ ...options, workflows: new URL(module, import.meta.url), shutdownGrace: 0 })
  const services = [Temporal.layer(cluster), NodeServices.layer]
  const runtime = ManagedRuntime.make(
    Layer.merge(worker, more).pipe(Layer.provideMerge(services), Layer.provide(Logger.layer([])))
  )
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.void)
  return runtime.runPromise
}
const serve = async ({ onTestFinished }, home) => {
  const sshd = await startSshd({ home })
  onTestFinished(sshd.stop)
  return sshd.options
}

it("runs inbound through kill -9, and order and settle", { timeout: 180_000 }, async (test) => {
  const rows = [..."ab"].map((file) => Array.from({ length: 450 }, (_, row) => `${file}-${row}`))
  const files = rows.map((ids) => [`out/${ids[0]}.csv.pgp`, gpg.encrypt(`id,cents\n${ids.join(",5\n")},5\n`)])
  const home = folderWith({ ...Object.fromEntries(files), "rejects/.keep": "" })
  const [applied, keys] = [[], new Set()]
  const api = await httpServer((response, { body, headers }, count) => {
    if (keys.size < keys.add(headers["idempotency-key"]).size) applied.push(...JSON.parse(body).map(({ id }) => id))
    // The worker dies with the one share of its limit, in the middle of a file, and never hears this answer.
    if (count === 3) doomed.kill("SIGKILL")
    else json(response, {})
  })
  const [partner, armoredKey] = [await serve(test, home), gpg.privateKey]
  const settings = JSON.stringify({ armoredKey, baseUrl: api.url, cluster, partner })
  const doomed = fork(new URL("worker.ts", import.meta.url), [settings], {
    stdio: ["ignore", "ignore", "inherit", "ipc"]
  })
  test.onTestFinished(() => doomed.kill("SIGKILL"))
  const [code, signal] = await once(doomed, "exit")
  expect({ code, signal }).toEqual({ code: null, signal: "SIGKILL" })

  const [bank, refunds] = [TestSftp.make({ "in/": "" }), []]
  const handlers = [
    ...inbound.activities(partner, { baseUrl: api.url }, armoredKey, armoredKey),
    Charge.implement(({ cents }) => Effect.succeed(`receipt-${cents}`)),
    Refund.implement(({ receipt }) => Effect.sync(() => void refunds.push(receipt))),
    TestRest.implement(Shop, () => ({ body: { cards: 120 } })),
    bank.implement(Bank),
    exportHandler
  ]
  const run = await open(test, "withInbound.ts", { handlers })
  const [order, settle] = await run(Effect.all([Order.start({ cents: 500 }), Settle.start({ day: "monday" })]))
  await run(Decision.send(order.id, { approved: false, by: "sales" }))
  // Settle then waits for the bank, and for an hour.
  await until(async () => (await run(Runs.describe(settle.id))).timers.length > 0)
  await until(() => readdirSync(`${home}/out`).length === 0)
  const imports = await run(Runs.list({ workflow: "ImportFile", taskList: "default" }))
  const histories = await run(Effect.forEach(imports, ({ id }) => Runs.history(id)))
  expect({
    applied,
    archived: readdirSync(`${home}/archive`).length,
    failures: histories.flat().flatMap(({ attempt }) => attempt?.cause?._tag ?? []),
    rejection: (await run(Effect.flip(order.result))).reason,
    refunds,
    settled: bank.text("in/monday.csv")
  }).toEqual({
    applied: rows.flat(),
    archived: 2,
    failures: expect.arrayContaining(["WorkerLost"]),
    rejection: "Turned down by sales",
    refunds: ["receipt-500"],
    settled: "cards,120"
  })
  await run(Effect.forEach(["watch:orders", settle.id], (id) => Runs.terminate(id)))
})

it("runs outbound, nightly, monitoring and the shop", { timeout: 180_000 }, async (test) => {
  const home = folderWith({ "in/.keep": "", "out/.keep": "" })
  const [api, bank] = [await httpServer((response) => json(response, [{ id: 1, cents: 5 }])), await serve(test, home)]
  const partner = TestSftp.make({
    "inbox/a.csv": "email,plan\na@example.com,free\nb@example.com,team\n",
    "inbox/b.csv": "email,plan\nc@example.com,free\n",
    "archive/": ""
  })
  const handlers = [
    ...outbound.activities({ baseUrl: api.url }, bank, bank, { to: gpg.publicKey, signWith: gpg.privateKey }),
    partner.implement(Partner),
    TestRest.implement(Crm, () => ({ status: 201 }))
  ]
  const shop = HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provide(Outbox.layer()),
    Layer.provide(SqliteClient.layer({ filename: ":memory:" })),
    Layer.provideMerge(NodeHttpServer.layerTest)
  )
  const run = await open(test, "withOutbound.ts", { handlers }, shop)
  const post = (path, body) => HttpClient.post(path, { body: HttpBody.jsonUnsafe(body) })
  const buy = Effect.gen(function* () {
    const { id } = yield* (yield* post("/orders", { customer: "eve", cents: 5 })).json
    yield* post(`/orders/${id}/decision`, { approved: true, by: "sales" })
    return yield* (yield* HttpClient.get(`/orders/${id}/stage`)).text
  })
  const day = { day: "monday" }
  void until(() => existsSync(`${home}/in/monday.csv.pgp`)).then(() =>
    writeFileSync(`${home}/out/ACK_monday_1.txt`, "accepted")
  )
  expect({
    results: await run(
      Effect.all(
        {
          payments: SendPayments.execute(day),
          nightly: Nightly.execute(day),
          order: buy,
          checkout: Checkout.execute()
        },
        { concurrency: 4 }
      )
    ),
    metrics: await run(PrometheusMetrics.format()),
    health: await run(Engine.health),
    sent: String(gpg.decrypt(readFileSync(`${home}/in/monday.csv.pgp`))),
    archived: partner.paths().toSorted(),
    hasSchedule: await run(Schedules.remove("nightly"))
  }).toEqual({
    results: { payments: "accepted", nightly: 3, order: expect.stringContaining("shipped"), checkout: undefined },
    metrics: expect.stringContaining('pulse_retries_total{activity="Pay",category="SERVICE_UNAVAILABLE"} 1'),
    health: { healthy: true, problems: [] },
    sent: "id,cents\r\n1,5\r\n",
    archived: ["/archive/monday-a.csv", "/archive/monday-b.csv"],
    hasSchedule: true
  })
})
