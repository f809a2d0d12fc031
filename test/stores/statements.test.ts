// The outbox in the transactions of other drivers, and the order in which its rows reach the engine.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, inject, it } from "@effect/vitest"
import { sql as drizzleSql } from "drizzle-orm"
import { drizzle } from "drizzle-orm/node-postgres"
import { Effect, Layer, Redacted, Schema } from "effect"
import { Activity, Engine, Runs, Signal, Worker, Workflow } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Sqlite from "effect-pulse/Sqlite"
import { SqlClient } from "effect/sql"
import { DatabaseSync } from "node:sqlite"
import pg from "pg"
import { Engine as EngineTag } from "../../src/runtime/contract/service.ts"
import { WorkflowError } from "../../src/runtime/model/WorkflowError.ts"
import { folderWith } from "../support/files.ts"
import { newSchema } from "../support/stores.ts"

const Note = Signal.make("Note", Schema.String)
const Echo = Workflow.make("Echo", { payload: Schema.String, success: Schema.Array(Schema.String) })
const Mail = Activity.make("Mail", { payload: Schema.String })
const echo = Echo.implement((payload) => Effect.all([Effect.succeed(payload), Note.receive, Note.receive]))
const until = (check) => Effect.repeat(Effect.delay(check, 10), { until: Boolean })
const encryption = { keys: [{ id: "a", key: Redacted.make(btoa("k".repeat(32))) }] }

const openPool = Effect.acquireRelease(
  Effect.sync(() => new pg.Pool({ connectionString: inject("postgresUrl") })),
  (pool) => Effect.promise(() => pool.end())
)
const postgres = () => PgClient.layer({ url: Redacted.make(inject("postgresUrl")) })
const rowsIn = (table) => SqlClient.SqlClient.use((sql) => sql`SELECT run FROM ${sql.literal(table)}`)
const drained = (table) => until(Effect.map(rowsIn(table), ({ length }) => length === 0))

/** Each gives the app's client, and `transact`, which runs a statement in a transaction of the driver. */
const drivers = {
  pg: Effect.map(openPool, (pool) => ({
    client: postgres(),
    async transact(statement, commits) {
      const client = await pool.connect()
      for (const query of ["BEGIN", statement, commits ? "COMMIT" : "ROLLBACK"]) await client.query(query)
      client.release()
    }
  })),
  Drizzle: Effect.map(openPool, (pool) => ({
    client: postgres(),
    transact: (statement, commits) =>
      drizzle(pool)
        .transaction(async (tx) => {
          await tx.execute(drizzleSql(...statement.template))
          if (!commits) tx.rollback()
        })
        .catch((error) => expect(error.message).toBe("Rollback"))
  })),
  "node:sqlite": Effect.sync(() => {
    const filename = `${folderWith()}/app.db`
    const transact = async ({ text, values }, commits) => {
      const db = new DatabaseSync(filename)
      db.exec("BEGIN")
      db.prepare(text).run(...values)
      db.exec(commits ? "COMMIT" : "ROLLBACK")
      db.close()
    }
    return { client: SqliteClient.layer({ filename }), transact }
  })
}

describe.each(Object.keys(drivers))("with %s", (name) => {
  for (const options of [{}, { encryption }])
    it.live(`starts and signals what commits${options.encryption ? ", encrypted" : ""}`, () =>
      Effect.gen(function* () {
        const [{ client, transact }, table, text] = [yield* drivers[name], newSchema(), "it's $1 ? \\ \0 ü"]
        const engine = Sqlite.layer({ filename: `${folderWith()}/pulse.db`, ...options })
        const app = Layer.provideMerge(Layer.merge(Outbox.layer({ table }), Worker.layer({ handlers: [echo] })), [
          client,
          engine
        ])
        const run = (made, commits = true) =>
          Effect.tap(made, (statement) => Effect.promise(() => transact(statement, commits)))
        const steps = Effect.gen(function* () {
          yield* run(Outbox.statement(Echo, text, { id: "undone" }), false)
          const { id, values } = yield* run(Outbox.statement(Echo, text))
          const later = [
            Outbox.signal(Note, id, "first"),
            Outbox.startOrSignal(Echo, "", { id, signal: Note, value: "second" })
          ]
          yield* Effect.all([
            run(Outbox.statementOf(Effect.all(later))),
            run(Outbox.statementOf(Effect.void)),
            drained(table)
          ])
          return {
            result: yield* Echo.result(id),
            runs: (yield* Runs.list()).length,
            isReadable: values.join().includes("it's"),
            invalid: (yield* Effect.flip(Outbox.statement(Echo, 5))).reason._tag
          }
        })
        expect(yield* Effect.provide(steps, app)).toEqual({
          result: [text, "first", "second"],
          runs: 1,
          isReadable: !options.encryption,
          invalid: "Invalid"
        })
      })
    )
})

