import * as Schema from "effect/Schema"
import { Event } from "../decider/history.ts"

/** A run's history with all that a replay needs. It is plain JSON. */
export const ExportedRun = Schema.Struct({
  format: Schema.Literal(1),
  id: Schema.String,
  /** Seeds the body's `Random`. */
  key: Schema.String,
  workflow: Schema.String,
  taskList: Schema.String,
  events: Schema.Array(Event).check(
    Schema.makeFilter((events) => events[0]?._tag === "RunStarted" || "must begin with RunStarted")
  )
})
export type ExportedRun = typeof ExportedRun.Type
