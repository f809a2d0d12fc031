// The commands in docs/engines.md, run as they are printed, beside real workers.
import { fork } from "node:child_process"
import { once } from "node:events"
import { readFileSync, statSync } from "node:fs"
import { Effect, ManagedRuntime } from "effect"
import { Runs } from "effect-pulse"
import { expect, inject, it, onTestFinished, vi } from "vitest"
import { engineFor, readLedger, Steps } from "../support/app.ts"
import { folderWith } from "../support/files.ts"
import { bundled, root, run, succeeded } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"

const script = bundled("test/support/process.ts")
const manual = readFileSync(`${root}/docs/engines.md`, "utf8").split("## Back up and restore")[1]
const [backUp, restore] = Array.from(manual.matchAll(/```sh\n(.*?)\n```/gs), ([, block]) => block.split("\n"))

const newDatabase = async () => {
  const [server, name] = [inject("postgresUrl"), newSchema()]
  expect(await run("psql", ["-c", `CREATE DATABASE ${name}`, server])).toEqual(succeeded)
  return { url: server.replace(/postgres$/, name) }
}

/** `line` is the store's line in each block of commands. */
const stores = [
  { store: "SQLite", line: 0, file: "pulse-backup.db", newPlace: (folder) => ({ filename: `${folder}/pulse.db` }) },
  { store: "PostgreSQL", line: 1, file: "pulse.sql", newPlace: newDatabase }
]

const steps = [{ gaps: [20] }, { gaps: [20] }, { gaps: [20] }]
const until = (condition) => vi.waitUntil(condition, { timeout: 40_000, interval: 20 })

/** Starts a worker process, and gives a function that kills it. */
const startWorker = async (options) => {
  const child = fork(script, [JSON.stringify({ lease: 3000, ...options })], { execArgv: [] })
  const exited = once(child, "exit")
  onTestFinished(() => child.kill("SIGKILL"))
  await once(child, "message")
  return () => (child.kill("SIGKILL"), exited)
}

const connect = (place) => {
  const client = ManagedRuntime.make(engineFor(place))
  onTestFinished(() => client.dispose())
  return client
}

/** Keeps 20 runs in flight. Each has its number as its id, and `acknowledged` lists those whose start has returned. */
const startLoad = (place) => {
  const client = connect(place)
  const load = { client, sent: 0, acknowledged: [], ended: 0, stop: () => client.dispose() }
  const runOne = Effect.gen(function* () {
    const { id, result } = yield* Steps.start(steps, { id: String(load.sent++) })
    load.acknowledged.push(id)
    yield* result
    load.ended++
  })
  for (let caller = 0; caller < 20; caller++) client.runFork(Effect.forever(runOne))
  return load
}

const recordedSteps = (id) =>
  Effect.map(Runs.history(id), (events) => events.filter(({ _tag }) => _tag === "ActivitySucceeded").length)

it.each(stores)(
  "backs $store up beside busy workers, and after a restore finishes every run without repeating a recorded step",
  { timeout: 120_000 },
  async ({ file, line, newPlace }) => {
    const folder = folderWith()
    const place = await newPlace(folder)
    const shell = (command) =>
      run("sh", ["-c", command], { cwd: folder, env: { ...process.env, DATABASE_URL: place.url }, timeout: 30_000 })
    const kills = await Promise.all(
      ["a", "b"].map((identity) => startWorker({ place, identity, ledger: `${folder}/first` }))
    )
    const load = startLoad(place)
    await until(() => load.ended >= 100)

    // The load may pause, so one run is sure to be under way: no worker serves its last step before the restore.
    const held = steps.with(-1, { gaps: [], options: { taskList: "restored" } })
    await load.client.runPromise(Steps.start(held, { id: "held" }))
    const acknowledgedBefore = [...load.acknowledged, "held"]
    expect(await shell(backUp[line])).toEqual(succeeded)
    const sentByThen = load.sent
    expect(statSync(`${folder}/${file}`).mode & 0o777).toBe(0o600)
    await until(() => load.ended >= sentByThen + 20)
    // The workers go last, and by a kill, so that SQLite's log stays behind with commits that are newer than the backup.
    await load.stop()
    await Promise.all(kills.map((kill) => kill()))
    expect(await shell(restore[line])).toEqual(succeeded)

    const client = connect(place)
    const ids = (await client.runPromise(Runs.list({ limit: load.sent + 1 }))).map(({ id }) => id)
    expect({
      lost: acknowledgedBefore.filter((id) => !ids.includes(id)),
      startedAfterTheBackup: ids.filter((id) => Number(id) >= sentByThen)
    }).toEqual({ lost: [], startedAfterTheBackup: [] })
    const recorded = await client.runPromise(Effect.forEach(ids, recordedSteps))
    const stepsLeft = recorded.reduce((sum, count) => sum + steps.length - count, 0)
    expect(stepsLeft).toBeGreaterThan(0)

    const serve = (taskList) => startWorker({ place, identity: taskList, taskList, ledger: `${folder}/second` })
    await Promise.all(["default", "restored"].map(serve))
    const results = await client.runPromise(Effect.forEach(ids, (id) => Steps.result(id)))
    expect({
      unfinished: results.filter((result) => result.length !== steps.length),
      stepsRun: new Set(readLedger(`${folder}/second`).map(({ key }) => key)).size
    }).toEqual({ unfinished: [], stepsRun: stepsLeft })
  }
)
