import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type { Codec } from "./codec.ts"

/** The run that a workflow's body belongs to. */
export class CurrentRun extends Context.Service<
  CurrentRun,
  {
    readonly id: string
    readonly workflow: string
    readonly taskList: string
    /** Whether `continueAsNew` is interrupting the body. */
    readonly isContinuing: () => boolean
    readonly patched: (name: string) => boolean
    /** Whether the body replays a point at which the first release took a value that is now refused as inexact. */
    readonly allowsInexact: () => boolean
    /** Whether the large integers of a reply from the first release have to be rounded, as they were then. */
    readonly roundsIntegers: () => boolean
    /** Both drop a signal whose value does not fit the codec. */
    readonly receive: (signal: string, codec: Codec) => Effect.Effect<unknown>
    readonly receiveAll: (signal: string, codec: Codec) => Effect.Effect<Array<unknown>>
    readonly continueAsNew: (payload: Schema.Json) => Effect.Effect<never>
  }
>()("effect-pulse/CurrentRun") {}
