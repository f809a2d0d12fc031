// npm run example -- agent [PORT]: a durable agent on effect/ai, with a page to try it. Kill it at any moment and start it
// again, and the page goes on. Its two databases go into the current folder.
import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer } from "effect"
import { Worker } from "effect-pulse"
import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
import * as Sqlite from "effect-pulse/Sqlite"
import { HttpRouter } from "effect/http"
import { createServer } from "node:http"
import { activities } from "./agent/activities.ts"
import { agent } from "./agent/agent.ts"
import { routes } from "./agent/api.ts"
import { FakeModel } from "./agent/model.ts"

const worker = Layer.unwrap(
  Effect.map(activities, (own) => Worker.layer({ handlers: [agent, ...own], lease: "2 seconds" }))
)

HttpRouter.serve(routes).pipe(
  // The port opens last. Until the routes are served it answers 503, after which a browser does not connect again.
  Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: Number(process.argv[2] ?? 3000) })),
  Layer.provide(worker),
  Layer.provide([FakeModel, ExactlyOnce.layer()]),
  Layer.provide([SqliteClient.layer({ filename: "agent.db" }), Sqlite.layer({ filename: "pulse.db" })]),
  Layer.launch,
  NodeRuntime.runMain
)
