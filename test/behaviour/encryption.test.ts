// Encryption on each engine that stores anything, checked against what is really stored.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Option, Redacted } from "effect"
import { Keys, Runs, Worker } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Postgres from "effect-pulse/Postgres"
import * as Sqlite from "effect-pulse/Sqlite"
import * as Temporal from "effect-pulse/Temporal"
import { randomBytes } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { DatabaseSync } from "node:sqlite"
import { inspect } from "node:util"
import { describe, expect, inject, it, onTestFinished, vi } from "vitest"
import { sendUntyped } from "../../src/runtime/contract/untyped.ts"
import { folderWith } from "../support/files.ts"
import { runPulse } from "../support/command.ts"
import { run as runProgram } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"
import { Ask, Far, handlers, Keep, Loops, Parks, Shown, Told, Unlocks, Use } from "./secrets.ts"

const secret = "hunter2"
const [older, newer] = ["2026", "2027"].map((id) => ({ id, key: Redacted.make(randomBytes(32).toString("base64")) }))
const until = (condition) => vi.waitUntil(condition, { timeout: 40_000, interval: 100 })

/** It leaves the secret in a checkpoint and an error's message before it succeeds. */
const use = Use.implement((text, { checkpoint, heartbeat, number }) =>
  number === 1
    ? Effect.andThen(heartbeat(text, { flush: true }), Effect.fail({ status: 503, message: text }))
    : Effect.succeed(Option.getOrThrow(checkpoint))
)

const worker = (options) => Worker.layer({ ...options, handlers: [...handlers, ...options.handlers] })
const places = {
  SQLite() {
    const folder = folderWith()
    const filename = `${folder}/pulse.db`
    const stored = () =>
      readdirSync(folder)
        .map((file) => readFileSync(`${folder}/${file}`, "latin1"))
        .join()
    return {
      filename,
      worker,
      stored,
      flags: ["--db", filename],
      engine: (more) => Sqlite.layer({ filename, ...more })
    }
  },
  PostgreSQL() {
    const [url, schema] = [inject("postgresUrl"), newSchema()]
    const stored = async () => (await runProgram("pg_dump", [`--schema=${schema}`, url])).output
    return {
      url,
      schema,
      worker,
      stored,
      flags: ["--db", url, "--schema", schema],
      engine: (more) => Postgres.layer({ url, schema, ...more })
    }
  },
  Temporal() {
    const [address, namespace] = [inject("temporalAddress"), "encrypted"]
    const temporal = async (...args) =>
      (await runProgram("temporal", ["workflow", ...args, "--address", address, "-n", namespace, "-o", "json"])).output
    const stored = async (taskList, count) => {
      const list = async () => JSON.parse(await temporal("list", "--query", `TaskQueue = '${taskList}'`))
      const runs = await until(() => list().then((found) => found.length === count && found))
      const shown = await Promise.all(
        runs.map(({ execution }) => temporal("show", "-w", execution.workflowId, "-r", execution.runId))
      )
      const text = JSON.stringify(runs) + shown.join()
      return text + text.replaceAll(/"data": ?"([^"]*)"/g, (_, data) => atob(data))
    }
    return {
      stored,
      flags: ["--temporal", address, "--namespace", namespace],
      engine: (more) => Temporal.layer({ address, namespace, ...more }),
      worker: (options) => Temporal.layerWorker({ ...options, workflows: new URL("secrets.ts", import.meta.url) })
    }
  }
}

/** Opens processes on a place, each with some keys and perhaps a worker. */
const opener =
  (place) =>
  async (keys, layer = Layer.empty) => {
    const engine = place.engine(keys.length > 0 ? { encryption: { keys } } : {})
    const runtime = ManagedRuntime.make(Layer.provide(Layer.provideMerge(layer, engine), Logger.layer([])))
    onTestFinished(() => runtime.dispose())
    await runtime.runPromise(Effect.void)
    const parked = (id) => until(async () => (await runtime.runPromise(Runs.describe(id))).parked)
    return {
      run: runtime.runPromise,
      stop: () => runtime.dispose(),
      parked,
      problem: (effect) => runtime.runPromise(Effect.map(Effect.flip(effect), ({ message }) => message))
    }
  }

