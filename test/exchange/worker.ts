// One worker of the inbound example.
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Layer } from "effect"
import { Worker } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { activities } from "../../examples/inbound.ts"
import { workflows } from "../../examples/inbound/workflows.ts"

const { armoredKey, baseUrl, cluster, filename, partner } = JSON.parse(process.argv[2])
const [handlers, lease] = [activities(partner, { baseUrl }, armoredKey, armoredKey), 1500]
const onSqlite = () =>
  Layer.provide(Worker.layer({ handlers: [...workflows(2), ...handlers], lease }), Sqlite.layer({ filename }))
const onTemporal = ({ layer, layerWorker }) =>
  Layer.provide(layerWorker({ workflows: new URL("withInbound.ts", import.meta.url), handlers, lease }), layer(cluster))
process.on("disconnect", () => process.exit())
NodeRuntime.runMain(Layer.launch(cluster ? onTemporal(await import("effect-pulse/Temporal")) : onSqlite()))
