import * as Schema from "effect/Schema"
import { Debounce } from "./debounce.ts"
import { InOrder } from "./inOrder.ts"
import { JobSettings } from "./job.ts"
import { Labels } from "./labels.ts"
import { Precedence } from "./precedence.ts"
import { Retention } from "./retention.ts"

/** A start request without its id. It is stored: add optional keys, and change none. */
export const StoredStart = Schema.Struct({
  workflow: Schema.String,
  job: Schema.optionalKey(JobSettings),
  payload: Schema.Json,
  taskList: Schema.optionalKey(Schema.String),
  timeout: Schema.optionalKey(Schema.Finite),
  delay: Schema.optionalKey(Schema.Finite),
  debounce: Schema.optionalKey(Debounce),
  inOrder: Schema.optionalKey(InOrder),
  retention: Schema.optionalKey(Retention),
  labels: Schema.optionalKey(Labels),
  ...Precedence.fields
})
export type StoredStart = typeof StoredStart.Type
