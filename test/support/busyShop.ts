// Fills a store with half an hour of real runs of every kind, for the command and the dashboard to look at.
import { readFileSync } from "node:fs"
import { DatabaseSync } from "node:sqlite"
import { Effect, Layer, Logger, Schema } from "effect"
import { Activity, RetryPolicy, Schedules, Signal, Worker, Workflow } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { TestClock } from "effect/testing"
import { folderWith } from "./files.ts"
import { onJumpingClock } from "./world.ts"

export const hostile = "<img src=x onerror=alert(1)>\"'&/../#"

const Charge = Activity.make("Charge", { payload: Schema.String })
const Refund = Activity.make("Refund")
const Upload = Activity.make("Upload", { timeouts: { heartbeat: "10 seconds" }, checkpoint: Schema.Int })
const Ship = Activity.make("Ship", { retry: RetryPolicy.quick })
const Approved = Signal.make("Approved", { by: Schema.String })
const Invoice = Workflow.make("Invoice")
const Order = Workflow.make("Order", { payload: Schema.String })
const Pay = Workflow.make("Pay", { payload: Schema.String, success: Schema.String })
const Ask = Workflow.make("Ask", { success: Schema.String })

export const handlers = (shop = { isDown: false }) => [
  Charge.implement((card, { number }) => {
    const isRefused = shop.isDown || (card === "flaky" && number < 3)
    const error =
      card === "bad"
        ? { status: 401, message: `\u001b[31m${hostile}` }
        : isRefused && { status: 503, message: "Down for maintenance" }
    return Effect.delay(error ? Effect.fail(error) : Effect.void, card === "quick" ? 0 : 1500)
  }),
  Refund.implement(() => Effect.sleep(3000)),
  Ship.implement(() => Effect.delay(Effect.fail({ status: 422, message: "No such address" }), 1000)),
  Upload.implement((_, { heartbeat, number }) =>
    Effect.andThen(
      Effect.forEach([1, 2, 3, 4, 5, 6], (part) => Effect.delay(heartbeat(part), 1500)),
      number === 1 ? Effect.never : Effect.void
    )
  ),
  Invoice.implement(() => Effect.sleep(8000)),
  Pay.implement((card) => Effect.as(Charge.execute(card, card === "bad" ? { retry: RetryPolicy.none } : {}), "paid")),
  Ask.implement(() => Effect.map(Approved.receive, ({ by }) => by)),
  Order.implement(
    Effect.fnUntraced(function* (card) {
      yield* Workflow.withCompensation(Charge.execute(card), () => Refund.execute())
      yield* Effect.timeout(Approved.receive, "3 days")
      yield* Effect.all([Upload.execute(), Invoice.execute(undefined, { id: "invoice:A-17" })], { concurrency: 2 })
      yield* Ship.execute()
    })
  )
]

const trade = Effect.fnUntraced(function* (shop) {
  yield* Pay.execute("good", { id: "pay:fine" })
  yield* Effect.ignore(Pay.execute("bad", { id: hostile }))
  for (let minute = 0; minute < 25; minute++) {
    shop.isDown = minute >= 20
    const pay = Effect.replicateEffect(Pay.start(minute % 4 === 0 ? "flaky" : "good"), 2 + (minute % 3))
    yield* Effect.andThen(pay, Effect.sleep("1 minute"))
    if (minute !== 10) continue
    const order = yield* Order.start("flaky", { id: "order:A-17" })
    yield* Effect.andThen(Effect.delay(Approved.send(order.id, { by: "sales" }), 22_000), Effect.ignore(order.result))
  }
  yield* Ask.start(undefined, { id: "ask" })
  yield* Pay.start("quick", { id: "pay:lost", taskList: "defualt" })
  yield* Effect.sleep(10_000)
})

const makeShop = async () => {
  const filename = `${folderWith()}/pulse.db`
  const shop = { isDown: false }
  const nightly = Schedules.make("invoices", {
    workflow: Invoice,
    cron: "0 2 1 1 *",
    timeZone: "Europe/Berlin"
  })
  const app = Worker.layer({
    identity: "shop-1",
    lease: "1 minute",
    shutdownGrace: 0,
    handlers: [...handlers(shop), nightly]
  }).pipe(Layer.provideMerge(Sqlite.layer({ filename })), Layer.provide(Logger.layer([])))
  const earlier = TestClock.setTime(Date.now() - 27 * 60_000)
  await Effect.runPromise(onJumpingClock(Effect.andThen(earlier, Effect.provide(trade(shop), app))))
  // The last connection to close takes the log into the file.
  new DatabaseSync(filename).close()
  return readFileSync(filename)
}

let stored

/** Gives the name of a new SQLite file, whose runs ended at the first call. */
export const busyShop = async () => `${folderWith({ "pulse.db": await (stored ??= makeShop()) })}/pulse.db`
