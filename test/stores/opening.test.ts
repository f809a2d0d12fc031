// Opening a database, and outages of it, in real time.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted } from "effect"
import { Engine, Runs, Worker } from "effect-pulse"
import { readdirSync, readFileSync } from "node:fs"
import { connect, createServer } from "node:net"
import { DatabaseSync } from "node:sqlite"
import { setTimeout } from "node:timers/promises"
import { inspect } from "node:util"
import { describe, expect, inject, it, onTestFinished, vi } from "vitest"
import { Engine as Service } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { engineFor, readLedger, Steps, stepsHandler, workHandler } from "../support/app.ts"
import { failureOf } from "../support/clients.ts"
import { folderWith, noise } from "../support/files.ts"
import { freePort } from "../support/ports.ts"
import { listen } from "../support/sockets.ts"
import { newSchema } from "../support/stores.ts"

const open = (place) => Effect.runPromise(Effect.provide(Runs.list(), engineFor(place)))
const until = (condition) => vi.waitUntil(condition, { timeout: 40_000, interval: 20 })
const quick = [{ gaps: [] }]

const withWorker = (engine) => {
  const ledger = `${folderWith()}/ledger`
  const runtime = ManagedRuntime.make(
    Layer.provideMerge(Worker.layer({ handlers: [stepsHandler, workHandler(ledger)] }), engine)
  )
  onTestFinished(() => runtime.dispose())
  return {
    run: runtime.runPromise,
    entries: () => readLedger(ledger),
    isHealthy: async () => (await runtime.runPromise(Engine.health)).healthy
  }
}

describe("SQLite", () => {
  const edit = (filename, statement) => {
    const database = new DatabaseSync(filename)
    database.exec(statement)
    database.close()
  }

  it("runs in WAL mode with full syncs", async () => {
    const pragmas = Effect.flatMap(
      openSqlite(`${folderWith()}/pulse.db`),
      ({ sql }) => sql`SELECT * FROM pragma_journal_mode, pragma_synchronous`
    )
    expect(await Effect.runPromise(Effect.scoped(pragmas))).toEqual([{ journal_mode: "wal", synchronous: 2 }])
  })

  it.each([
    ["is not a database", async () => {}, "file is not a database", noise(5000)],
    [
      "is another program's",
      async (filename) => edit(filename, "CREATE TABLE runs (a)"),
      "is the database of another program",
      ""
    ],
    [
      "has a newer format",
      async (filename) => (
        await open({ filename }),
        edit(filename, "INSERT INTO pulse_migrations (migration_id, name) VALUES (99, '')")
      ),
      "has format 99",
      ""
    ]
  ])("refuses a file that %s, and leaves it as it is", async (_, prepare, message, content) => {
    const filename = `${folderWith({ "pulse.db": content })}/pulse.db`
    await prepare(filename)
    const before = readFileSync(filename)
    expect(await failureOf(open({ filename }))).toMatchObject({
      _tag: "StoreError",
      message: expect.stringMatching(`pulse.db.*${message}`)
    })
    expect(readFileSync(filename).equals(before)).toBe(true)
  })

  it("names a folder that is missing, and makes none", async () => {
    const folder = folderWith()
    expect({
      message: (await failureOf(open({ filename: `${folder}/data/pulse.db` }))).message,
      files: readdirSync(folder)
    }).toEqual({ message: expect.stringContaining("folder does not exist"), files: [] })
  })

  it("waits for another's write lock with a live event loop", async () => {
    const filename = `${folderWith()}/pulse.db`
    const { entries, run } = withWorker(engineFor({ filename }))
    await run(Effect.void)
    const other = new DatabaseSync(filename)
    other.exec("BEGIN IMMEDIATE")
    const result = run(Steps.execute(quick))
    // This process could not get here if it were blocked on the lock.
    for (let tick = 0; tick < 50; tick++) await setTimeout(10)
    expect(entries()).toEqual([])
    other.close()
    expect(await result).toEqual([1])
  })

  it("stores nothing by halves on a full disk, and carries on once there is room", async () => {
    let sql
    const opened = Effect.tap(openSqlite(`${folderWith()}/pulse.db`), (dialect) =>
      Effect.sync(() => (sql = dialect.sql))
    )
    const { entries, isHealthy, run } = withWorker(
      Layer.effect(
        Service,
        Effect.flatMap(opened, (dialect) => makeEngine(makeSqlStore(dialect)))
      )
    )
    await run(Effect.suspend(() => sql`PRAGMA max_page_count = 1`))
    const results = run(Effect.all(Array(100).fill(Steps.execute(quick)), { concurrency: 5 }))
    await until(async () => !(await isHealthy()))
    expect((await run(Engine.health)).problems[0]).toContain("disk is full")
    await run(sql`PRAGMA max_page_count = 1000000`)
    expect({ results: (await results).flat(), entries: entries().length, isHealthy: await isHealthy() }).toEqual({
      results: Array(100).fill(1),
      entries: 100,
      isHealthy: true
    })
  })
})

