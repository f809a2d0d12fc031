// The demo's workflow, and its worker.
import { NodeServices } from "@effect/platform-node"
import { Effect, Layer, Schema } from "effect"
import { RestClient, RetryPolicy, Sftp, Worker, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { FetchHttpClient } from "effect/http"

const retry = RetryPolicy.make({ delay: "500 millis", maxJitter: 200 })
const Shop = RestClient.make("shop", { retry })
const Bank = Sftp.make("bank", { retry, timeouts: { heartbeat: "2 seconds" } })

export const Deliver = Workflow.make("Deliver", {
  payload: { day: Schema.String, file: Schema.String },
  success: Schema.String,
  timeout: "1 minute"
})

const deliver = Deliver.implement(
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

export const worker = (identity: string, baseUrl: string, bank: NodeSftp.Options) =>
  Worker.layer({
    identity,
    lease: "2 seconds",
    handlers: [deliver, RestClient.implement(Shop, { baseUrl }), NodeSftp.implement(Bank, bank)]
  }).pipe(Layer.provide([FetchHttpClient.layer, NodeServices.layer]))
