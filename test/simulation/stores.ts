// The databases that a simulation runs on, and the way that its processes reach them.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Clock, Context, Effect, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { makeMemoryStore } from "../../src/runtime/engine/store/memory.ts"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"

const clientOf = (layer) => Effect.map(Layer.build(layer), Context.get(SqlClient.SqlClient))

const appOnSqlite = Effect.map(clientOf(SqliteClient.layer({ filename: ":memory:" })), (sql) => ({
  sql,
  name: "outbox"
}))

/**
 * Each opens in the current Scope: an empty `store`, which judges leases by the current Clock, and the `app`'s database, with
 * a name for its outbox.
 */
export const memory = { store: makeMemoryStore, app: appOnSqlite }

export const sqlite = { store: Effect.map(openSqlite(":memory:"), makeSqlStore), app: appOnSqlite }

export const postgres = (address) => {
  const url = Redacted.make(address)
  const newSchema = () => `simulation_${crypto.randomUUID().replaceAll("-", "")}`
  const dropAtEnd = (sql, schema) => Effect.addFinalizer(() => Effect.orDie(sql`DROP SCHEMA ${sql(schema)} CASCADE`))
  const store = Effect.gen(function* () {
    const schema = newSchema()
    const dialect = yield* openPostgres({ connection: { url }, schema, timeout: 30_000, clock: yield* Clock.Clock })
    yield* dropAtEnd(dialect.sql, schema)
    return makeSqlStore(dialect)
  })
  const app = Effect.gen(function* () {
    const [sql, schema] = [yield* clientOf(PgClient.layer({ url })), newSchema()]
    yield* Effect.andThen(sql`CREATE SCHEMA ${sql(schema)}`, dropAtEnd(sql, schema))
    return { sql, name: `${schema}.outbox` }
  })
  return { store, app }
}

/**
 * A database takes real time, which must decide nothing in a simulation. So its calls wait in line, and `serveNext` runs
 * one while every simulated fiber is idle. A database reads the simulated time, and no timer of its own ever fires.
 */
export class Line {
  /** The process whose call is being served. */
  caller
  #calls = []
  #notices = []
  #listeners = []
  #context

  constructor(time, context) {
    this.#context = Context.add(context, Clock.Clock, { ...time.clock(), sleep: () => Effect.never })
  }

  get hasCalls() {
    return this.#calls.length > 0
  }

  /** Gives an Effect the Clock of the databases. */
  outside(effect) {
    return Effect.provideContext(effect, this.#context)
  }

  /** `call` makes an Effect, and `answer` is given its Exit. */
  add(call, answer, caller) {
    this.#calls.push({ call, answer, caller })
  }

  /** Runs an Effect in its turn, with no fault on the way. */
  run(effect) {
    return Effect.callback((resume) => this.add(() => effect, resume))
  }

  /** A store tells its own process of a commit at once. It is never asked to listen for other processes. */
  relayNotices(store) {
    return store.watch(
      (notices) => this.#notices.push(...notices),
      () => Effect.never
    )
  }

  listen(listener) {
    this.#listeners.push(listener)
  }

  /** `inspect` sees the answer first. It gives a promise if the call takes real time. */
  serveNext(inspect) {
    const { answer, call, caller } = this.#calls.shift()
    this.caller = caller
    const fiber = Effect.runForkWith(this.#context)(Effect.suspend(call))
    const finish = (exit) => {
      inspect(exit)
      const notices = this.#notices.splice(0)
      if (notices.length > 0) for (const listener of this.#listeners) listener(notices)
      answer(exit)
    }
    const exit = fiber.pollUnsafe()
    return exit === undefined ? new Promise((resolve) => fiber.addObserver(resolve)).then(finish) : finish(exit)
  }
}
