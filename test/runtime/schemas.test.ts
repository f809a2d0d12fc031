import { Effect, Layer, Schema } from "effect"
import { Activity, Signal, Workflow } from "effect-pulse"
import { TestEngine } from "effect-pulse/testing"
import { Rpc, RpcGroup, RpcTest } from "effect/rpc"
import { expect, it } from "vitest"

class Locked extends Schema.TaggedError<Locked>()("Locked", {}) {}
const fields = { amount: Schema.FiniteFromString }

it.each([
  ["an activity", Activity.make],
  ["a workflow", Workflow.make]
])("gives the Schemas of %s as they were declared, or their defaults", (_, make) => {
  const declared = make("A", { payload: Schema.Date, success: Schema.String, error: Locked })
  expect(declared.payloadSchema).toBe(Schema.Date)
  expect(declared.successSchema).toBe(Schema.String)
  expect(declared.errorSchema).toBe(Locked)
  const { errorSchema, payloadSchema, successSchema } = make("A")
  expect({ payloadSchema, successSchema, errorSchema }).toEqual({
    payloadSchema: Schema.Void,
    successSchema: Schema.Void,
    errorSchema: Schema.Never
  })
  expect(Schema.decodeSync(make("A", { payload: fields }).payloadSchema)({ amount: "1" })).toEqual({ amount: 1 })
})

it("gives the Schema of a signal", () => {
  expect(Signal.make("A").payloadSchema).toBe(Schema.Void)
  expect(Schema.decodeSync(Signal.make("A", fields).payloadSchema)({ amount: "1" })).toEqual({ amount: 1 })
})

it("serves a workflow as an Rpc with its own Schemas", async () => {
  const Order = Workflow.make("Order", { payload: fields, success: Schema.Number, error: Locked })
  const order = Order.implement(({ amount }) => (amount > 0 ? Effect.succeed(amount * 2) : new Locked()))
  const Shop = RpcGroup.make(
    Rpc.make("order", { payload: Order.payloadSchema, success: Order.successSchema, error: Order.errorSchema })
  )
  const Main = Shop.toLayer({ order: (payload) => TestEngine.run(Order.execute(payload)) }).pipe(
    Layer.provide(TestEngine.layer([order]))
  )
  const calls = Effect.flatMap(RpcTest.makeClient(Shop), (client) =>
    Effect.all({ accepted: client.order({ amount: 21 }), refused: Effect.flip(client.order({ amount: 0 })) })
  )
  expect(await Effect.runPromise(Effect.provide(Effect.scoped(calls), Main))).toEqual({
    accepted: 42,
    refused: new Locked()
  })
})