describe.each(Object.keys(places))("on %s", (name) => {
  it("stores no secret, and lets a process without the key list runs and say what it lacks", async () => {
    const [place, taskList, id] = [places[name](), `secrets-${name}`, `secret ${name}`]
    const open = opener(place)
    const { parked, problem, run } = await open([newer], place.worker({ taskList, shutdownGrace: 0, handlers: [use] }))
    const { result } = await run(Keep.start(secret, { id, taskList, labels: { tenant: "visible" } }))
    expect({
      refusal: await problem(Ask.execute(id, `${secret}?`)),
      answer: await run(Ask.execute(id, secret, { key: "k" }))
    }).toEqual({ refusal: `${secret}?`, answer: secret })
    await run(Told.send(id, secret))
    expect({ result: await run(result), state: await run(Shown.get(id)) }).toEqual({
      result: `${secret}!`,
      state: Option.some(secret)
    })
    await run(Parks.start(secret, { id: `parks ${name}`, taskList }))
    expect(await parked(`parks ${name}`)).toContain(secret)
    const stored = await place.stored(taskList, 4)
    expect({
      hasSecret: stored.includes(secret),
      hasVisibleText: stored.includes("visible"),
      hasCode: stored.includes("HTTP_503")
    }).toEqual({ hasSecret: false, hasVisibleText: true, hasCode: true })

    const keyless = await open([])
    expect(await keyless.run(Runs.list({ idPrefix: id, labels: { tenant: "visible" } }))).toMatchObject([
      { id, status: "succeeded" }
    ])
    const lacks = 'encrypted with the key "2027", which this process lacks'
    for (const read of [Keep.result(id), Shown.get(id)]) expect(await keyless.problem(read)).toContain(lacks)
    expect(await keyless.problem(Ask.execute(id, "", { key: "k" }))).toContain(
      name === "Temporal" ? "would store plain text" : lacks
    )
    const pulse = (env) => runPulse(["show", id, ...place.flags], env)
    const [without, withKey] = [
      await pulse({}),
      await pulse({ PULSE_KEYS: ` 2027 : ${Redacted.value(newer.key)},\r\n` })
    ]
    expect({
      asksForKeys: without.output.includes("PULSE_KEYS"),
      showsWithoutKey: without.output.includes(secret),
      showsWithKey: withKey.output.includes(secret)
    }).toEqual({ asksForKeys: true, showsWithoutKey: false, showsWithKey: true })
  })

  it("parks a run whose key is missing, carries it on with the key, and moves one that continues as new", async () => {
    const [place, taskList] = [places[name](), `rotation-${name}`]
    const open = opener(place)
    const serve = (keys, handlers = [use]) => open(keys, place.worker({ taskList, shutdownGrace: 0, handlers }))
    const [first, second] = [`plain ${name}`, `old ${name}`]
    await (await open([])).run(Keep.start("one", { id: first, taskList }))
    await (await open([older])).run(Keep.start("two", { id: second, taskList }))
    // Temporal may lose an attempt that it hands to a worker which is stopping.
    const lacking = await serve([newer], [])
    const both = await open([newer, older])
    expect(await both.parked(second)).toContain('the key "2026", which this process lacks')
    await lacking.stop()
    const { problem, run } = await serve([newer, older])
    const finish = (id) => Effect.all([Ask.execute(id, ""), Told.send(id, ""), Keep.result(id), Shown.get(id)])
    expect((await run(Effect.forEach([first, second], finish))).map((all) => all[3].value)).toEqual(["one", "two"])

    const [id, only] = [`loops ${name}`, await open([newer])]
    await (await open([older])).run(Loops.start("shown", { id, taskList }))
    await run(Told.send(id, ""))
    await until(async () => (await only.run(Effect.option(Runs.describe(id)))).value?.payload === "")
    await only.run(Told.send(id, "done"))
    expect(await only.run(Effect.all({ result: Loops.result(id), state: Shown.get(id) }))).toEqual({
      result: "done",
      state: Option.some("shown")
    })
    await until(async () => (await only.run(Keys.usage)).some(({ key, values }) => key === older.id && values > 0))
    if (name === "Temporal") expect(await problem(Keys.reencrypt())).toContain("Temporal never changes a history")
  })

  it("charges no attempt to a worker that lacks the key of a task", async () => {
    const [place, taskList, id] = [places[name](), `mixed-${name}`, `mixed ${name}`]
    const open = opener(place)
    const { parked, run } = await open([newer, older], place.worker({ taskList, shutdownGrace: 0, handlers: [] }))
    const activities = (keys) =>
      open(keys, Worker.layer({ taskList: `${taskList}-2`, shutdownGrace: 0, handlers: [use] }))
    const lacking = await activities([older])
    await run(Far.start(`${taskList}-2`, { id, taskList }))
    const handedOver = await until(async () => (await run(Runs.history(id))).find(({ unreadable }) => unreadable))
    expect(handedOver.unreadable).toContain('the key "2027"')
    expect(await parked(id)).toContain('cannot read the task of "Use"')
    await lacking.stop()
    await activities([newer])
    await run(Runs.retryNow(id))
    await run(Far.result(id))
    expect(
      (await run(Runs.history(id))).flatMap(({ _tag, attempt }) => (_tag === "ActivitySucceeded" ? attempt.number : []))
    ).toEqual([2])
  })
})

