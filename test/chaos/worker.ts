import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Effect, Layer, Logger } from "effect"
import { Worker } from "effect-pulse"
import { engineFor } from "../support/app.ts"
import { handlers } from "./app.ts"
import { book, paymentsLayer } from "./payments.ts"

const { ledger, place } = JSON.parse(process.argv[2])
process.on("disconnect", () => process.exit())
Worker.layer({ handlers: [...handlers(ledger), book], concurrency: 20, lease: "2 seconds" }).pipe(
  Layer.provide([engineFor(place), paymentsLayer({ ledger, place }), Logger.layer([])]),
  Layer.tap(() => Effect.sync(() => process.send("ready"))),
  Layer.launch,
  NodeRuntime.runMain
)
