// A worker that sends one file, and is killed.
import * as NodeServices from "@effect/platform-node/NodeServices"
import { Effect, Layer } from "effect"
import { Worker } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import * as Sqlite from "effect-pulse/Sqlite"
import { Bank, Send, send } from "./auditWorkflow.ts"

const { filename, login } = JSON.parse(process.argv[2])
const bank = NodeSftp.implement(Bank, { ...login, onTransfer: () => Effect.never })
const worker = Worker.layer({ handlers: [send, bank], lease: 1000 })
const layer = Layer.provideMerge(worker, Layer.merge(Sqlite.layer({ filename }), NodeServices.layer))
process.on("disconnect", () => process.exit())
await Effect.runPromise(Effect.provide(Send.execute({ maxAttempts: 3 }, { id: "tuesday" }), layer))