it.live("gives no statement in a process that lacks the key of an encrypted store", () =>
  Effect.gen(function* () {
    const filename = `${folderWith()}/pulse.db`
    const app = Layer.provide(Outbox.layer(), [
      SqliteClient.layer({ filename: ":memory:" }),
      Sqlite.layer({ filename })
    ])
    const afterSwitch = Effect.andThen(
      Effect.provide(Effect.void, Sqlite.layer({ filename, encryption })),
      Outbox.statement(Mail, "hush")
    )
    expect((yield* Effect.provide(Effect.flip(afterSwitch), app)).message).toContain("encrypt")
  })
)

/** An engine that notes what it takes, once for each receipt, and refuses the starts of the ids in `refusing`. */
const notingEngine = Effect.gen(function* () {
  const [engine, taken, receipts, refusing] = [
    yield* Effect.provide(EngineTag, Engine.layerMemory),
    [],
    new Set(),
    new Set()
  ]
  const take = Effect.fnUntraced(function* (id, what, { number }) {
    yield* Effect.sleep(what.length % 3)
    if (refusing.has(what)) return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message: "refused." } })
    if (!receipts.has(number)) taken.push(what)
    receipts.add(number)
  })
  const start = ({ id, receipt }) => take(id, id, receipt)
  const signal = ({ receipt, to, value }) => take(to, value, receipt)
  return { taken, refusing, layer: Layer.succeed(EngineTag, { ...engine, start, signal, settleRefusal: undefined }) }
})

const start = (id, inOrder) => Outbox.start(Mail, "", { id, inOrder })

describe.each(["SQLite", "PostgreSQL"])("on %s, with two relays", (name) => {
  const test = (title, body) =>
    it.live(title, () =>
      Effect.gen(function* () {
        const [engine, table] = [yield* notingEngine, newSchema()]
        const client = name === "SQLite" ? SqliteClient.layer({ filename: ":memory:" }) : postgres()
        const relays = Layer.provideMerge(Layer.provide(Outbox.layer({ table }), Outbox.layer({ table })), [
          client,
          engine.layer
        ])
        const steps = SqlClient.SqlClient.use((sql) => Effect.gen(() => body({ ...engine, sql, table })))
        yield* Effect.provide(steps, relays)
      })
    )

  test("starts the rows of a key in order, over several rounds", function* ({ sql, table, taken }) {
    const ids = Array.from({ length: 240 }, (_, n) => `${"ab"[n % 2]}${"-".repeat(n % 5)}${n}`)
    yield* Effect.andThen(sql.withTransaction(Effect.forEach(ids, (id) => start(id, id[0]))), drained(table))
    expect(Object.groupBy(taken, ([key]) => key)).toEqual(Object.groupBy(ids, ([key]) => key))
  })

  for (const verdict of ["retry", "discard"])
    test(`holds all that follows a refused start in its line, until a ${verdict}`, function* ({
      refusing,
      sql,
      table,
      taken
    }) {
      refusing.add("a1")
      // The run "a2" has a second start, in another line.
      const behind = [start("a2", "a"), Outbox.signal(Note, "a2", "for a2"), start("a2", "b"), start("b2", "b")]
      yield* sql.withTransaction(Effect.all([start("a1", "a"), ...behind, start("free")]))
      const [{ id }] = yield* until(Effect.map(Outbox.refused, (rows) => rows.length > 0 && rows))
      yield* Effect.all([start("b3", "b"), start("last", "c"), until(Effect.sync(() => taken.includes("last")))])
      expect(taken.splice(0).toSorted()).toEqual(["free", "last"])
      refusing.clear()
      yield* Effect.andThen(verdict === "retry" ? Outbox.retry(id) : Outbox.discard(id), drained(table))
      expect(taken).toEqual([...(verdict === "retry" ? ["a1"] : []), "a2", "for a2", "a2", "b2", "b3"])
    })

  if (name === "PostgreSQL")
    test("orders rows by their commits, and aborts no serializable transaction", function* ({
      refusing,
      table,
      taken
    }) {
      // The refused row keeps the others in the table until all have committed.
      refusing.add("head")
      const [{ id }] = yield* Effect.andThen(
        start("head", "a"),
        until(Effect.map(Outbox.refused, (rows) => rows.length > 0 && rows))
      )
      const statements = yield* Effect.forEach(["third", "second", "first"], (id) =>
        Outbox.statement(Mail, "", { id, inOrder: "a" })
      )
      const transactAll = async (pool) => {
        await pool.query(`ANALYZE ${table}`)
        const clients = await Promise.all(statements.map(() => pool.connect()))
        for (const [index, client] of clients.entries())
          for (const query of ["BEGIN ISOLATION LEVEL SERIALIZABLE", statements[index]]) await client.query(query)
        for (const client of clients.toReversed()) await client.query("COMMIT").finally(() => client.release())
      }
      yield* Effect.scoped(Effect.flatMap(openPool, (pool) => Effect.promise(() => transactAll(pool))))
      yield* Effect.andThen(Outbox.discard(id), drained(table))
      expect(taken).toEqual(["first", "second", "third"])
    })
})
