// The steps of docs/upgrading.md, with the real package of the first release in a process of its own.
import { execFileSync, fork } from "node:child_process"
import { once } from "node:events"
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs"
import { expect, inject, it, onTestFinished, vi } from "vitest"
import { Effect, Layer, Logger, ManagedRuntime } from "effect"
import { Runs, Worker } from "effect-pulse"
import { readLedger } from "../support/app.ts"
import { folderWith } from "../support/files.ts"
import { root, run as runProgram } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"
import { Approved, engineFor, handlers, Order } from "./app.ts"

const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 })

/** Installs the release and the app in a folder, with this project's copies of their dependencies. */
const installRelease = (folder) => {
  const installed = `${folder}/node_modules/effect-pulse`
  mkdirSync(installed, { recursive: true })
  const tarball = `${root}/test/fixtures/release/effect-pulse-0.1.0.tgz`
  execFileSync("tar", ["-xzf", tarball, "-C", installed, "--strip-components=1"])
  for (const name of ["effect", "@effect"])
    symlinkSync(`${root}/node_modules/${name}`, `${folder}/node_modules/${name}`)
  for (const name of ["app.ts", "oldWorker.ts"]) copyFileSync(`${import.meta.dirname}/${name}`, `${folder}/${name}`)
  writeFileSync(`${folder}/package.json`, '{ "type": "module" }')
  return `${folder}/oldWorker.ts`
}

const places = {
  SQLite: (folder) => ({ filename: `${folder}/pulse.db` }),
  PostgreSQL: () => ({ url: inject("postgresUrl"), schema: newSchema() })
}

it.for(Object.keys(places))(
  "upgrades %s under a worker of the first release, and does each step once",
  async (name) => {
    const folder = folderWith()
    const [script, place] = [installRelease(folder), places[name](folder)]
    const args = [JSON.stringify({ folder, place })]
    const entries = (step, is) =>
      readLedger(`${folder}/ledger`).filter((entry) => entry.step === step && entry.is === is)
    const orders = []
    // The key is long enough to be stored as a digest on PostgreSQL.
    const newOrder = ({ id, note = null, tenant = "tenant ".repeat(50) } = {}) => {
      const run = `order ${orders.length}`
      orders.push({ id: id ?? run, payload: { run, tenant, note } })
      return orders.at(-1)
    }

    // The release has runs in flight: one holds the limit, others wait for it, and one is parked by an empty key.
    const old = fork(script, args, { execArgv: [] })
    onTestFinished(() => old.kill("SIGKILL"))
    await once(old, "message")
    const startOnOld = (order) => (old.send(order), once(old, "message"))
    const deep = JSON.parse("[".repeat(1200) + "]".repeat(1200))
    const [long, parked] = [newOrder({ id: "注".repeat(1000) }), newOrder({ tenant: "" })]
    for (const order of [long, parked, newOrder({ note: deep }), newOrder()]) await startOnOld(order)
    await until(() => entries("Reserve", "end").length === 4 && entries("Charge", "start").length === 1)

    // Today's code migrates the store, and both versions start runs and serve them.
    const client = ManagedRuntime.make(engineFor(place))
    onTestFinished(() => client.dispose())
    const run = client.runPromise
    await until(async () => (await run(Runs.describe(parked.id))).status === "parked")
    const startWorker = async () => {
      const layer = Worker.layer({ handlers: handlers("new", folder) })
      const worker = ManagedRuntime.make(Layer.provide(layer, [engineFor(place), Logger.layer([])]))
      onTestFinished(() => worker.dispose())
      await worker.context()
    }
    await startWorker()
    for (let i = 0; i < 4; i++) await startOnOld(newOrder())
    for (const { id, payload } of [long, newOrder(), newOrder(), newOrder()]) await run(Order.start(payload, { id }))
    await until(() => entries("Reserve", "end").length === orders.length)
    writeFileSync(`${folder}/open`, "")
    await until(() => entries("Pack", "end").length === orders.length - 1)
    const healthy = orders.filter((order) => order !== parked)
    const approve = ({ id }) => Effect.andThen(Approved.send(id, "Ada"), Order.result(id))
    const results = await run(Effect.forEach(healthy.slice(5), approve, { concurrency: "unbounded" }))

    // The old worker stops, and new ones finish the rest.
    old.kill("SIGTERM")
    expect(await once(old, "exit")).toEqual([0, null])
    await startWorker()
    const [deepOrder, ...rest] = [healthy[1], healthy[0], ...healthy.slice(2, 5)]
    results.push(...(await run(Effect.forEach(rest, approve, { concurrency: "unbounded" }))))

    const expected = ({ payload: { run } }) => [`Reserve ${run}`, `Charge ${run}`, `Pack ${run}`, "Ada", `Ship ${run}`]
    expect(results).toEqual([...healthy.slice(5), ...rest].map(expected))
    expect((await run(Effect.flip(Order.result(parked.id)))).code).toBe("INVALID_OPTION")
    expect((await run(Effect.flip(approve(deepOrder)))).message).toContain("is nested too deeply")
    expect(await run(Runs.list({ workflow: "Order" }))).toHaveLength(orders.length)
    const runsOf = (list) => list.map(({ payload }) => payload.run).sort()
    const started = (step) =>
      entries(step, "start")
        .map((entry) => entry.run)
        .sort()
    expect(["Reserve", "Charge", "Pack"].map(started)).toEqual([orders, healthy, healthy].map(runsOf))
    expect(started("Ship")).toEqual(runsOf(healthy.filter((order) => order !== deepOrder)))
    const charges = readLedger(`${folder}/ledger`).filter(({ step }) => step === "Charge")
    expect(charges.map(({ is }) => is)).toEqual(healthy.flatMap(() => ["start", "end"]))

    expect((await runProgram(process.execPath, [script, ...args])).output).toContain("has format 2, and this release")
  }
)
