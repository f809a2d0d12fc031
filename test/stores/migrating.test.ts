// Migrating a store of each released format, while the processes of that release may still be there.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted } from "effect"
import { Activity, Runs, Signal, Worker, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Postgres from "effect-pulse/Postgres"
import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { DatabaseSync } from "node:sqlite"
import { describe, expect, inject, it, onTestFinished } from "vitest"
import { shortHash } from "../../src/internal/ids.ts"
import { rankOf } from "../../src/runtime/engine/store/queues.ts"
import { formatVersion } from "../../src/stores/sql/migrations.ts"
import { encryption, Tab } from "../fixtures/features.ts"
import { restorePostgres, restoreSqlite } from "../fixtures/stores.ts"
import { failureOf } from "../support/clients.ts"
import { runPulse } from "../support/command.ts"
import { folderWith } from "../support/files.ts"
import { clientOn, connectTo, until } from "../support/hosted.ts"
import { root, run, succeeded } from "../support/processes.ts"
import { newSchema } from "../support/stores.ts"
import { recordLogs } from "../support/world.ts"

/** Each restores a fixture. `ask` and `prepare` use the one connection of a process of that release. */
const released = {
  SQLite(format, name = "pulse") {
    const place = restoreSqlite(`${root}/test/fixtures/format-${format}/${name}.db`, folderWith())
    const database = new DatabaseSync(place.filename, { timeout: 5000 })
    onTestFinished(() => database.close())
    const prepare = async (text) => {
      const statement = database.prepare(text.replaceAll("ours.", ""))
      return async () => statement.all()
    }
    return { place, flags: ["--db", place.filename], prepare, ask: async (text) => (await prepare(text))() }
  },
  PostgreSQL(format, name = "postgres") {
    const [url, schema] = [inject("postgresUrl"), newSchema()]
    const place = restorePostgres(`${root}/test/fixtures/format-${format}/${name}.sql`, url, schema)
    const connection = connectTo(url)
    const ask = (text) => connection(text.replaceAll("ours.", `${schema}.`))
    const prepare = async (text) => {
      const statement = newSchema()
      await ask(`PREPARE ${statement} AS ${text}`)
      return () => ask(`EXECUTE ${statement}`)
    }
    return { place, flags: ["--db", url, "--schema", schema], prepare, ask }
  }
}

const formatOf = async (ask) => (await ask("SELECT max(migration_id) AS format FROM ours.pulse_migrations"))[0].format

/** How both releases renew a lease, and give it up. */
const saveWorker = (leaseEndsAt) => `INSERT INTO ours.workers (id, task_list, last_seen_at, lease_ends_at, info)
  SELECT 'paused', task_list, 0, ${leaseEndsAt}, info FROM ours.workers WHERE true LIMIT 1
  ON CONFLICT (id) DO UPDATE SET last_seen_at = excluded.last_seen_at, lease_ends_at = excluded.lease_ends_at, info = excluded.info`

/** A statement of those releases for each table that they write, with values in place of its parameters. */
const writesOfFormat1 = [
  saveWorker(0),
  `INSERT INTO ours.runs (key, id, workflow, task_list, status, started_at, events, messages_posted, messages_read)
    SELECT 'new', 'new', 'Story', 'default', 'running', 0, 1, 0, 0`,
  "UPDATE ours.runs SET wake_at = 1, worker = 'paused', token = 'one' WHERE key IN ('new')",
  "UPDATE ours.tasks SET worker = 'paused', token = 'one', started_at = 1, deadline = allowance + 1 WHERE run = 'new'",
  "INSERT INTO ours.events (run, number, event) SELECT 'new', 0, '{}'",
  "INSERT INTO ours.messages (run, number, message) SELECT 'new', 1, '{}'",
  "INSERT INTO ours.gates AS rate (name, next_at) SELECT 'bank', 0 WHERE true ON CONFLICT (name) DO UPDATE SET next_at = rate.next_at",
  "DELETE FROM ours.tallies WHERE minute < 0"
]
const writes = {
  1: writesOfFormat1,
  2: [
    ...writesOfFormat1,
    "DELETE FROM ours.entries WHERE (run) IN (SELECT 'new')",
    "DELETE FROM ours.followers WHERE run = 'new' AND (id = 'one' OR ends_at <= 0)",
    "DELETE FROM ours.turns WHERE (gate, task_list || '', activity, pin) IN (SELECT 'none', '', '', '')"
  ]
}

describe.each(Object.keys(released))("on %s", (store) => {
  it.each([1, 2])("waits while a worker of format %i holds a lease, and says so", async (format) => {
    const { ask, place } = released[store](format)
    await ask(saveWorker(Date.now() + 3_600_000))
    const upgraded = clientOn(place)
    const opened = upgraded.run(Runs.list())
    await until(() => upgraded.logs.length > 0)
    await ask(saveWorker(Date.now() + 3_600_000))
    expect(await formatOf(ask)).toBe(format)

    // The worker dies, and its lease runs out.
    await ask(saveWorker(Date.now() + 100))
    expect((await opened).map(({ id }) => id)).toContain("sleeping")
    expect({ logs: upgraded.logs, format: await formatOf(ask) }).toEqual({
      logs: [expect.stringContaining('workers of an earlier release hold leases: "old". Stop them.')],
      format: formatVersion
    })
  })

  it.each([1, 2])("lets no process of format %i write afterwards, even with a prepared statement", async (format) => {
    const { ask, place, prepare } = released[store](format)
    const prepared = []
    for (const text of writes[format]) prepared.push(await prepare(text))
    for (const write of prepared) await write()
    await clientOn(place).run(Effect.void)
    for (const write of [...prepared, ...writes[format].map((text) => () => ask(text))]) {
      const error = await failureOf(write())
      expect((error.reason?.cause ?? error).message).toMatch(/no such table|relation .* does not exist/)
    }
  })

  it("is refused with migrate: false and by a command that reads or previews, and migrated by one that writes", async () => {
    const { ask, flags, place } = released[store](2)
    const advice = expect.stringMatching(/has format 2.*pulse migrate/)
    expect(await failureOf(clientOn({ ...place, migrate: false }).run(Runs.list()))).toMatchObject({ message: advice })
    const readers = [["list"], ["cancel", "--all"], ["dismiss", "--all"]]
    expect(await Promise.all(readers.map((words) => runPulse([...words, ...flags])))).toEqual(
      readers.map(() => ({ code: 4, output: advice }))
    )
    expect(await formatOf(ask)).toBe(2)
    expect(await runPulse(["cancel", "sleeping", ...flags])).toEqual(succeeded)
    expect(await formatOf(ask)).toBe(formatVersion)
  })

  it("is migrated by pulse migrate", async () => {
    const { ask, flags } = released[store](1)
    expect(await run("node", ["bin/pulse.js", "migrate", ...flags])).toEqual(succeeded)
    expect(await formatOf(ask)).toBe(formatVersion)
  })

  it("keeps the ranks, limits, orphans and followed events of format 2", async () => {
    const { ask, place } = released[store](2)
    const fairness = "a tenant with a name of more than 32 characters"
    await ask(`UPDATE ours.runs SET bucket = '1\t${shortHash(fairness)}' WHERE id = 'sleeping'`)
    await ask("UPDATE ours.runs SET deadline = -1 WHERE id = 'child'")
    await ask("INSERT INTO ours.events (run, number, event) VALUES ('followed', -3, 'kept')")
    await ask(`INSERT INTO ours.tasks (run, id, task_list, activity, due_at, cancelled, gate, concurrency, spacing, spec, bucket)
      VALUES ('rated', 1, 'far', 'Work', 5, 0, 'bank', NULL, 100, '{}', '5acme'), ('suspect', 1, 'far', 'Work', 5, 0, '\nsuspects 4', 4, 0, '{}', '')`)
    await ask("INSERT INTO ours.gates VALUES ('bank', 900)")
    await clientOn(place).run(Effect.void)
    expect({
      rank: await ask("SELECT priority, fairness FROM ours.v3_runs WHERE id = 'sleeping'"),
      orphans: await ask("SELECT id FROM ours.v3_runs WHERE orphaned = 1"),
      kept: await ask("SELECT number, event FROM ours.v3_kept_events"),
      limited: await ask(`SELECT limited.fairness, priority, suspects, due_at FROM ours.v3_limited_queues AS limited
        JOIN ours.v3_queues AS parent ON parent.id = limited.queue WHERE task_list = 'far' ORDER BY due_at`)
    }).toEqual({
      rank: [rankOf({ priority: 1, fairness })],
      orphans: [{ id: "child" }],
      kept: [{ number: 3, event: "kept" }],
      limited: [
        { ...rankOf({}), suspects: 4, due_at: 5 },
        { ...rankOf({ priority: 5, fairness: "acme" }), suspects: null, due_at: 900 }
      ]
    })
  })

  it("names the waiting signals of format 2, encrypted or not", async () => {
    const { ask, place } = released[store](2)
    const signal = JSON.stringify({ _tag: "Signal", at: 7, signal: "Paid", value: 1, key: "k" })
    await ask(
      `INSERT INTO ours.messages VALUES ('far', 1, '${signal}'), ('far', 2, 'sealed:a:x\n${signal}'), ('far', 3, '{')`
    )
    await clientOn(place).run(Effect.void)
    const named = { signal: "Paid", signal_key: "k", sent_at: 7 }
    expect(
      await ask("SELECT signal, signal_key, sent_at FROM ours.v3_messages WHERE run = 'far' ORDER BY number")
    ).toEqual([named, named, { signal: null, signal_key: null, sent_at: null }])
  })

  it("loses nothing if it is killed half-way", async () => {
    const { ask, place } = released[store](2)
    const count = async (table) => (await ask(`SELECT CAST(count(*) AS integer) AS count FROM ours.${table}`))[0].count
    const before = { runs: await count("runs"), events: await count("events") }
    const program = `
      import { Effect } from "effect"
      import { formats } from "${root}/dist/stores/sql/formats.js"
      import { layer } from "${root}/dist/stores/${store === "SQLite" ? "Sqlite" : "Postgres"}.js"
      const [format, { statements }] = [formats.at(-1), formats.at(-1)]
      format.statements = (dialect) => [...statements(dialect), Effect.sync(() => process.kill(process.pid, "SIGKILL"))]
      await Effect.runPromise(Effect.provide(Effect.void, layer(${JSON.stringify(place)})))`
    const { signal } = spawnSync(process.execPath, ["--input-type=module", "-e", program], { cwd: root })
    expect({ signal, format: await formatOf(ask) }).toEqual({ signal: "SIGKILL", format: 2 })
    expect((await clientOn(place).run(Runs.describe("sleeping"))).status).toBe("running")
    expect({ runs: await count("v3_runs"), events: await count("v3_events") }).toEqual(before)
  })

  it("takes a store that holds encrypted values for an encrypted one", async () => {
    const { place } = released[store](2, "features")
    const start = Tab.start(undefined, { id: "new" })
    expect((await failureOf(clientOn(place).run(start))).message).toContain("is encrypted")
    expect((await clientOn({ ...place, encryption }).run(start)).id).toBe("new")
  })
})

it("unpacks the long names of format 2 on PostgreSQL", async () => {
  const { ask, place } = released.PostgreSQL(2)
  // Twenty characters, and then five digits for each two more.
  const [name, packed] = ["語".repeat(1000), `${"語".repeat(20)}\u001f${"TVvdz".repeat(490)}\u001f`]
  await ask(
    `UPDATE ours.runs SET id = '${packed}', workflow = '${packed}', task_list = '${packed}' WHERE id = 'sleeping'`
  )
  const found = await clientOn(place).run(
    Effect.all({ described: Runs.describe(name), listed: Runs.list({ workflow: name, taskList: name }) })
  )
  const run = { id: name, workflow: name, taskList: name }
  expect(found).toMatchObject({ described: run, listed: [run] })
})

it("lets others work while a long transaction holds up a migration", async () => {
  const { ask, place } = released.PostgreSQL(1)
  const backup = connectTo(place.url)
  await backup("BEGIN", `SELECT count(*) FROM ${place.schema}.runs`)
  const upgraded = clientOn(place)
  const opened = upgraded.run(Runs.list())
  await until(async () => {
    const waiting = await ask(`SELECT 1 FROM pg_locks WHERE relation = to_regclass('ours.runs') AND NOT granted`)
    return waiting.length + upgraded.logs.length > 0
  })
  await ask("UPDATE ours.runs SET wake_at = wake_at")
  await until(() => upgraded.logs.length > 0)
  expect({ logs: upgraded.logs, format: await formatOf(ask) }).toEqual({
    logs: [expect.stringContaining("such as a backup")],
    format: 1
  })
  await backup("COMMIT")
  expect({ openedOften: (await opened).length > 5, format: await formatOf(ask) }).toEqual({
    openedOften: true,
    format: formatVersion
  })
})

it("serves a worker, an outbox and retention under a role that has only the grants in the docs", async () => {
  const { ask, flags, place } = released.PostgreSQL(2)
  const [role, ofOutbox] = [newSchema(), newSchema()]
  const url = place.url.replace("pulse@", `${role}@`)
  const grants = /```sql\n(GRANT USAGE[^`]*)```/.exec(readFileSync(`${root}/docs/engines.md`, "utf8"))[1]
  const forRole = grants.replaceAll("SCHEMA pulse", "SCHEMA " + place.schema).replace(/TO app/g, `TO ${role}`)
  const [ofStore, ofTables] = forRole.replaceAll("pulse_o", `${ofOutbox}.pulse_o`).split("-- ")
  const grant = async (script) =>
    expect(await run("psql", ["-v", "ON_ERROR_STOP=1", "-c", script, place.url])).toEqual(succeeded)
  await grant(
    `CREATE ROLE ${role} LOGIN; CREATE SCHEMA ${ofOutbox}; GRANT USAGE ON SCHEMA ${ofOutbox} TO ${role}; ${ofStore}`
  )

  const whyRefused = async (schema) =>
    (await failureOf(Effect.runPromise(Effect.provide(Effect.void, Postgres.layer({ url, schema }))))).message
  expect(await whyRefused(place.schema)).toMatch(
    /has format 2.*may not change its tables.*run "pulse migrate" as the role that owns/
  )
  expect(await whyRefused(newSchema())).toMatch(/may not create them. Run "pulse migrate --create"/)
  const table = `${ofOutbox}.pulse_outbox`
  const ofApp = [
    "--outbox",
    place.url,
    "--outbox-table",
    table,
    "--exactly-once",
    place.url,
    "--exactly-once-table",
    `${ofOutbox}.pulse_once`
  ]
  expect(await run("node", ["bin/pulse.js", "migrate", ...flags, ...ofApp])).toEqual(succeeded)
  await grant(`-- ${ofTables}`)

  const Send = Activity.make("Send", { limit: { concurrency: 1 } })
  const Go = Signal.make("Go")
  const Ship = Workflow.make("Ship")
  const [logs, sent] = [recordLogs(), []]
  const handlers = [
    Ship.implement(() => Effect.andThen(Go.receive, Send.execute())),
    Send.implement(() => Effect.sync(() => void sent.push(1)))
  ]
  const runtime = ManagedRuntime.make(
    Layer.merge(Worker.layer({ handlers }), Outbox.layer({ table })).pipe(
      Layer.provideMerge([
        Postgres.layer({ ...place, url, retention: "100 millis" }),
        PgClient.layer({ url: Redacted.make(url) })
      ]),
      Layer.provide(logs.layer)
    )
  )
  onTestFinished(() => runtime.dispose())
  await runtime.runPromise(Effect.andThen(Outbox.start(Ship, undefined, { id: "ship" }), Outbox.signal(Go, "ship")))
  await until(async () => sent.length > 0 && (await ask("SELECT id FROM ours.v3_runs WHERE id = 'ship'")).length === 0)
  expect({ sent, denied: logs.lines.filter((line) => line.includes("permission")) }).toEqual({ sent: [1], denied: [] })
})
