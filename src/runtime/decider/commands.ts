// The commands that a workflow's body gives, the ends of its steps, and the events that record commands.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { defaultPolicy } from "../../policy/make.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import type { FailedAttempt } from "../model/ActivityError.ts"
import type { Codec, CodecError, Encoded } from "../model/codec.ts"
import type { Settings } from "../model/definition.ts"
import type { Event, OpeningEvent, Outcome } from "../model/history.ts"
import { type Labels, withLabels } from "../model/labels.ts"
import { inLines, type InLines, linesHeldBy } from "../model/line.ts"
import { inherit, type Precedence } from "../model/precedence.ts"
import type { SignalRequest, StartRequest } from "../model/Starter.ts"
import type { Reason } from "../model/WorkflowError.ts"
import type { FailureTracker } from "./FailureTracker.ts"
import type { UnfinishedCalls } from "./UnfinishedCalls.ts"

/** Marks a step as compensation, as part of a finalizer or as a clean-up, so that a resume knows whether to refuse. */
export type StepFlags = Pick<OpeningEvent, "compensation" | "finalizer" | "cleanup"> | undefined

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
      /** The key of the unfinished call that this call repeats. */
      readonly callKey: string | undefined
      readonly firstTriedAt?: number | undefined
      readonly flags: StepFlags
    }
  | { readonly _tag: "StartTimer"; readonly step: number; readonly millis: number }
  | {
      readonly _tag: "StartChild"
      readonly step: number
      readonly request: StartRequest
      readonly flags: StepFlags
    }
  | { readonly _tag: "SendSignal"; readonly step: number; readonly request: SignalRequest; readonly flags: StepFlags }
  | { readonly _tag: "CancelActivity" | "CancelTimer" | "CancelChild"; readonly step: number }
  | { readonly _tag: "Finish"; readonly outcome: Outcome }
  | { readonly _tag: "Continue"; readonly payload: Schema.Json }

/** The key of a call that has ended. No attempt had that key before `firstTriedAt`. */
export interface UsedKey {
  readonly callKey: string
  readonly firstTriedAt: number
}

/** How an activity has ended. */
export type ActivityEnd = UsedKey &
  (
    | { readonly _tag: "Succeeded"; readonly value: Schema.Json; readonly pin: string | undefined }
    | {
        readonly _tag: "Failed"
        readonly step: number
        readonly attempts: ReadonlyArray<FailedAttempt>
        readonly message: string
        readonly checkpoint: Schema.Json | undefined
      }
    | { readonly _tag: "Cancelled"; readonly checkpoint: Schema.Json | undefined; readonly hasStarted: boolean }
  )

/** The value that a step's fiber is resumed with. Every case but `ChildStarted` ends the step. */
export type StepEnd =
  | ActivityEnd
  | { readonly _tag: "ChildStarted"; readonly id: string }
  | { readonly _tag: "ChildEnded"; readonly outcome: Outcome }
  | { readonly _tag: "Refused"; readonly id: string; readonly reason: Reason }
  | { readonly _tag: "Done" }

/** What each kind of step needs from the decider. */
export interface StepContext {
  readonly commands: Array<Command>
  /** By step: the callback that resumes the fiber which waits for it. */
  readonly waiting: Map<number, (end: StepEnd) => void>
  flagsOf(fiber: Fiber.Fiber<unknown, unknown>): StepFlags
  nextStep(): number
  readonly failures: FailureTracker
  readonly unfinished: UnfinishedCalls
  /** Encodes a value for a step. */
  encode(codec: Codec, value: unknown): Result.Result<Encoded, CodecError>
  /** Waits for a step to end. `onEnd` is called before the waiting fiber resumes. */
  wait(step: number, onEnd?: (end: StepEnd) => void): Effect.Effect<StepEnd>
  /**
   * Decodes a stored value. If the value no longer fits its Schema, the run is parked until matching code is deployed.
   */
  decoded(codec: Codec, json: Schema.Json, what: string): Effect.Effect<unknown>
}

