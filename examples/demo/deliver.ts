// The demo's workflow. It imports nothing of Node's, so that it can also be bundled for Temporal.
import { Effect, Schema } from "effect"
import { RestClient, RetryPolicy, Sftp, Workflow } from "effect-pulse"

// Two retries, after 1 and 2 seconds: enough for a short outage, and for someone who is watching.
const retry = RetryPolicy.quick
export const Shop = RestClient.make("shop", { retry })
// A transfer sends heartbeats as its bytes move, so a stall is found long before the run times out.
export const Bank = Sftp.make("bank", { retry, timeouts: { heartbeat: "2 seconds" } })

export const Deliver = Workflow.make("Deliver", {
  payload: { day: Schema.String, file: Schema.String },
  success: Schema.String,
  timeout: "2 minutes"
})

export const deliver = Deliver.implement(
  Effect.fnUntraced(function* ({ day, file }) {
    const report = yield* Shop.get("/reports/{day}", {
      path: { day },
      schema: Schema.Struct({ sha256: Schema.String })
    })
    // Most days have no corrections.
    yield* Effect.catchTag(Shop.get("/corrections/{day}", { path: { day } }), "RestError", (error) =>
      error.status === 404 ? Effect.void : error
    )
    yield* Shop.download("/reports/{day}/rows", { path: { day }, to: file })
    yield* Bank.upload({ from: file, to: `/${day}.csv` })
    return report.body.sha256
  })
)
