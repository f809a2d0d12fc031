import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Schema from "effect/Schema"
import type { Codec } from "./codec.ts"
import { currentRules, type Rules } from "./formats/rules.ts"
import type { Labels } from "./labels.ts"
import type { Reason } from "./WorkflowError.ts"

/** An update's name and codecs. */
export interface UpdateDefinition extends Record<"payload" | "success" | "error", Codec> {
  readonly name: string
}

/** What a body does with a request. */
export type RequestHandler = (request: unknown) => Effect.Effect<unknown, unknown>

/** The run that a workflow's body belongs to. */
export class CurrentRun extends Context.Service<
  CurrentRun,
  {
    readonly id: string
    readonly workflow: string
    readonly taskList: string
    readonly rules: Rules
    /** Whether `continueAsNew` is interrupting the body. */
    readonly isContinuing: () => boolean
    readonly patched: (name: string) => boolean
    /** Whether the body is replaying a point at which format 1 accepted a value that is now refused as inexact. */
    readonly allowsInexact: () => boolean
    /** Whether a `Redacted` may be stored at this point. A replay gets the same answer. */
    readonly allowsSecret: () => boolean
    /** Whether the large integers of a REST reply of format 1 must be rounded, as format 1 did. */
    readonly roundsIntegers: () => boolean
    /** `receive` and `receiveAll` park the run at a signal whose value does not fit its codec. */
    readonly receive: (
      codecs: ReadonlyMap<string, Codec>
    ) => Effect.Effect<{ readonly signal: string; readonly value: unknown }>
    readonly receiveAll: (signal: string, codec: Codec) => Effect.Effect<Array<unknown>>
    readonly continueAsNew: (payload: Schema.Json) => Effect.Effect<never>
    readonly shouldContinueAsNew: () => boolean
    /** Takes one request, and answers it. It gives the handler's exit, or nothing if an operator has discarded the request. */
    readonly answer: (
      update: UpdateDefinition,
      handler: RequestHandler,
      onTaken?: () => void
    ) => Effect.Effect<Exit.Exit<unknown, unknown> | undefined>
    readonly labels: () => Labels
    /** `setState` and `setLabels` return a reason if the engine cannot store the value. */
    readonly setState: (name: string, value: Schema.Json) => Reason | undefined
    readonly setLabels: (labels: Labels) => Reason | undefined
  }
>()("effect-pulse/CurrentRun") {}

/** The rules of the body that has these services. Code outside a body follows the current rules. */
export const rulesIn = (context: Context.Context<never>): Rules =>
  Context.getOrUndefined(context, CurrentRun)?.rules ?? currentRules
