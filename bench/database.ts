// The app's own database on PostgreSQL, beside an engine in memory: the outbox and ExactlyOnce.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted, Schedule, Schema } from "effect"
import { Activity, Engine, Runs } from "../dist/index.js"
import * as ExactlyOnce from "../dist/outbox/once/ExactlyOnce.js"
import * as Outbox from "../dist/outbox/Outbox.js"
import { SqlClient } from "effect/sql"
import { startPostgres } from "../test/support/postgres.ts"
import { interleaved, median, report, seconds } from "./support/measure.ts"

const Book = Activity.make("Book", { payload: Schema.Int })
const query = (text, values) => SqlClient.SqlClient.use((sql) => sql.unsafe(text, values))
const until = (check) => Effect.repeat(check, { until: Boolean, schedule: Schedule.spaced(1) })

/** Gives a part the function that runs an Effect in the app. */
const inApp = (part) => async (_, settings) => {
  const server = await startPostgres()
  const base = [PgClient.layer({ url: Redacted.make(server.url) }), Engine.layerMemory]
  const runtime = ManagedRuntime.make(Layer.provideMerge(Layer.merge(Outbox.layer(), ExactlyOnce.layer()), base))
  await part(runtime.runPromise, settings).finally(() => runtime.dispose().then(server.stop))
}

export const parts = {
  outbox: inApp(async (run, { count = 5000 }) => {
    const drain = (optionsOf) => async () => {
      const starts = Effect.forEach(Array(count), (_, n) => Outbox.start(Book, n, optionsOf(n)), { concurrency: 8 })
      const isEmpty = Effect.map(query("SELECT 1 FROM pulse_outbox LIMIT 1"), ({ length }) => length === 0)
      return count / (await seconds(() => run(Effect.andThen(starts, until(isEmpty)))))
    }
    const contenders = {
      plain: drain(() => ({})),
      "in order, 1,000 keys": drain((n) => ({ inOrder: `${n % 1000}` })),
      "in order, one key": drain(() => ({ inOrder: "one" }))
    }
    report("Rows stored and relayed, one in each transaction", "a second", await interleaved(contenders, 3))
  }),

  statement: inApp(async (run) => {
    const delayAfter = async (openFor) => {
      const { id, text, values } = await run(Outbox.statement(Book, 1))
      await run(Effect.delay(query(text, values), openFor))
      return 1000 * (await seconds(() => run(until(Effect.isSuccess(Runs.describe(id))))))
    }
    const delays = { 5: [], 50: [], 500: [] }
    for (let round = 0; round < 9; round++)
      for (const [openFor, all] of Object.entries(delays)) all.push(await delayAfter(Number(openFor)))
    const medians = Object.entries(delays).map(([openFor, all]) => [`a transaction of ${openFor} ms`, median(all)])
    report("From the commit of a statement until its run exists", "ms", Object.fromEntries(medians))
  }),

  once: inApp(async (run, { count = 5000 }) => {
    await run(query("CREATE TABLE ledger (cents integer)"))
    const insert = (cents) => query("INSERT INTO ledger VALUES ($1)", [cents])
    const rate = (handler) => async () => {
      const calls = Effect.forEach(Array(count), (_, n) => Book.execute(n), { concurrency: 8 })
      return count / (await seconds(() => run(Effect.provide(calls, Activity.layerLocal([Book.implement(handler)])))))
    }
    const contenders = {
      "a plain transaction": rate((n) => SqlClient.SqlClient.use((sql) => sql.withTransaction(insert(n)))),
      ExactlyOnce: rate(ExactlyOnce.inTransaction(Book, insert))
    }
    report("Calls that insert one row", "a second", await interleaved(contenders, 3))
  })
}
