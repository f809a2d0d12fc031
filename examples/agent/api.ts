// The agent's HTTP routes: ask a question, follow the answer as server-sent events, and decide on a refund.
import { Effect, Schema, Stream } from "effect"
import { type Engine, Runs } from "effect-pulse"
import { Sse } from "effect/encoding"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { HttpApiError } from "effect/http-api"
import { Agent, Decide, Pending, Tokens } from "./agent.ts"

/** The id in the path. A run that does not exist is a 404, after which a browser does not connect again. */
const runId = HttpRouter.schemaPathParams(Schema.Struct({ id: Schema.String })).pipe(
  Effect.flatMap(({ id }) => Effect.as(Pending.get(id), id)),
  Effect.catchReason("WorkflowError", "NotFound", () => new HttpApiError.NotFound())
)

const sse = (event: string, data: unknown, id?: string) =>
  Sse.encoder.write({ _tag: "Event", event, id, data: JSON.stringify(data) })

const ask = Effect.gen(function* () {
  const { id } = yield* Agent.start(yield* HttpServerRequest.schemaBodyJson(Agent.payloadSchema))
  return yield* HttpServerResponse.json({ id })
})

// An event's id is its offset. A browser sends the last id when it connects again, so it misses and repeats no token.
const events = Effect.fnUntraced(function* ({ headers }: HttpServerRequest.HttpServerRequest) {
  const id = yield* runId
  const body = Tokens.read(id, { after: headers["last-event-id"] }).pipe(
    Stream.map((event) => sse(event._tag, event, event.offset)),
    Stream.merge(Stream.map(Pending.changes(id), (call) => sse("Pending", call))),
    Stream.prepend(["retry: 500\n\n"]),
    Stream.concat(Stream.fromEffect(Effect.map(Runs.describe(id), ({ status }) => sse("Ended", status)))),
    Stream.encodeText,
    Stream.provide(yield* Effect.context<Engine.Engine>())
  )
  return HttpServerResponse.stream(body, { contentType: "text/event-stream" })
})

const decide = Effect.gen(function* () {
  yield* Decide.execute(yield* runId, yield* HttpServerRequest.schemaBodyJson(Decide.payloadSchema))
  return HttpServerResponse.empty()
}).pipe(
  Effect.catchTag("NotPending", () => new HttpApiError.Conflict()),
  Effect.catchReason("WorkflowError", "AlreadyEnded", () => new HttpApiError.Gone())
)

export const routes = HttpRouter.addAll([
  HttpRouter.route("GET", "/", HttpServerResponse.file(`${import.meta.dirname}/index.html`)),
  HttpRouter.route("POST", "/runs", ask),
  HttpRouter.route("GET", "/runs/:id/events", events),
  HttpRouter.route("POST", "/runs/:id/decision", decide)
])
