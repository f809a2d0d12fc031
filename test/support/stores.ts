import { readFileSync, writeFileSync } from "node:fs"
import { describe, inject, it } from "@effect/vitest"
import { Clock, Effect, Exit, Redacted, Scope } from "effect"
import { makeMemoryStore } from "../../src/runtime/engine/store/memory.ts"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { bound } from "../../src/stores/sql/prepared.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import { folderWith } from "./files.ts"
import { intercept, withEngine } from "./world.ts"

export const newSchema = () => `test_${crypto.randomUUID().replaceAll("-", "")}`

/** Its notices stay in the process. */
export const toStore = (dialect) => {
  const listeners = new Set()
  return makeSqlStore({
    ...dialect,
    announce: (notices) => listeners.forEach((listener) => listener(notices, true)),
    watch: (listener) => Effect.sync(() => void listeners.add(listener))
  })
}

/** The bytes of an empty store. Creating its tables costs more than most tests do, so a process does that once. */
let emptyFile

const sqlite = Effect.gen(function* () {
  const filename = `${folderWith()}/pulse.db`
  if (emptyFile === undefined) {
    yield* Effect.scoped(openSqlite(filename))
    emptyFile = readFileSync(filename)
  } else writeFileSync(filename, emptyFile, { mode: 0o600 })
  return toStore(yield* openSqlite(filename))
})

/** Its sockets need real time, so its calls run outside the test's fibers, one after another to keep their order. */
export const postgresOutside = Effect.fnUntraced(function* (connection = {}, schema = newSchema()) {
  const settings = {
    connection: { url: Redacted.make(inject("postgresUrl")), ...connection },
    schema,
    timeout: 30_000,
    clock: yield* Clock.Clock
  }
  let last = Promise.resolve()
  const outside = (effect) =>
    Effect.flatten(Effect.promise(() => (last = last.then(() => Effect.runPromiseExit(effect)))))
  const scope = yield* Effect.acquireRelease(Scope.make(), (opened) => outside(Scope.close(opened, Exit.void)))
  return { dialect: yield* outside(Scope.provide(openPostgres(settings), scope)), outside, schema }
})

/** The schemas whose tests have ended. Emptying one costs a fraction of creating one. */
const usedSchemas = []

const deleteAllRows = (schema) => `DO $$ DECLARE name text; BEGIN
  FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = '${schema}' AND tablename NOT LIKE '%migrations' LOOP
    EXECUTE format('DELETE FROM ${schema}.%I', name);
  END LOOP;
END $$`

const postgres = Effect.gen(function* () {
  const schema = yield* Effect.acquireRelease(
    Effect.sync(() => usedSchemas.pop() ?? newSchema()),
    (used) => Effect.sync(() => usedSchemas.push(used))
  )
  const { dialect, outside } = yield* postgresOutside({}, schema)
  yield* outside(dialect.write(bound(deleteAllRows(schema), [])))
  return intercept(toStore(dialect), outside)
})

/** Without polling, which would turn an hour on the test's clock into thousands of queries. */
const unshared = (make) => Effect.map(make, (store) => ({ ...store, shared: false }))

/** Each makes an empty store that tells time by the test's clock. */
export const stores = { memory: makeMemoryStore, SQLite: unshared(sqlite), PostgreSQL: unshared(postgres) }

/** Declares tests that run with an engine on each store. `test(name, body, options)` takes a generator. */
export const onEveryStore = (declare, only = Object.keys(stores)) =>
  describe.each(only.map((name) => [name, stores[name]]))("on %s", (_, makeStore) =>
    declare((name, body, options) => it.effect(name, () => withEngine(body, { makeStore, ...options })))
  )
