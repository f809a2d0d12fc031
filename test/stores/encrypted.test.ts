// An encrypted store, and the processes that lack its key.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer, Redacted, Schema } from "effect"
import { Activity, Engine, Keys, Runs, Schedules, Sftp, Signal, Update, Watches, Worker, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import { SqlClient } from "effect/sql"
import { randomBytes } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { dirname } from "node:path"
import { describe, expect, inject, it } from "vitest"
import { encryption } from "../fixtures/features.ts"
import { engineFor } from "../support/app.ts"
import { failureOf } from "../support/clients.ts"
import { pages } from "../support/docs.ts"
import { runPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"
import { clientOn, connectTo, running, until } from "../support/hosted.ts"
import { run, succeeded } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"

const Told = Signal.make("Told", Schema.String)
const Ask = Update.make("Ask", { payload: Schema.String })
const Keep = Workflow.make("Keep", { payload: Schema.String, success: Schema.String })
const Job = Activity.make("Job", { payload: Schema.String, success: Schema.String, retry: { delay: 0, maxJitter: 0 } })
const refusal = /is encrypted, and this process does not encrypt.*encryption.keys.*PULSE_KEYS/

const places = {
  SQLite: () => ({ filename: `${folderWith()}/pulse.db` }),
  PostgreSQL: () => ({ url: inject("postgresUrl"), schema: newSchema() })
}

const open = async (place, layer = Layer.empty) => {
  const process = running(Layer.provideMerge(layer, engineFor(place)))
  await process.run(Effect.void)
  return process
}

const payloadSeenWithoutKey = async (place, id) => (await clientOn(place).run(Runs.describe(id))).payload

/** An app's own database: its address for `pulse`, and its client. */
const appDatabases = {
  async SQLite() {
    const filename = `${folderWith()}/app.db`
    return [filename, SqliteClient.layer({ filename })]
  },
  async PostgreSQL() {
    const url = new URL(`/${newSchema()}`, inject("postgresUrl"))
    await connectTo(inject("postgresUrl"))(`CREATE DATABASE ${url.pathname.slice(1)}`)
    return [url.href, PgClient.layer({ url: Redacted.make(url.href) })]
  }
}

/** The bytes of a store's files, and on PostgreSQL the values that its planner has sampled. */
const bytesOf = async ({ filename, schema, url }) => {
  if (filename)
    return readdirSync(dirname(filename))
      .map((file) => readFileSync(`${dirname(filename)}/${file}`, "latin1"))
      .join()
  const rows = await connectTo(url)(
    "CHECKPOINT",
    `SELECT encode(pg_read_binary_file(pg_relation_filepath(oid)), 'escape') AS text FROM pg_class
      WHERE relnamespace = '${schema}'::regnamespace AND relkind = 'r'
    UNION ALL SELECT concat(most_common_vals, histogram_bounds) FROM pg_stats WHERE schemaname = '${schema}'`
  )
  return rows.map(({ text }) => text).join()
}

it("names the schedules and watches that a process cannot decrypt, and lists none as if they were all", async () => {
  const place = places.SQLite()
  const withKey = (id) =>
    open({ ...place, encryption: { keys: [{ id, key: Redacted.make(randomBytes(32).toString("base64")) }] } })
  const Import = Workflow.make("Import", { payload: { path: Schema.String } })
  const create = (name) =>
    Effect.all([
      Schedules.create(name, { workflow: Keep, cron: "@yearly", payload: "a" }),
      Watches.create(name, { client: Sftp.make("partner"), path: "/out", ready: { stableFor: 0 }, workflow: Import })
    ])
  await (await withKey("old")).run(create("hidden"))
  const other = await withKey("new")
  await other.run(create("shown"))
  for (const list of [Schedules.list, Watches.list])
    expect(await other.run(Effect.flip(list))).toMatchObject({
      _tag: "StoreError",
      message: expect.stringMatching(/1 of the 2 \w+: "hidden"\..*"old"/)
    })
  for (const command of ["schedules", "watches"]) {
    const { output } = await runPulse([command, "--db", place.filename])
    expect(output).toMatch(/^hidden .* unreadable.*\nshown .* unreadable/m)
  }
})

describe.each(Object.keys(places))("on %s", (name) => {
  it("does not restart a failed job whose history it cannot decrypt, because that has the job's idempotency key", async () => {
    const place = places[name]()
    const withKey = (id) => ({
      ...place,
      encryption: { keys: [{ id, key: Redacted.make(randomBytes(32).toString("base64")) }] }
    })
    const first = await open(withKey("old"), Worker.layer({ handlers: [Job.implement(() => Effect.fail("refused"))] }))
    await first.run(Effect.flatMap(Job.start("pay", { id: "pay" }), ({ result }) => Effect.flip(result)))
    const other = await open(withKey("new"))
    const refused = await other.run(Effect.flip(Job.start("pay", { id: "pay", ifExists: "restartIfFailed" })))
    expect(refused.message).toContain('"old"')
    expect(await first.run(Runs.count())).toBe(1)
  })

  it("changes keys by the steps in the docs, while a schedule ticks and a row waits in an outbox", async () => {
    const [steps] = /## Change keys.*?\n## /s.exec(pages["docs/encryption.md"])
    const [first, second, last] = Array.from(steps.matchAll(/^\d\. .*: `([\d,]+)`/gm), ([, ids]) => ids.split(","))
    const [, script] = /```sh\n(.*?)```/s.exec(steps)
    const secrets = { 2026: randomBytes(32).toString("base64"), 2027: randomBytes(32).toString("base64") }
    const [place, [APP_DATABASE, client]] = [places[name](), await appDatabases[name]()]
    const Tick = Workflow.make("Tick")
    const handlers = [
      Tick.implement(() => Effect.void),
      Keep.implement((text) => Effect.map(Told.receive, (told) => text + told))
    ]
    let app
    /** A rolling deploy: the new process starts before the old one stops. */
    const deploy = async (ids) => {
      const keys = ids.map((id) => ({ id, key: Redacted.make(secrets[id]) }))
      const layer = Layer.merge(Worker.layer({ handlers, identity: "app" }), Layer.provide(Outbox.layer(), client))
      const [earlier, next] = [app, await open({ ...place, encryption: { keys } }, layer)]
      app = next
      return earlier
    }
    const tick = async () => {
      const id = await app.run(Schedules.trigger("tick"))
      await until(() => app.run(Effect.isSuccess(Tick.result(id))))
    }
    await deploy(["2026"])
    await app.run(Schedules.create("tick", { workflow: Tick, cron: "@yearly" }))
    await app.run(Effect.all([Keep.start("kept ", { id: "waiting" }), Outbox.signal(Told, "later", "at first")]))
    await tick()

    await (await deploy(first)).close()
    const draining = await deploy(second)
    await until(async () => (await app.run(Keys.usage))[0].values > 0)
    await draining.run(Outbox.signal(Told, "last", "meanwhile"))
    await draining.close()
    const PULSE_KEYS = second.map((id) => `${id}:${secrets[id]}`).join()
    const env = {
      PATH: process.env.PATH,
      APP_DATABASE,
      PULSE_KEYS,
      PULSE_DB: place.filename ?? place.url,
      PULSE_SCHEMA: place.schema
    }
    const npx = `npx() { shift; "${process.execPath}" bin/pulse.js "$@"; }`
    expect(await run("sh", ["-ec", `${npx}\n${script}`], { env })).toEqual({
      code: 0,
      output: expect.stringMatching(
        /^Moved \d+ values\.\n(The store has not been rewritten.*\n)?(KEY +VALUES +UNBOUND +WORKERS\n2027 +\d+ +0 +app\n){2}$/
      )
    })

    await (await deploy(last)).close()
    await tick()
    await app.run(
      Effect.all([Told.send("waiting", "on"), Keep.start("", { id: "later" }), Keep.start("", { id: "last" })])
    )
    await app.run(
      Effect.flatMap(
        Outbox.refused,
        Effect.forEach(({ id }) => Outbox.retry(id))
      )
    )
    expect(await app.run(Effect.forEach(["waiting", "later", "last"], Keep.result))).toEqual([
      "kept on",
      "at first",
      "meanwhile"
    ])
  })

  it("leaves no plain copy of what it has encrypted, and moves nothing for a tool that has keys by chance", async () => {
    const place = places[name]()
    const starts = Array.from({ length: 600 }, (_, index) => ({ payload: `hunter2 ${index}` }))
    await (await open(place)).run(Keep.startMany(starts))
    if (place.url) await connectTo(place.url)(`ANALYZE ${place.schema}.v3_events`)
    const tool = await open({ ...place, encryption: { ...encryption, mode: "asStored" } })
    expect((await failureOf(tool.run(Keys.reencrypt()))).message).toContain(
      "is not encrypted, and pulse does not change that"
    )
    const off = await open({ ...place, encryption: { ...encryption, mode: "off" } })
    const keyed = await open({ ...place, encryption })
    const { erased, ...counts } = await keyed.run(Keys.reencrypt())
    expect(counts).toMatchObject({ moved: 600, left: 0 })
    // On PostgreSQL another test's long transaction may hold the rewrite up.
    if (!erased) await until(async () => (await keyed.run(Keys.reencrypt())).erased)
    expect((await bytesOf(place)).includes("hunter2")).toBe(false)
    expect((await failureOf(off.run(Keys.reencrypt()))).message).toMatch(refusal)
  })

  it.each(["off", "asStored"])("stores no Redacted with keys that only decrypt, in mode %s", async (mode) => {
    const { run } = await open({ ...places[name](), encryption: { ...encryption, mode } })
    const Login = Activity.make("Login", { payload: Schema.Redacted(Schema.String) })
    expect((await failureOf(run(Login.start(Redacted.make("hunter2"))))).message).toContain("would store in clear")
  })

  it('says why mode "off" parks a run that has stored a Redacted', async () => {
    const place = places[name]()
    const Login = Activity.make("Login", { payload: Schema.Redacted(Schema.String) })
    const body = () => Effect.andThen(Login.execute(Redacted.make("hunter2")), Told.receive)
    const worker = Worker.layer({ handlers: [Login.implement(() => Effect.void), Keep.implement(body)] })
    const serve = (mode, effect) =>
      Effect.runPromise(
        Effect.provide(effect, Layer.provideMerge(worker, engineFor({ ...place, encryption: { ...encryption, mode } })))
      )
    const seen = (until) => Effect.repeat(Effect.delay(Runs.describe("run"), 10), { until })
    await serve(
      "on",
      Effect.andThen(
        Keep.start("", { id: "run" }),
        seen((run) => run.awaitedSignals.length > 0)
      )
    )
    const { parked } = await serve(
      "off",
      Effect.andThen(
        Told.send("run", "go"),
        seen((run) => run.parked !== undefined)
      )
    )
    expect(parked).toContain("The run has stored a Redacted, and this worker does not encrypt")
  })

  it("writes nothing with another key under a known id, and lets no tool go back to an earlier key", async () => {
    const place = places[name]()
    const [old, real, other] = ["2026", "2027", "2027"].map((id) => ({
      id,
      key: Redacted.make(randomBytes(32).toString("base64"))
    }))
    const as = (mode, ...keys) => open({ ...place, encryption: { keys, mode } })
    // A tool that only reads claims no id.
    await (await as("on", old)).run(Keep.start("kept", { id: "run" }))
    const tool = await as("asStored", other, old)
    await tool.run(Runs.list())
    const app = await as("on", old, real)
    const refused = [
      () => as("on", other, old),
      () => as("on", old, other),
      () => tool.run(Keys.reencrypt()),
      () => tool.run(Keep.start("lost"))
    ]
    for (const call of refused) expect((await failureOf(call())).message).toContain('another key by the id "2027"')
    await as("on", real, old)
    const behind = await as("asStored", old, real)
    expect((await failureOf(behind.run(Keys.reencrypt()))).message).toContain('"2027" has followed "2026"')
    expect(await app.run(Keys.usage)).toMatchObject([{ key: "2026", values: 1 }])

    const next = { ...other, id: "2029" }
    const together = [next, { ...other, id: "2028" }, old]
    await as("on", ...together)
    await as("on", together[1], next)
    expect((await (await as("asStored", ...together)).run(Keys.reencrypt())).moved).toBe(1)
  })

  it("gives no all-clear while an outbox is left out", async () => {
    const [place, [, client]] = [{ ...places[name](), encryption }, await appDatabases[name]()]
    const [app, other] = [await open(place, Layer.provide(Outbox.layer(), client)), await open(place)]
    const { left, otherOutboxes } = await other.run(Keys.reencrypt())
    expect({ left, otherOutboxes }).toEqual({ left: 1, otherOutboxes: [expect.stringContaining("pulse_outbox/")] })
    expect((await other.run(Keys.reencrypt({ skipOutboxes: otherOutboxes }))).left).toBe(0)
    expect((await app.run(Keys.reencrypt())).left).toBe(0)
    if (place.url) return
    const pulse = (...flags) => runPulse(["keys", "--db", place.filename, ...flags])
    const hint = `--skip-outbox ${otherOutboxes[0]}`
    expect(await pulse()).toEqual({ code: 1, output: expect.stringContaining(hint) })
    expect((await pulse(...hint.split(" "))).code).toBe(0)
  })

  it("takes no value from a client without the key, whenever that was started", async () => {
    const place = places[name]()
    const earlier = await open(place)
    await earlier.run(Keep.start("plain", { id: "run" }))
    const keyed = await open({ ...place, encryption })
    const writes = [
      Keep.start("secret"),
      Job.start("secret"),
      Told.send("run", "secret"),
      Ask.execute("run", "secret"),
      Runs.cancel("run", { note: "secret" }),
      Runs.terminate("run", { note: "secret" })
    ]
    for (const keyless of [earlier, await open(place)])
      for (const write of writes) expect((await failureOf(keyless.run(write))).message).toMatch(refusal)
    expect(await keyed.run(Runs.list())).toMatchObject([{ id: "run", status: "running" }])
  })

  it("lets an operator without the key cancel, terminate and purge, beside a write that is refused", async () => {
    const place = places[name]()
    const keyed = await open({ ...place, encryption })
    await keyed.run(Effect.forEach(["a", "b"], (id) => Keep.start("secret", { id })))
    const { run } = await open(place)
    const all = {
      cancelled: Runs.cancel("a"),
      terminated: Runs.terminate("b"),
      refused: Effect.isFailure(Told.send("a", ""))
    }
    expect(await run(Effect.all(all, { concurrency: 3 }))).toEqual({ cancelled: true, terminated: true, refused: true })
    await open({ ...place, encryption }, Worker.layer({ handlers: [Keep.implement(() => Told.receive)] }))
    await until(async () => (await run(Runs.describe("a"))).status === "cancelled")
    expect(await run(Effect.delay(Runs.purge({ olderThan: 1 }), 20))).toBe(2)
  })

  it("starts no worker without the key, and hands the work of a running one to a worker that has it", async () => {
    const [place, started] = [places[name](), []]
    const finish = Promise.withResolvers()
    const worker = (identity, wait) => {
      const job = Job.implement((text) =>
        Effect.as(
          Effect.suspend(() => (started.push(`${identity} ${text}`), wait)),
          identity
        )
      )
      return Worker.layer({ identity, lease: 1500, shutdownGrace: 0, handlers: [job] })
    }
    const earlier = await open(
      place,
      worker(
        "keyless",
        Effect.promise(() => finish.promise)
      )
    )
    await earlier.run(Job.start("held", { id: "held" }))
    await until(() => started.length === 1)
    const keyed = await open({ ...place, encryption })
    await keyed.run(Job.start("later", { id: "later" }))
    finish.resolve()
    await until(async () => refusal.test((await earlier.run(Engine.health)).problems.join()))
    expect((await failureOf(open(place, worker("second", Effect.void)))).message).toMatch(refusal)

    await open({ ...place, encryption }, worker("keyed", Effect.void))
    expect(await keyed.run(Effect.forEach(["held", "later"], (id) => Job.result(id)))).toEqual(["keyed", "keyed"])
    expect(started.toSorted()).toEqual(["keyed held", "keyed later", "keyless held"])
  })

  it("takes no row into an outbox without the key, and leaves an earlier row to a relay that has it", async () => {
    const place = places[name]()
    const outbox = Layer.provideMerge(Outbox.layer(), SqliteClient.layer({ filename: `${folderWith()}/app.db` }))
    const keyless = await open(place, outbox)
    await keyless.run(Outbox.signal(Told, "run", "earlier"))
    const [row] = await until(() => keyless.run(Outbox.refused).then((rows) => rows.length > 0 && rows))
    const keyed = await open({ ...place, encryption }, Worker.layer({ handlers: [Keep.implement(() => Told.receive)] }))
    await keyed.run(Keep.start("", { id: "run" }))
    for (const add of [Outbox.start(Keep, "secret"), Outbox.signal(Told, "run", "secret")])
      expect((await failureOf(keyless.run(add))).message).toMatch(refusal)

    await keyless.run(Outbox.retry(row.id))
    await until(() => keyless.logs.some((line) => line.includes("keeps trying")))
    const rows = SqlClient.SqlClient.use((sql) => sql`SELECT id, reason FROM pulse_outbox`)
    expect(await keyless.run(rows)).toEqual([{ id: row.id, reason: null }])
    await open({ ...place, encryption }, Layer.fresh(outbox))
    expect(await keyed.run(Keep.result("run"))).toBe("earlier")
  })

  it('is turned off by mode "off" alone, and is never turned on by "asStored"', async () => {
    const place = places[name]()
    const startAs = async (mode, id) => {
      const { run } = await open({ ...place, encryption: { ...encryption, mode } })
      await run(Keep.start("value", { id }))
      return { run, seen: await payloadSeenWithoutKey(place, id) }
    }
    const hidden = "(encrypted with key 2026)"
    expect((await startAs("asStored", "before")).seen).toBe("value")
    expect((await startAs("on", "on")).seen).toBe(hidden)
    expect((await startAs("asStored", "after")).seen).toBe(hidden)
    const { run, seen } = await startAs("off", "off")
    expect({ seen, earlier: (await run(Runs.describe("on"))).payload }).toEqual({ seen: "value", earlier: "value" })
    expect((await clientOn(place).run(Keep.start("", { id: "keyless" }))).id).toBe("keyless")
    expect((await failureOf(startAs("of", "typo"))).message).toContain("encryption.mode must be")
  })
})

it("says why it could not erase the earlier forms", async () => {
  const place = places.PostgreSQL()
  await open({ ...place, encryption })
  const url = Object.assign(new URL(place.url), { username: place.schema, password: "ops" })
  await connectTo(place.url)(
    `CREATE ROLE ${place.schema} LOGIN PASSWORD 'ops' IN ROLE pg_read_all_data, pg_write_all_data`
  )
  const { run } = await open({ ...place, url: url.href, encryption })
  expect(await run(Keys.reencrypt({ rewrite: true }))).toMatchObject({
    erased: false,
    whyNotErased: expect.stringContaining("as the role that owns the tables")
  })
})

it("is written by pulse only with PULSE_KEYS, which never turn encryption on", async () => {
  const [plain, encrypted] = [places.SQLite(), places.SQLite()]
  await Promise.all([open(plain), open({ ...encrypted, encryption })])
  const PULSE_KEYS = `2026:${Redacted.value(encryption.keys[0].key)}`
  const start = ({ filename }, env) =>
    runPulse(["start", "Keep", '"value"', "--unchecked", "--id", "run", "--db", filename], env)
  expect(await start(encrypted, {})).toEqual({ code: 2, output: expect.stringMatching(refusal) })
  for (const place of [plain, encrypted]) expect(await start(place, { PULSE_KEYS })).toEqual(succeeded)
  expect({
    plain: await payloadSeenWithoutKey(plain, "run"),
    encrypted: await payloadSeenWithoutKey(encrypted, "run")
  }).toEqual({ plain: "value", encrypted: "(encrypted with key 2026)" })
})
