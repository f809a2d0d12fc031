// A worker for the client "drop", on a SQLite file.
import { NodeServices } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { Worker } from "effect-pulse"
import * as NodeS3 from "effect-pulse/NodeS3"
import * as S3 from "effect-pulse/S3"
import * as Sqlite from "effect-pulse/Sqlite"

const { filename, options } = JSON.parse(process.argv[2])
const handlers = [NodeS3.implement(S3.make("drop"), options)]
process.on("disconnect", () => process.exit())
const services = Layer.merge(Sqlite.layer({ filename }), NodeServices.layer)
await Effect.runPromise(Layer.launch(Layer.provide(Worker.layer({ handlers, taskList: "s3", lease: 1500 }), services)))
