// The mistakes in a handler that only the compiler would catch, and Node runs all the same.
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Activity, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"

const [Mail, Order] = [Activity.make("Mail"), Workflow.make("Order")]

it("refuses an Effect in place of a handler's function", () => {
  expect(() => Mail.implement(Effect.void)).toThrow('activity "Mail" must be a function')
  expect(() => Order.implement(Effect.void)).toThrow('workflow "Order" must be a function')
})

it.effect("names the activity whose handler returns a promise", () =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(Mail.execute())
    expect(error).toMatchObject({ code: "DEFECT", message: expect.stringContaining('"Mail" must return an Effect') })
  }).pipe(Effect.provide(Activity.layerLocal([Mail.implement(async () => {})])))
)

it.effect("parks a run whose body is a bare generator", () =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(TestEngine.run(Order.execute()))
    expect(error.message).toContain('"Order" must return an Effect')
  }).pipe(Effect.provide(TestEngine.layer([Order.implement(function* () {})])))
)

it("refuses a number as a definition's retry policy", () => {
  expect(() => Activity.make("Mail", { retry: 3 })).toThrow("maxAttempts")
})
