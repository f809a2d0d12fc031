// The shop's HTTP API: place an order, watch its stage, and decide on it.
import { Effect, Layer, Schedule, Schema, Stream } from "effect"
import type { Engine } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import { HttpApi, HttpApiBuilder, HttpApiEndpoint, HttpApiError, HttpApiGroup, HttpApiSchema } from "effect/http-api"
import { SqlClient } from "effect/sql"
import { AlreadyDecided, Decide, Order, Stage } from "./order.ts"

class OverCredit extends Schema.TaggedError<OverCredit>()(
  "OverCredit",
  { limit: Schema.Int },
  { httpApiStatus: 422 }
) {}

const params = { id: Schema.String }
const limit = 100_000

const Api = HttpApi.make("shop").add(
  HttpApiGroup.make("orders").add(
    HttpApiEndpoint.post("place", "/orders", {
      payload: Schema.Struct({
        customer: Schema.String.check(Schema.isPattern(/^\w{1,50}$/)),
        ...Order.payloadSchema.fields
      }),
      success: Schema.Struct(params),
      error: OverCredit
    }),
    HttpApiEndpoint.get("stage", "/orders/:id/stage", {
      params,
      success: HttpApiSchema.StreamSse({ data: Stage.schema }),
      error: HttpApiError.NotFound
    }),
    HttpApiEndpoint.post("decide", "/orders/:id/decision", {
      params,
      payload: Decide.payloadSchema,
      error: [AlreadyDecided, HttpApiError.NotFound, HttpApiError.Gone]
    })
  )
)

const orders = HttpApiBuilder.group(
  Api,
  "orders",
  Effect.fnUntraced(function* (handlers) {
    const sql = yield* SqlClient.SqlClient
    const services = yield* Effect.context<Engine.Engine | Outbox.Outbox>()
    yield* sql`CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, customer text, cents integer)`

    // If the check fails, neither the row nor the run is left.
    const place = Effect.fnUntraced(function* (customer: string, cents: number) {
      const { id } = yield* Outbox.start(Order, { cents }, { labels: { customer } })
      yield* sql`INSERT INTO orders VALUES (${id}, ${customer}, ${cents})`
      const [total] = yield* sql<{ cents: number }>`SELECT sum(cents) AS cents FROM orders WHERE customer = ${customer}`
      return total!.cents > limit ? yield* new OverCredit({ limit }) : { id }
    }, sql.withTransaction)

    // An order's run starts a moment after its row is committed.
    const started = Effect.fnUntraced(function* (id: string) {
      const rows = yield* Effect.orDie(sql`SELECT id FROM orders WHERE id = ${id}`)
      if (rows.length === 0) return yield* new HttpApiError.NotFound()
      yield* Effect.orDie(Effect.retry(Stage.get(id), { times: 100, schedule: Schedule.spaced("50 millis") }))
    })

    return handlers.handleAll({
      place: ({ payload }) =>
        place(payload.customer, payload.cents).pipe(
          Effect.catchTag(["SqlError", "WorkflowError"], Effect.die),
          Effect.provide(services)
        ),
      stage: ({ params: { id } }) =>
        Effect.as(started(id), Stage.changes(id).pipe(Stream.orDie, Stream.provide(services))).pipe(
          Effect.provide(services)
        ),
      decide: ({ params: { id }, payload }) =>
        Effect.andThen(started(id), Decide.execute(id, payload)).pipe(
          Effect.catchReason("WorkflowError", "AlreadyEnded", () => new HttpApiError.Gone()),
          Effect.catchTag(
            ["WorkflowError", "ActivityError", "WorkerLostError", "RestError", "SftpError", "TimeoutError"],
            Effect.die
          ),
          Effect.provide(services)
        )
    })
  })
)

export const routes = Layer.provide(HttpApiBuilder.layer(Api), orders)
