// One of the demo's worker processes. The demo sends it its settings, and prints what it would log.
import { once } from "node:events"
import { NodeRuntime, NodeServices } from "@effect/platform-node"
import { Layer, Logger } from "effect"
import { RestClient, Worker } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { FetchHttpClient } from "effect/http"
import { Bank, deliver, Shop } from "./deliver.ts"
import { engineAt, type Place } from "./engine.ts"

const [settings] = await once(process, "message")
const { bank, baseUrl, identity, place }: { bank: NodeSftp.Options; baseUrl: string; identity: string; place: Place } =
  settings
process.on("disconnect", () => process.exit())

const handlers = [deliver, RestClient.implement(Shop, { baseUrl }), NodeSftp.implement(Bank, bank)]
const options = { identity, lease: "2 seconds", handlers } as const
const worker =
  "address" in place
    ? (await import("effect-pulse/Temporal")).layerWorker({
        ...options,
        workflows: new URL("deliver.ts", import.meta.url)
      })
    : Worker.layer(options)

worker.pipe(
  Layer.provide([engineAt(place), FetchHttpClient.layer, NodeServices.layer, Logger.layer([])]),
  Layer.launch,
  NodeRuntime.runMain
)
