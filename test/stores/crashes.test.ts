// Real processes, which are killed and paused. The test's own process is only a client.
import { fork } from "node:child_process"
import { once } from "node:events"
import { DatabaseSync } from "node:sqlite"
import { describe, expect, inject, it, onTestFinished, vi } from "vitest"
import { Effect, ManagedRuntime } from "effect"
import { Runs, TaskList } from "effect-pulse"
import { engineFor, readLedger, Steps } from "../support/app.ts"
import { folderWith } from "../support/files.ts"
import { bundled, run as runProgram } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"
import { tags } from "../support/world.ts"

const script = bundled("test/support/process.ts")
const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 20 })
const lasting = (millis) => ({ gaps: Array(millis / 100).fill(100) })

const places = {
  SQLite: () => ({ filename: `${folderWith()}/pulse.db` }),
  PostgreSQL: () => ({ url: inject("postgresUrl"), schema: newSchema() })
}

describe.each(Object.entries(places))("processes on %s", (_, makePlace) => {
  const setUp = () => {
    const [place, ledger] = [makePlace(), `${folderWith()}/ledger`]
    const client = ManagedRuntime.make(engineFor(place))
    onTestFinished(() => client.dispose())
    const spawn = (identity, options) => {
      const child = fork(script, [JSON.stringify({ place, ledger, identity, ...options })], { execArgv: [] })
      onTestFinished(() => child.kill("SIGKILL"))
      return Object.assign(child, { exited: once(child, "exit") })
    }
    return {
      place,
      spawn,
      run: client.runPromise,
      entries: () => readLedger(ledger),
      checkpoint: async (id) => (await client.runPromise(Runs.describe(id))).activities[0]?.checkpoint,
      async worker(identity, options) {
        const child = spawn(identity, options)
        await once(child, "message")
        return child
      }
    }
  }

  it("takes over from a killed worker, from the last stored checkpoint", async () => {
    const { checkpoint, entries, run, worker } = setUp()
    const a = await worker("a")
    const { id, result } = await run(Steps.start([{ gaps: [0, 3000] }]))
    await until(() => checkpoint(id))
    a.kill("SIGKILL")
    await worker("b")
    expect({ result: await run(result), entries: entries() }).toMatchObject({
      result: [2],
      entries: [
        { worker: "a", from: 0 },
        { worker: "b", from: 1 }
      ]
    })
    expect((await run(Runs.history(id)))[2].attempt.cause).toEqual({ _tag: "WorkerLost", worker: "a" })
  })

  it("holds a limit over three workers, and frees the share of one that is killed", async () => {
    const { entries, run, worker } = setUp()
    const workers = Object.fromEntries(
      await Promise.all(["a", "b", "c"].map(async (name) => [name, await worker(name, { concurrency: 1 })]))
    )
    const limited = { gaps: [400], options: { limit: { concurrency: 2, ratePerSecond: 20 } } }
    const runs = await run(Effect.replicateEffect(Steps.start([limited]), 10))
    await until(() => entries().length >= 3)
    workers[entries().at(-1).worker].kill("SIGKILL")
    const numbers = await run(Effect.forEach(runs, ({ result }) => result))
    // Each lasts 400 ms at least, so no three can start within that time.
    const starts = entries().map(({ at }) => at)
    const tightest = Math.min(...starts.slice(2).map((at, index) => at - starts[index]))
    expect({ wasRetried: numbers.flat().includes(2), keptSpacing: tightest >= 399 }).toEqual({
      wasRetried: true,
      keptSpacing: true
    })
  })

  it("leaves a live worker its attempt for five leases, and through beats that are not stored yet", async () => {
    const { entries, run, worker } = setUp()
    await worker("a")
    const { result } = await run(
      Steps.start([lasting(7500), { gaps: [0, 500, 1500, 500], options: { timeouts: { heartbeat: 2000 } } }])
    )
    await until(() => entries().length > 0)
    await worker("b")
    expect({ result: await run(result), entries: entries().length, firstWorker: entries()[0].worker }).toEqual({
      result: [1, 1],
      entries: 2,
      firstWorker: "a"
    })
  })

  it("refuses the writes of a worker that was paused past its lease, which starts no further step", async () => {
    const { entries, place, run, worker } = setUp()
    const a = await worker("a")
    const { id, result } = await run(Steps.start([lasting(1000), lasting(100)]))
    await until(() => entries().length > 0)
    // Paused with SQLite's write lock, it would hold up everyone. opening.test.ts covers that.
    const lock = place.filename && new DatabaseSync(place.filename, { timeout: 5000 })
    lock?.exec("BEGIN IMMEDIATE")
    a.kill("SIGSTOP")
    setTimeout(() => lock?.close(), 100)
    await worker("b")
    expect(await run(result)).toEqual([2, 1])
    const history = await run(Runs.history(id))
    a.kill("SIGCONT")
    await until(async () => (await run(TaskList.describe("default"))).workers.length === 2)
    a.kill()
    await a.exited
    expect({ history: await run(Runs.history(id)), workers: entries().map((entry) => entry.worker) }).toEqual({
      history,
      workers: ["a", "b", "b"]
    })
  })

  it("runs an activity that exits its process as often as its policy allows", async () => {
    const { entries, run, spawn, worker } = setUp()
    await worker("survivor", { taskList: "safe" })
    const options = { taskList: "default", retry: { maxAttempts: 2, delay: 0 } }
    const failure = run(Effect.flip(Steps.execute([{ gaps: [], exits: true, options }], { taskList: "safe" })))
    for (const name of ["a", "b", "c"]) {
      const [code, signal] = await spawn(name).exited
      expect({ code, signal }).toEqual({ code: 7, signal: null })
    }
    await worker("d")
    expect({ reason: (await failure).reason, entries: entries().length }).toEqual({
      reason: { _tag: "WorkerLost", worker: "c" },
      entries: 3
    })
  })

  it("spends no attempt on five clean restarts", async () => {
    const { entries, run, worker } = setUp()
    const { id, result } = await run(Steps.start([lasting(3000)]))
    for (let restarts = 0; restarts < 5; restarts++) {
      const child = await worker("a")
      await until(() => entries().length > restarts)
      child.kill()
      await child.exited
    }
    await worker("a")
    expect(await run(result)).toEqual([1])
    expect(tags(await run(Runs.history(id))).filter((tag) => tag.startsWith("Attempt"))).toEqual(
      Array(5).fill("AttemptHandedOver")
    )
  })

  it("lets a worker and eight short-lived clients create and share one store, with no lock error and no missed beat", async () => {
    const { entries, place, worker } = setUp()
    const steps = [{ ...lasting(1000), options: { timeouts: { heartbeat: 3000 } } }, lasting(0)]
    const clients = Array.from({ length: 8 }, () =>
      runProgram("node", ["--no-warnings", script, JSON.stringify({ place, steps })])
    )
    await worker("a", { lease: 10_000 })
    expect(await Promise.all(clients)).toEqual(Array(8).fill({ code: 0, output: "" }))
    expect(entries().map((entry) => entry.number)).toEqual(Array(16).fill(1))
  })

  it("cancels a run from another process", async () => {
    const { entries, run, worker } = setUp()
    await worker("a")
    const { id, result } = await run(Steps.start([{ gaps: [600_000] }]))
    await until(() => entries().length > 0)
    expect({ cancelled: await run(Runs.cancel(id)), reason: (await run(Effect.flip(result))).reason._tag }).toEqual({
      cancelled: true,
      reason: "Cancelled"
    })
  })
})
