// One worker of the inbound example. It has no FileSystem to put a file on.
import { NodeRuntime } from "@effect/platform-node"
import { Layer } from "effect"
import { Worker } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { readPrivateKey } from "openpgp"
import { handlers } from "../../examples/inbound.ts"

const { armoredKey, baseUrl, filename, partner } = JSON.parse(process.argv[2])
const worker = Worker.layer({
  handlers: handlers(partner, { baseUrl }, await readPrivateKey({ armoredKey }), 2),
  lease: 1500
})
process.on("disconnect", () => process.exit())
NodeRuntime.runMain(Layer.launch(Layer.provide(worker, Sqlite.layer({ filename }))))
