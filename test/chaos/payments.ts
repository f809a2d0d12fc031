// Each payment is a job that writes a row into the app's own ledger with ExactlyOnce, and lingers after its commit.
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer, Random, Redacted, Schedule, Schema } from "effect"
import { Activity, RetryPolicy } from "effect-pulse"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import { SqlClient } from "effect/sql"

const Book = Activity.make("Book", {
  payload: Schema.Int,
  success: Schema.Int,
  retry: RetryPolicy.make({ maxAttempts: 50, delay: 20, maxDelay: 500, maxJitter: 20 }, { attemptLimit: 50 })
})

/** On PostgreSQL the ledger shares the server that is restarted. */
const databaseOf = ({ ledger, place }) =>
  place.url ? PgClient.layer({ url: Redacted.make(place.url) }) : SqliteClient.layer({ filename: `${ledger}.payments` })

/** The result is random, so a handler that has run again shows in it. */
const bookOnce = ExactlyOnce.inTransaction(
  Book,
  Effect.fnUntraced(function* (n) {
    const [sql, receipt] = [yield* SqlClient.SqlClient, yield* Random.nextIntBetween(0, 1e9)]
    yield* sql`INSERT INTO payments VALUES (${n}, ${receipt})`
    return yield* Effect.delay(Effect.succeed(receipt), 2)
  })
)

export const book = Book.implement((n, attempt) => Effect.tap(bookOnce(n, attempt), Effect.sleep(200)))

/** What `book` needs. */
export const paymentsLayer = (settings) => Layer.provide(ExactlyOnce.layer(), databaseOf(settings))

/** Makes payments, and counts those that lack their one row. `retried` repeats a call that could not reach the store. */
export const countMisbooked = (settings, count, retried) => {
  const query = (text) =>
    Effect.retry(
      Effect.provide(
        SqlClient.SqlClient.use((sql) => sql.unsafe(text)),
        databaseOf(settings)
      ),
      Schedule.spaced(200)
    )
  const pay = (_, n) =>
    retried(Effect.flatMap(Book.start(n, { id: `payment-${n}` }), (job) => job.result)).pipe(
      Effect.timeout("3 minutes"),
      Effect.orElseSucceed(() => undefined)
    )
  return Effect.gen(function* () {
    yield* query("CREATE TABLE IF NOT EXISTS payments (n integer, receipt integer)")
    const receipts = yield* Effect.forEach(Array(count), pay, { concurrency: 10 })
    const rows = Map.groupBy(yield* query("SELECT n, receipt FROM payments"), ({ n }) => n)
    return receipts.filter((receipt, n) => rows.get(n)?.length !== 1 || rows.get(n)[0].receipt !== receipt).length
  })
}
