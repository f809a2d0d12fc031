import * as Schema from "effect/Schema"

/** The latest failed attempt of a call that a run is retrying, or that has failed the run. It is stored. */
export const Failure = Schema.Struct({
  activity: Schema.String,
  code: Schema.String,
  at: Schema.Finite,
  /** When the call's attempts began to fail with this code. */
  since: Schema.Finite
})
export type Failure = typeof Failure.Type
