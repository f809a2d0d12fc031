// A workflow of REST calls, in a module that Temporal can bundle.
import { Effect, Schema, Stream } from "effect"
import { Activity, RestClient, Sftp, Workflow } from "effect-pulse"

export const Api = RestClient.make("api", { retry: { delay: 0, maxJitter: 0 } })
export const Calls = Workflow.make("Calls", { success: Schema.Json })

export const Outer = Activity.make("Outer", { retry: { delay: 0 } })
export const Writes = Workflow.make("Writes", { success: Schema.Json })

export const writes = Writes.implement(() =>
  Effect.all({
    reset: codeOf(Api.post("/reset")),
    hung: codeOf(Api.post("/hung", { timeouts: { startToClose: 300 } })),
    unavailable: codeOf(Api.post("/unavailable")),
    keyed: codeOf(Api.post("/keyed", { idempotencyKey: "k" })),
    inner: codeOf(Outer.execute())
  })
)

export const Lost = Workflow.make("Lost", { success: Schema.Json })

export const lost = Lost.implement(() =>
  Effect.all([codeOf(Api.post("/own")), codeOf(Outer.execute())], { concurrency: 2 })
)

const codeOf = Effect.match({ onSuccess: () => "succeeded", onFailure: ({ code }) => code })

export const calls = Calls.implement(
  Effect.fnUntraced(function* () {
    const { body } = yield* Api.get("/item")
    const put = yield* Api.put("/{id}", { path: body, body, schema: Schema.Struct({ id: Schema.String }) })
    yield* Api.post("/form", { form: body })
    yield* Api.post("/parts", { multipart: { file: { content: new Uint8Array([97]), filename: "a.txt" } } })
    const repeated = yield* Api.delete("/reset")
    const unsent = yield* Effect.flip(Api.delete("/refused"))
    return { id: put.body.id, repeated: repeated.status, unsent: unsent.code }
  })
)

export const Bank = Sftp.make("bank")
export const Report = Workflow.make("Report", { success: Schema.Json })

export const report = Report.implement(
  Effect.fnUntraced(function* () {
    const next = ({ body }) => body.after && { body: { after: body.after } }
    const pages = yield* Stream.runCount(Api.pages("/search", { method: "POST", body: { q: "a" }, next }))
    const reply = { path: "/", pattern: "*.ack" }
    const sent = yield* Bank.write({ path: "/draft", content: `${pages}`, checksum: true })
    const newerThan = yield* Bank.rename({ from: "/draft", to: "/report", reply })
    yield* Bank.write({ path: "/new.ack", content: "" })
    return { sha256: sent.sha256, answer: (yield* Bank.waitFor({ ...reply, newerThan, stableFor: 0 })).name }
  })
)
