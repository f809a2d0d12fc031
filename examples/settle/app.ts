import { NodeServices } from "@effect/platform-node"
import { Layer, type Redacted } from "effect"
import { Engine, RestClient, Worker } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { FetchHttpClient } from "effect/http"
import { Bank, exportHandler, settleHandler, Shop } from "../settle.ts"

/** The app, on real servers. ../settle.test.ts runs the same handlers on fakes. */
export const layer = (baseUrl: string, token: Redacted.Redacted, bank: NodeSftp.Options) =>
  Worker.layer({
    taskList: "default",
    pollers: 2,
    concurrency: 100,
    handlers: [
      settleHandler,
      exportHandler,
      RestClient.implement(Shop, { baseUrl, auth: { bearer: token } }),
      NodeSftp.implement(Bank, bank)
    ]
  }).pipe(Layer.provide([FetchHttpClient.layer, NodeServices.layer]), Layer.provideMerge(Engine.layerMemory))
