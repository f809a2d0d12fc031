// What passes between a workflow's body and whoever runs it.
import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import type { Codec, Encoded, Unfit } from "../definition/codec.ts"
import type { Settings } from "../definition/definition.ts"
import type { SignalRequest, StartRequest } from "../engine/Starter.ts"
import type { FailedAttempt } from "../errors/ActivityError.ts"
import type { Reason } from "../errors/WorkflowError.ts"
import type { FailureTracker } from "./FailureTracker.ts"
import type { Outcome, Request } from "./history.ts"

/** What a step is for, if not to get on. */
export type Marks = Pick<Request, "compensation" | "finalizer"> | undefined

/** What a body asks for. */
export type Command =
  | {
      readonly _tag: "ScheduleActivity"
      readonly step: number
      readonly activity: string
      readonly payload: Schema.Json
      readonly matches: Encoded["matches"]
      readonly settings: Settings
      readonly pin: string | true | undefined
      readonly marks: Marks
    }
  | { readonly _tag: "StartTimer"; readonly step: number; readonly millis: number }
  | {
      readonly _tag: "StartChild"
      readonly step: number
      readonly request: StartRequest
      readonly marks: Marks
    }
  | { readonly _tag: "SendSignal"; readonly step: number; readonly request: SignalRequest; readonly marks: Marks }
  | { readonly _tag: "CancelActivity" | "CancelTimer" | "CancelChild"; readonly step: number }
  | { readonly _tag: "Finish"; readonly outcome: Outcome }
  | { readonly _tag: "Continue"; readonly payload: Schema.Json }

/** What has happened to a step. Each of these ends it, but for a child's start. */
export type StepEnd =
  | { readonly _tag: "Succeeded"; readonly value: Schema.Json; readonly pin: string | undefined }
  | {
      readonly _tag: "Failed"
      readonly step: number
      readonly attempts: ReadonlyArray<FailedAttempt>
      readonly message: string
      readonly checkpoint: Schema.Json | undefined
    }
  | { readonly _tag: "Cancelled"; readonly checkpoint: Schema.Json | undefined }
  | { readonly _tag: "ChildStarted"; readonly id: string }
  | { readonly _tag: "ChildEnded"; readonly outcome: Outcome }
  | { readonly _tag: "Refused"; readonly id: string; readonly reason: Reason }
  | { readonly _tag: "Done" }

/** What each kind of step needs from the decider. */
export interface Stepper {
  readonly commands: Array<Command>
  /** Who hears of the end of each open step. */
  readonly waiting: Map<number, (end: StepEnd) => void>
  marksOf(fiber: Fiber.Fiber<unknown, unknown>): Marks
  nextStep(): number
  readonly failures: FailureTracker
  /** Encodes a value for a step. */
  encode(codec: Codec, value: unknown): Result.Result<Encoded, Unfit>
  wait(step: number): Effect.Effect<StepEnd>
  /** A stored value that no longer fits its Schema freezes the run, so that matching code can carry on. */
  decoded(codec: Codec, json: Schema.Json, what: string): Effect.Effect<unknown>
}
