import { expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { TestEngine } from "effect-pulse/testing"
import { Charge, Decision, Order, orderHandler, Refund, Ship } from "./order.ts"

const day = 86_400_000

it.effect.each([
  { approved: true, outcome: "parcel-1", refunds: [], endsAt: day },
  { approved: false, outcome: "Turned down by sales", refunds: ["receipt-500"], endsAt: day },
  { approved: undefined, outcome: "Nobody decided in three days", refunds: ["receipt-500"], endsAt: 3 * day }
])("ends with: $outcome", ({ approved, ...expected }) => {
  const refunds: Array<string> = []
  const handlers = [
    orderHandler,
    Charge.implement(({ cents }) => Effect.succeed(`receipt-${cents}`)),
    Refund.implement(({ receipt }) => Effect.sync(() => void refunds.push(receipt))),
    Ship.implement(() => Effect.succeed("parcel-1"))
  ]
  return Effect.gen(function* () {
    const run = yield* Order.start({ cents: 500 })
    if (approved !== undefined) yield* Effect.delay(Decision.send(run.id, { approved, by: "sales" }), day)
    const outcome = yield* Effect.catchTag(run.result, "Rejected", ({ reason }) => Effect.succeed(reason))
    expect({ outcome, refunds, endsAt: yield* Clock.currentTimeMillis }).toEqual(expected)
  }).pipe(TestEngine.run, Effect.provide(TestEngine.layer(handlers)))
})
