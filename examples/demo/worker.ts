// One of the demo's worker processes. The demo sends it its settings, and prints what it would log.
import { once } from "node:events"
import { NodeRuntime } from "@effect/platform-node"
import { Layer, Logger } from "effect"
import * as Sqlite from "effect-pulse/Sqlite"
import { worker } from "./deliver.ts"

const [{ bank, baseUrl, filename, identity }] = await once(process, "message")
process.on("disconnect", () => process.exit())

worker(identity, baseUrl, bank).pipe(
  Layer.provide([Sqlite.layer({ filename }), Logger.layer([])]),
  Layer.launch,
  NodeRuntime.runMain
)
