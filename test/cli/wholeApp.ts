// A module for `pulse check` whose services are too many: the app's engine, and with WITH_WORKER its worker.
import { Effect, Layer } from "effect"
import { Worker, Workflow } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"

export const handlers = [Workflow.make("Trial", { taskList: "trials" }).implement(() => Effect.void)]

const engine = Sqlite.layer({ filename: `${process.env.PULSE_DB}.own` })
export const services = process.env.WITH_WORKER
  ? Layer.provide(Worker.layer({ handlers, taskList: "trials" }), engine)
  : engine