describe("PostgreSQL", () => {
  const url = inject("postgresUrl")
  const execute = (...statements) =>
    Effect.runPromise(
      Effect.provide(
        PgClient.PgClient.use((sql) => Effect.forEach(statements, (text) => sql.unsafe(text))),
        PgClient.layer({ url: Redacted.make(url) })
      )
    )

  it("refuses a schema that is another program's or has a newer format", async () => {
    const [theirs, newer] = [newSchema(), newSchema()]
    await open({ url, schema: newer })
    await execute(
      `CREATE SCHEMA ${theirs}`,
      `CREATE TABLE ${theirs}.orders (a text)`,
      `INSERT INTO ${newer}.pulse_migrations VALUES (99, now(), '')`
    )
    expect((await failureOf(open({ url, schema: theirs }))).message).toContain("holds the tables of another program")
    expect((await failureOf(open({ url, schema: newer }))).message).toContain("has format 99")
  })

  it("works for a user who owns nothing but its schema", async () => {
    const name = newSchema()
    await execute(`CREATE ROLE ${name} LOGIN`, `CREATE SCHEMA ${name} AUTHORIZATION ${name}`)
    expect(await open({ url: url.replace("pulse@", `${name}@`), schema: name })).toEqual([])
  })

  it("says why it cannot connect, without the password", async () => {
    const urls = [
      `postgres://me:MARKER@127.0.0.1:${await freePort()}/db`,
      url.replace("pulse@", "nobody:MARKER@"),
      "me:MARKER@host",
      "postgres://me:MARKER@[/db"
    ]
    const errors = await Promise.all(urls.map((each) => failureOf(open({ url: each }))))
    expect(errors.map((error) => error.message)).toEqual(
      [/ECONNREFUSED/, /role "nobody"/, /must start with postgres/, /URL/].map((pattern) =>
        expect.stringMatching(pattern)
      )
    )
    expect(inspect(errors, { depth: 9 })).not.toContain("MARKER")
  })

  it.each(["reset", "silence"])(
    "lives through being cut off by %s, shows it, and drains the backlog afterwards",
    async (how) => {
      let cut = false
      const proxy = await listen(
        createServer((client) => {
          const upstream = connect({ host: "127.0.0.1", port: Number(new URL(url).port) }).on("error", () => {})
          let broken = false
          for (const [from, to] of [
            [client, upstream],
            [upstream, client]
          ]) {
            from.on("close", () => to.destroy())
            from.on("data", (data) => {
              broken ||= cut
              if (!broken) to.write(data)
              else if (how === "reset") client.resetAndDestroy()
            })
          }
        })
      )
      const schema = newSchema()
      const { isHealthy, run } = withWorker(
        engineFor({ url: url.replace(/:\d+/, `:${proxy.port}`), schema, timeout: "2 seconds" })
      )
      expect({ result: await run(Steps.execute(quick)), isHealthy: await isHealthy() }).toEqual({
        result: [1],
        isHealthy: true
      })
      cut = true
      const backlog = Effect.runPromise(
        Effect.provide(
          Effect.all(Array(20).fill(Steps.execute(quick)), { concurrency: 20 }),
          engineFor({ url, schema })
        )
      )
      await until(async () => !(await isHealthy()))
      cut = false
      expect((await backlog).flat()).toEqual(Array(20).fill(1))
      await until(isHealthy)
    }
  )
})