it("on Temporal, encrypts the notes of endings, and stores no value without the workers' keys", async () => {
  const [place, taskList] = [places.Temporal(), "notes"]
  const { run } = await opener(place)([newer], place.worker({ taskList, shutdownGrace: 0, handlers: [use] }))
  const [cancelled, terminated] = ["note: cancelled", "note: terminated"]
  await run(Effect.forEach([cancelled, terminated], (id) => Loops.start("a", { id, taskList })))

  const pulse = (...args) => runPulse([...args, ...place.flags])
  const refusal = { code: 2, output: expect.stringContaining('the workers on "notes" encrypt') }
  // The mark takes a moment to be listed. A start whose id is taken stores nothing meanwhile.
  const plain = await until(async () => {
    const process = await opener(place)([])
    const problem = await process.problem(Loops.start("", { id: cancelled, taskList, ifExists: "fail" }))
    return problem.includes("PULSE_KEYS") && process
  })
  expect(await pulse("start", "Keep", `"${secret}"`, "--task-list", taskList)).toEqual(refusal)
  for (const write of [
    Keep.start(secret, { taskList }),
    Loops.startOrSignal("", { id: cancelled, signal: Told, value: secret }),
    Told.send(cancelled, secret),
    Ask.execute(cancelled, secret),
    Runs.cancel(cancelled, { note: secret })
  ])
    expect(await plain.problem(write)).toEqual(refusal.output)

  await run(Unlocks.start(undefined, { id: "unlocks", taskList }))
  expect(await until(async () => (await run(Runs.describe("unlocks"))).awaitedSecrets)).toEqual(["signal Code"])
  await run(Effect.andThen(sendUntyped("unlocks", "Code", secret, {}), Unlocks.result("unlocks")))
  expect((await run(Runs.history("unlocks"))).find(({ signal }) => signal === "Code").value).toBe("<redacted>")

  const note = `${secret} ${"é".repeat(900)}`
  await run(Effect.all([Runs.cancel(cancelled, { note }), Runs.terminate(terminated, { note })]))
  const notes = [cancelled, terminated].map((id) =>
    Effect.map(Effect.flip(Loops.result(id)), ({ reason }) => reason.note)
  )
  expect(await run(Effect.all(notes))).toEqual([note, note])
  expect(await place.stored(taskList, 3)).not.toContain(secret)
})

it("on Temporal, starts no worker without keys on an encrypted task list, until one has turned encryption off", async () => {
  const [place, taskList] = [places.Temporal(), "turned off"]
  const serve = (encryption, effect = Effect.void) => {
    const worker = Worker.layer({ taskList, handlers: [] }).pipe(Layer.provideMerge(place.engine({ encryption })))
    return Effect.runPromise(Effect.provide(effect, worker))
  }
  await serve({ keys: [newer] }, Keep.start("early", { id: taskList, taskList }))
  await expect(serve(undefined)).rejects.toThrow('the workers on "turned off" encrypt')
  expect((await serve({ keys: [newer], mode: "off" }, Runs.describe(taskList))).payload).toBe("early")
  await serve(undefined, Told.send(taskList, "plain"))
})

it("parks a run with a changed byte, or with a value that was moved from another run, until that is mended", async () => {
  const place = places.SQLite()
  const open = opener(place)
  const { run } = await open([newer])
  const ids = ["cipher", "outline", "moved"]
  for (const id of ids) await run(Keep.start(secret, { id }))
  using database = new DatabaseSync(place.filename, { timeout: 5000 })
  const rows = database.prepare("SELECT run, event FROM v3_events ORDER BY run").all()
  const store = (texts) =>
    texts.forEach((text, index) =>
      database.prepare("UPDATE v3_events SET event = ? WHERE run = ?").run(text, rows[index].run)
    )
  const flip = (text) => text.slice(0, 40) + (text[40] === "A" ? "B" : "A") + text.slice(41)
  store([flip(rows[0].event), rows[1].event.replace("Keep", "Kept"), rows[0].event])
  const { parked } = await open([newer], place.worker({ handlers: [use] }))
  for (const id of ids) expect(await parked(id)).toContain("the stored bytes have changed")
  store(rows.map(({ event }) => event))
  expect(await run(Effect.forEach(ids, (id) => Effect.andThen(Runs.retryNow(id), Ask.execute(id, id))))).toEqual(ids)
})

it("encrypts the rows of an outbox", async () => {
  const place = places.PostgreSQL()
  const outbox = Layer.provide(
    Outbox.layer({ table: `${place.schema}.outbox` }),
    PgClient.layer({ url: Redacted.make(place.url) })
  )
  const { run } = await opener(place)([newer], outbox)
  await run(Effect.all([Outbox.start(Keep, secret, { id: "started" }), Outbox.signal(Told, "refused", secret)]))
  await until(async () => (await run(Outbox.refused)).length > 0)
  expect({
    payload: (await run(Runs.describe("started"))).payload,
    storesSecret: (await place.stored()).includes(secret)
  }).toEqual({ payload: secret, storesSecret: false })
})

it("refuses keys that cannot work, and prints none", async () => {
  const text = Redacted.value(newer.key)
  const mistakes = [
    [[], "must have a key"],
    [[newer, newer], "the same id"],
    [[{ id: "a", key: Redacted.make(text.slice(8)) }], "32 bytes in base64"],
    [[{ id: text, key: newer.key }], "key number 1"]
  ]
  for (const [keys, words] of mistakes) {
    const error = await Effect.runPromise(
      Effect.flip(Effect.provide(Effect.void, places.SQLite().engine({ encryption: { keys } })))
    )
    expect({ message: error.message, leaksKey: inspect(error).includes(text.slice(8)) }).toEqual({
      message: expect.stringContaining(words),
      leaksKey: false
    })
  }
})
