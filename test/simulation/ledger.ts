// Payments are booked in the app's own database with ExactlyOnce. Its rows are soon removed, and some resumes come after that.
import { Effect, Fiber, Schema } from "effect"
import { Activity, Runs, Workflow } from "../../src/index.ts"
import { openCalls } from "../../src/outbox/once/calls.ts"
import * as ExactlyOnce from "../../src/outbox/once/ExactlyOnce.ts"
import { retried } from "./processes.ts"

const retention = 15_000

/** This payment fails after each commit until it is resumed, which is once its row has been removed. */
const forgotten = "payment-1"

/** Each gives the number of its row in the ledger. */
const Book = Activity.make("Book", {
  payload: Schema.String,
  success: Schema.Int,
  timeouts: { startToClose: 3000 },
  retry: { maxAttempts: 1, delay: 200 },
  classify: () => ({ category: "NETWORK", code: "FAULT" })
})
const Payment = Workflow.make("Payment", { payload: Schema.String, success: Schema.Int })

export const ledger = (world) => {
  const { app, line, referee, roll } = world
  const { sql } = app
  const table = sql.literal(`${app.name}_ledger`)
  const rowsOf = (id) => line.run(sql`SELECT number FROM ${table} WHERE payment = ${id}`)
  let [calls, count, isRemembered] = [undefined, 0, false]

  /** A transaction travels as one call. It may be lost, be late for its attempt, or commit and lose its answer. */
  const service = () => ({
    ...calls,
    ...world.client.link({ find: calls.find, withTransaction: sql.withTransaction }),
    sql,
    coverBy: () => Effect.void
  })
  const bookOnce = ExactlyOnce.inTransaction(Book, (id) => {
    const number = ++count
    return Effect.as(sql`INSERT INTO ${table} VALUES (${number}, ${id})`, number)
  })
  const book = Book.implement(
    Effect.fnUntraced(function* (id, attempt) {
      const booked = Effect.provideService(bookOnce(id, attempt), ExactlyOnce.ExactlyOnce, service())
      const number = yield* Effect.delay(booked, roll(500))
      const fails = id === forgotten ? !isRemembered : roll(2) === 0 && !world.calm
      return yield* Effect.delay(fails ? Effect.fail("lost") : Effect.succeed(number), roll(1500))
    })
  )
  const payment = Payment.implement((id) => Effect.retry(Book.execute(id), { times: id.length % 2 }))

  /** Resumes a payment until it succeeds, or until it is too late and the ledger shows that it has been booked. */
  const settle = Effect.fnUntraced(function* (id) {
    const { failure, success } = yield* Effect.result(retried(Payment.result(id)))
    if (failure?._tag !== "ActivityError") return success
    if (failure.reason.code === "REPEAT_TOO_LATE") {
      referee.count("RepeatTooLate")
      const [row] = yield* rowsOf(id)
      if (row !== undefined) return row.number
      yield* line.run(calls.allow(/allow\("(\w+)"\)/.exec(failure.message)[1]))
    }
    if (id === forgotten && !isRemembered) isRemembered = yield* Effect.delay(Effect.succeed(true), 1.5 * retention)
    yield* Effect.ignore(Effect.delay(retried(Runs.resume(id)), world.calm ? 0 : roll(2 * retention)))
    return yield* settle(id)
  })

  const start = Effect.gen(function* () {
    const ids = [forgotten, "payment-2", "payment-10", "payment-11"]
    yield* line.run(sql`CREATE TABLE ${table} (number integer, payment text)`)
    calls = yield* line.run(openCalls(sql, `${app.name}_once`, { retention, idleTimeout: Infinity }))
    const removing = yield* Effect.forkDetach(Effect.forever(Effect.delay(line.run(calls.removeOld()), 3000)))
    // A start is made once, because an id starts a new run once its first has been purged.
    const pay = (id) => Effect.andThen(Effect.delay(Effect.ignore(Payment.start(id, { id })), roll(20_000)), settle(id))
    const paying = yield* world.client.fork(Effect.forEach(ids, pay, { concurrency: "unbounded" }))

    return Effect.gen(function* () {
      const results = yield* Effect.timeoutOption(Fiber.join(paying), "3 minutes")
      referee.onFacts({ "a payment was not settled": results._tag === "Some" }, "the ledger")
      for (const [index, id] of ids.entries()) {
        const [rows, result] = [yield* rowsOf(id), results.value?.[index]]
        const facts = {
          "a ledger has two rows for one payment": rows.length <= 1,
          "a payment has succeeded without its row":
            result === undefined || rows.some(({ number }) => number === result)
        }
        referee.onFacts(facts, id)
        if (result !== undefined) referee.count("Booked")
      }
      yield* Fiber.interrupt(removing)
    })
  })
  return { handlers: () => [book, payment], start }
}