/** Set while the body compensates, or while a transfer removes the partial file of a step that has failed. */
export const Purpose = Context.Reference<"compensation" | "cleanup" | undefined>("effect-pulse/Purpose", {
  defaultValue: () => undefined
})

/** Chooses the worker for an activity on a task list, and observes how the call ends. */
export type Placement = (
  taskList: string | undefined,
  call: (pin: string | true | undefined) => Effect.Effect<StepEnd>
) => Effect.Effect<StepEnd>

/** Set inside a block whose activities stay on one worker. */
export const CurrentPlacement = Context.Reference<Placement | undefined>("effect-pulse/Placement", {
  defaultValue: () => undefined
})

/** The defaults for what a command does not say. */
export interface Defaults {
  readonly taskList: string
  /** Resolves a call's retry policy. It may throw, which parks the run. */
  readonly policyOf: (retry: Settings["retry"]) => RetryPolicy
  /** Makes an id for a child that is started without an id. */
  readonly newId: () => string
}

/** The event that records a command. Default values are left out, which halves the size of a history. */
export const toEvent = (
  command: Extract<Command, { readonly step: number }>,
  at: number,
  defaults: Defaults,
  inherited: Precedence & InLines,
  labels: Labels
): Event => {
  const { step } = command
  switch (command._tag) {
    case "ScheduleActivity": {
      const { activity, callKey, firstTriedAt, flags, payload, pin, settings } = command
      const {
        atMostOnce,
        autoHeartbeat,
        fairness,
        idempotencyKey,
        limit,
        nonIdempotent,
        priority,
        retry,
        taskList = defaults.taskList,
        timeouts
      } = settings
      const policy = defaults.policyOf(retry)
      return {
        _tag: "ActivityScheduled",
        at,
        step,
        activity,
        payload,
        taskList,
        timeouts,
        ...inherit({ priority, fairness }, inherited),
        ...(policy !== defaultPolicy && { policy }),
        ...(autoHeartbeat && { autoHeartbeat }),
        ...(atMostOnce && { atMostOnce }),
        ...(nonIdempotent && { nonIdempotent }),
        ...(limit && { limit }),
        ...(idempotencyKey !== undefined && { idempotencyKey }),
        ...(callKey !== undefined && { callKey }),
        ...(firstTriedAt !== undefined && { firstTriedAt }),
        ...(pin && { pin }),
        ...flags
      }
    }
    case "StartChild": {
      const { flags, request } = command
      const {
        delay,
        detached,
        id = defaults.newId(),
        ifExists,
        job,
        payload,
        taskList = defaults.taskList,
        timeout,
        workflow
      } = request
      return {
        _tag: "ChildRequested",
        at,
        step,
        workflow,
        id,
        payload,
        taskList,
        ifExists,
        ...(job && { job }),
        ...inherit(request, inherited),
        ...inLines(request.inOrder, detached ? [] : linesHeldBy(inherited)),
        ...withLabels(request.labels, labels),
        ...(timeout < Infinity && { timeout }),
        ...(delay > 0 && { delay }),
        ...(request.retention && { retention: request.retention }),
        ...(detached && { detached }),
        ...(request.executed && { executed: true }),
        ...flags
      }
    }
    case "SendSignal": {
      const { key, signal, to, value } = command.request
      return {
        _tag: "SignalRequested",
        at,
        step,
        to,
        signal,
        value,
        ...(key !== undefined && { key }),
        ...command.flags
      }
    }
    case "StartTimer":
      return { _tag: "TimerStarted", at, step, fireAt: at + command.millis }
    case "CancelTimer":
      return { _tag: "TimerCancelled", at, step }
    case "CancelActivity":
      return { _tag: "ActivityCancelRequested", at, step }
    case "CancelChild":
      return { _tag: "ChildCancelRequested", at, step }
  }
}

/** Compiles only if each setting of a call has a field of the same name in its event. `retry` becomes `policy`. */
export type EventHasTheSettings = Pick<Extract<Event, { _tag: "ActivityScheduled" }>, Exclude<keyof Settings, "retry">>
