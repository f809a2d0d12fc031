// The outbox and ExactlyOnce under the settings that an app's database may have.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, inject, it } from "@effect/vitest"
import { Effect, Layer, Redacted, Schema } from "effect"
import { Activity, Engine, Runs } from "effect-pulse"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import * as Outbox from "effect-pulse/Outbox"
import { SqlClient } from "effect/sql"
import { closeSync, openSync } from "node:fs"
import { folderWith } from "../support/files.ts"
import { newSchema } from "../support/stores.ts"

const Book = Activity.make("Book", { payload: Schema.Int })
const started = (id) => Effect.eventually(Effect.delay(Effect.as(Runs.describe(id), id), 10))

describe("on PostgreSQL", () => {
  /** The tables are in a schema that has yet to be made. The client has one connection, so a setting holds for all statements. */
  const test = (title, body) =>
    it.live(title, () =>
      Effect.gen(function* () {
        const [sql, schema] = [yield* SqlClient.SqlClient, newSchema()]
        const run = (...texts) => Effect.forEach(texts, (text) => sql.unsafe(text))
        const withTables = (prefix, handler, steps) =>
          Activity.layerLocal([Book.implement(ExactlyOnce.inTransaction(Book, () => Effect.asVoid(handler)))]).pipe(
            Layer.provideMerge([
              ExactlyOnce.layer({ table: `${prefix}once` }),
              Outbox.layer({ table: `${prefix}outbox` })
            ]),
            Layer.provideMerge(Engine.layerMemory),
            (layer) => Effect.provide(steps, layer)
          )
        yield* Effect.gen(() => body({ run, schema, sql, withTables }))
      }).pipe(Effect.provide(PgClient.layer({ url: Redacted.make(inject("postgresUrl")), maxConnections: 1 })))
    )

  test("makes a missing schema, and waits for the disk before the engine learns of a commit", function* (app) {
    const { run, schema, sql, withTables } = app
    const noting = (table) =>
      `CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON ${schema}.${table} INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION ${schema}.note()`
    const steps = Effect.all([
      run(
        `CREATE TABLE ${schema}.commits (name text, level text)`,
        `CREATE FUNCTION ${schema}.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO ${schema}.commits VALUES (TG_TABLE_NAME, current_setting('synchronous_commit')); RETURN NULL; END $$`,
        ...["once", "outbox_rounds"].map(noting),
        "SET synchronous_commit = off"
      ),
      Book.execute(1),
      started("a")
    ])
    yield* withTables(`${schema}.`, Outbox.start(Book, 2, { id: "a" }), steps)
    expect({
      commits: yield* sql.unsafe(`SELECT DISTINCT name, level FROM ${schema}.commits ORDER BY name`),
      afterwards: yield* sql`SELECT current_setting('synchronous_commit') AS level`
    }).toEqual({
      commits: ["once", "outbox_rounds"].map((name) => ({ name, level: "on" })),
      afterwards: [{ level: "off" }]
    })
  })

  test("finds its own tables whatever the search_path of a transaction", function* ({ run, schema, sql, withTables }) {
    yield* withTables(`${schema}_tenant.`, Effect.void, run(`CREATE SCHEMA ${schema}`, `SET search_path = ${schema}`))
    const handler = Effect.gen(function* () {
      const { text, values } = yield* Outbox.statement(Book, 2, { id: "statement" })
      yield* run(`SET LOCAL search_path = ${schema}_tenant`)
      yield* Effect.all([sql.unsafe(text, values), Outbox.start(Book, 3, { id: "start" })])
    })
    const steps = Effect.andThen(Book.execute(1), Effect.forEach(["statement", "start"], started))
    expect(yield* withTables("", handler, steps)).toEqual(["statement", "start"])
  })
})

it.live("gives no statement while a second copy of SQLite has the file open", () =>
  Effect.gen(function* () {
    const filename = `${folderWith()}/app.db`
    // A second copy shows as a second descriptor of this file.
    const withCopy = Effect.acquireRelease(
      Effect.sync(() => openSync(`${filename}-shm`, "r")),
      (descriptor) => Effect.sync(() => closeSync(descriptor))
    )
    const app = Layer.provide(Outbox.layer(), [SqliteClient.layer({ filename }), Engine.layerMemory])
    const { message } = yield* Effect.provide(Effect.andThen(withCopy, Effect.flip(Outbox.statement(Book, 1))), app)
    expect(message).toContain("two copies of SQLite")
  }).pipe(Effect.scoped)
)

it.live("commits with synchronous=FULL on a SQLite that has NORMAL, and gives the app its level back", () =>
  Effect.gen(function* () {
    const sql = yield* SqlClient.SqlClient
    const noting = (table) => `CREATE TEMP TRIGGER note_${table} AFTER UPDATE ON ${table} BEGIN
      INSERT INTO commits SELECT '${table}', synchronous FROM pragma_synchronous; END`
    const setUp = [
      "CREATE TABLE commits (name, level)",
      ...["once", "outbox_rounds"].map(noting),
      "PRAGMA synchronous = NORMAL"
    ]
    const handler = () => Effect.asVoid(Outbox.start(Book, 2, { id: "a" }))
    const app = Activity.layerLocal([Book.implement(ExactlyOnce.inTransaction(Book, handler))]).pipe(
      Layer.provideMerge([ExactlyOnce.layer({ table: "once" }), Outbox.layer({ table: "outbox" })]),
      Layer.provideMerge(Engine.layerMemory)
    )
    yield* Effect.provide(Effect.all([...setUp.map((text) => sql.unsafe(text)), Book.execute(1), started("a")]), app)
    expect({
      commits: yield* sql`SELECT DISTINCT name, level FROM commits ORDER BY name`,
      afterwards: yield* sql`PRAGMA synchronous`
    }).toEqual({
      commits: ["once", "outbox_rounds"].map((name) => ({ name, level: 2 })),
      afterwards: [{ synchronous: 1 }]
    })
  }).pipe(Effect.provide(SqliteClient.layer({ filename: `${folderWith()}/app.db` })))
)
