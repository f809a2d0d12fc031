// An order waits for one decision, and is then charged and shipped. It shows its stage all the while.
import { Deferred, Effect, Schema } from "effect"
import { Activity, State, Update, Workflow } from "effect-pulse"

export class AlreadyDecided extends Schema.TaggedError<AlreadyDecided>()(
  "AlreadyDecided",
  { by: Schema.String },
  { httpApiStatus: 409 }
) {}

export const Stage = State.make("Stage", Schema.Literals(["waiting", "charging", "shipping", "shipped", "rejected"]))
export const Decide = Update.make("Decide", {
  payload: { approved: Schema.Boolean, by: Schema.String },
  error: AlreadyDecided
})
export const Order = Workflow.make("Order", { payload: { cents: Schema.Int.check(Schema.isGreaterThan(0)) } })

const Charge = Activity.make("Charge", { payload: Order.payloadSchema })
const Ship = Activity.make("Ship")

const order = Order.implement(
  Effect.fnUntraced(function* (payload) {
    const decision = yield* Deferred.make<typeof Decide.payloadSchema.Type>()
    yield* Decide.serve(
      Effect.fnUntraced(function* (request) {
        if (!(yield* Deferred.succeed(decision, request)))
          return yield* new AlreadyDecided(yield* Deferred.await(decision))
      })
    )
    yield* Stage.set("waiting")
    if (!(yield* Deferred.await(decision)).approved) return yield* Stage.set("rejected")
    yield* Effect.andThen(Stage.set("charging"), Charge.execute(payload))
    yield* Effect.andThen(Stage.set("shipping"), Ship.execute())
    yield* Stage.set("shipped")
  })
)

export const handlers = [
  order,
  Charge.implement(({ cents }) => Effect.delay(Effect.log(`Charged ${cents} cents`), "1 second")),
  Ship.implement(() => Effect.delay(Effect.log("Shipped"), "1 second"))
]
