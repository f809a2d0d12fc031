// npm run example -- shop [PORT]: a shop on HttpApi, with a page to try it. Its two databases go into the current folder.
import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Layer } from "effect"
import { Worker } from "effect-pulse"
import * as Outbox from "effect-pulse/Outbox"
import * as Sqlite from "effect-pulse/Sqlite"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { createServer } from "node:http"
import { routes } from "./shop/api.ts"
import { handlers } from "./shop/order.ts"

const page = HttpRouter.add("GET", "/", HttpServerResponse.file(`${import.meta.dirname}/shop/index.html`))

HttpRouter.serve(Layer.mergeAll(routes, page)).pipe(
  Layer.provide([Outbox.layer(), Worker.layer({ handlers })]),
  Layer.provide([
    NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: Number(process.argv[2] ?? 3000) }),
    SqliteClient.layer({ filename: "shop.db" }),
    Sqlite.layer({ filename: "pulse.db" })
  ]),
  Layer.launch,
  NodeRuntime.runMain
)
