// Checked by tsc, and never run.
import { Effect, Schema, type Scope } from "effect"
import { Activity, type Engine, Signal, Workflow } from "effect-pulse"
import { HttpApi, HttpApiClient, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import { Rpc } from "effect/rpc"
import { expectTypeOf } from "vitest"

class Locked extends Schema.TaggedError<Locked>()("Locked", { until: Schema.FiniteFromString }) {}
const schemas = { payload: { amount: Schema.FiniteFromString }, success: Schema.BigIntFromString, error: Locked }
const Charge = Activity.make("Charge", schemas)
const Order = Workflow.make("Order", schemas)
const Paid = Signal.make("Paid", schemas.payload)
type Payload = { readonly amount: number }

// A definition's Schemas keep their Type, their Encoded and their fields.
for (const { errorSchema, payloadSchema, successSchema } of [Charge, Order]) {
  expectTypeOf(payloadSchema.Type).toEqualTypeOf<Payload>()
  expectTypeOf(payloadSchema.Encoded).toEqualTypeOf<{ readonly amount: string }>()
  expectTypeOf(payloadSchema.fields.amount).toEqualTypeOf<Schema.FiniteFromString>()
  expectTypeOf(successSchema.Type).toEqualTypeOf<bigint>()
  expectTypeOf(successSchema.Encoded).toEqualTypeOf<string>()
  expectTypeOf(errorSchema.Type).toEqualTypeOf<Locked>()
  expectTypeOf(errorSchema.Encoded).toEqualTypeOf<typeof Locked.Encoded>()
}
expectTypeOf(Paid.payloadSchema.Encoded).toEqualTypeOf<{ readonly amount: string }>()
expectTypeOf(Workflow.make("Empty").payloadSchema.Type).toBeVoid()
expectTypeOf(Workflow.make("Empty").errorSchema.Type).toBeNever()

// They type an Rpc and an endpoint.
const declared = { payload: Order.payloadSchema, success: Order.successSchema, error: Order.errorSchema }
const PlaceOrder = Rpc.make("PlaceOrder", declared)
expectTypeOf<Rpc.PayloadConstructor<typeof PlaceOrder>>().toEqualTypeOf<Payload>()
expectTypeOf<Rpc.Success<typeof PlaceOrder>>().toEqualTypeOf<bigint>()
expectTypeOf<Rpc.SuccessEncoded<typeof PlaceOrder>>().toEqualTypeOf<string>()
expectTypeOf<Rpc.Error<typeof PlaceOrder>>().toEqualTypeOf<Locked>()

const Shop = HttpApi.make("Shop").add(HttpApiGroup.make("orders").add(HttpApiEndpoint.post("place", "/", declared)))
Effect.map(HttpApiClient.make(Shop), ({ orders }) => {
  const call = orders.place({ payload: { amount: 1 } })
  expectTypeOf<Effect.Success<typeof call>>().toEqualTypeOf<bigint>()
  expectTypeOf<Locked>().toExtend<Effect.Error<typeof call>>()
  // @ts-expect-error The payload has another type.
  orders.place({ payload: { amount: "1" } })
})

// An annotation may leave the Schemas' exact types out, and keeps their Type.
const charge: Activity.Activity<Payload, bigint, Locked> = Charge
const order: Workflow.Workflow<Payload, bigint, Locked> = Order
const paid: Signal.Signal<Payload> = Paid
expectTypeOf([charge, order, paid][0]!.payloadSchema.Type).toEqualTypeOf<Payload>()

Activity.make("Step") satisfies Activity.Activity<void, void, never>
Workflow.make("Flow") satisfies Workflow.Workflow<void, void, never>
Signal.make("Note") satisfies Signal.Signal<void>

export const annotated = <S extends Schema.Codec<unknown, unknown>>(
  success: S
): [Activity.Activity<void, S["Type"], never>, Workflow.Workflow<void, S["Type"], never>] => [
  Activity.make("Step", { success }),
  Workflow.make("Flow", { success })
]

declare const typesOf: <P, S, E>(definition: Workflow.Workflow<P, S, E>) => [P, S, E]
expectTypeOf(typesOf(Workflow.make("Empty"))).toEqualTypeOf<[void, void, never]>()

// The text that a service carries for type errors makes no difference to what it accepts.
declare const body: Effect.Effect<void, never, Workflow.Context>
body satisfies Effect.Effect<void, never, Exclude<Workflow.Context, Engine.Starter> | Engine.Starter>
expectTypeOf<
  Exclude<Workflow.Context, Engine.Engine | Activity.Executor | Workflow.CurrentRun>
>().toEqualTypeOf<Scope.Scope>()
