/**
 * An activity is an Effect under supervision: it has deadlines, it is interrupted when it passes one, and its failures
 * are classified and retried by a policy.
 */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Classification } from "../policy/internal/category.ts"
import { toPolicy } from "../policy/internal/make.ts"
import { makeCodec, type PayloadOf, type PayloadSchema, type Plain } from "./definition/codec.ts"
import { type ActivityDefinition, type CallOptions, checkName, mergeOptions, toSettings } from "./definition/definition.ts"
import * as Handler from "./definition/handler.ts"
import type { ActivityError } from "./errors/ActivityError.ts"
import { type Attempt, CurrentAttempt, type HeartbeatOptions } from "./supervisor/attempt.ts"
import { Executor, localExecutor } from "./supervisor/executor.ts"
import { type Supervised, type SuperviseOptions, superviseWith } from "./supervisor/supervise.ts"

export type { Timeouts } from "../policy/internal/timeouts.ts"
export type { CallOptions } from "./definition/definition.ts"
export { ActivityError, type FailedAttempt, type Reason } from "./errors/ActivityError.ts"
export type { Attempt, CurrentAttempt, HeartbeatOptions } from "./supervisor/attempt.ts"
export type { Executor } from "./supervisor/executor.ts"
export { type Supervised, type SuperviseOptions, superviseWith } from "./supervisor/supervise.ts"

/**
 * Supervises any Effect, with no engine. It fails with its own error, or with an `ActivityError` if the last attempt
 * timed out. A defect stays a defect and is not retried.
 */
export const supervise: {
  <E, E2 = never, R2 = never>(
    options: SuperviseOptions<E, E2, R2>
  ): <A, E1 extends E, R>(self: Effect.Effect<A, E1, R>) => Supervised<A, E1 | E2, R | R2>
  <A, E, R, E2 = never, R2 = never>(
    self: Effect.Effect<A, E, R>,
    options: SuperviseOptions<E, E2, R2>
  ): Supervised<A, E | E2, R | R2>
} = dual(2, <A, E, R>(self: Effect.Effect<A, E, R>, options: SuperviseOptions<E>) => superviseWith(options, () => self))

/** The current attempt, inside a supervised Effect or a handler. */
export const attempt: Effect.Effect<Attempt, never, CurrentAttempt> = Effect.service(CurrentAttempt)

/** Sends a heartbeat for the current attempt. */
export const heartbeat = (checkpoint?: unknown, options?: HeartbeatOptions): Effect.Effect<void, never, CurrentAttempt> =>
  CurrentAttempt.use((current) => current.heartbeat(checkpoint, options))

/** What the runtime gives to an activity's code, so that a worker need not. */
export type Provided = CurrentAttempt | Executor | Scope.Scope

/** The definition of an activity: its name, its Schemas and its defaults. It holds no code. */
export interface Activity<Payload, Success, Error, Checkpoint = unknown> {
  readonly name: string
  /** Calls it from a workflow, from another activity's handler, or under `Activity.layerLocal`. */
  readonly execute: (payload: Payload, options?: CallOptions) => Effect.Effect<Success, Error | ActivityError, Executor>
  /** Gives it code. An error that it did not declare is retried like any other, and ends as an `ActivityError`. */
  readonly implement: <R = never>(
    run: (payload: Payload, attempt: Attempt<Checkpoint>) => Effect.Effect<Success, unknown, R>
  ) => Handler.Handler<never, Exclude<R, Provided>>
}

/** An activity's Schemas and defaults. */
export interface Options<P, S, E extends Plain, C> extends CallOptions {
  /** A Schema, or the fields of a struct. Nothing if left out. */
  readonly payload?: P
  readonly success?: S
  readonly error?: E
  /** Any JSON value if left out. */
  readonly checkpoint?: C
  /**
   * Gives an error its category and code. It sees the declared errors, or every error if none is declared. Return
   * `undefined` to leave one to the built-in classification.
   */
  readonly classify?: (error: [E["Type"]] extends [never] ? unknown : E["Type"]) => Classification | undefined
}

/** Defines an activity. Throws if its name, a timeout or its policy is invalid. */
export const make = <
  const P extends PayloadSchema = Schema.Void,
  S extends Plain = Schema.Void,
  E extends Plain = Schema.Never,
  C extends Plain = Schema.Unknown
>(
  name: string,
  options: Options<P, S, E, C> = {}
): Activity<PayloadOf<P>, S["Type"], E["Type"], C["Type"]> => {
  const defaults = { ...options, retry: typeof options.retry === "object" ? toPolicy(options.retry) : options.retry }
  const error = makeCodec(options.error ?? Schema.Never)
  const classify = options.classify as ActivityDefinition["classify"]
  const definition: ActivityDefinition = {
    _tag: "Activity",
    name: checkName("An activity's name", name),
    payload: makeCodec(options.payload ?? Schema.Void),
    success: makeCodec(options.success ?? Schema.Void),
    error,
    checkpoint: makeCodec(options.checkpoint ?? Schema.Unknown),
    settings: toSettings(defaults),
    classify: classify && options.error ? (failure) => (error.is(failure) ? classify(failure) : undefined) : classify
  }
  return {
    name,
    execute: (payload, overrides) =>
      Executor.use((executor) =>
        executor.execute(definition, payload, overrides ? toSettings(mergeOptions(defaults, overrides)) : definition.settings)
      ),
    implement: (run) => ({ build: Effect.succeed([{ definition, run } as Handler.ActivityCode]) })
  }
}

/** Runs activities in this process with no engine. They are supervised and retried, and nothing is stored. */
export const layerLocal = <const H extends Handler.Handlers>(
  handlers: H
): Layer.Layer<Executor, Handler.ErrorOf<H>, Handler.ServicesOf<H>> =>
  Layer.effect(Executor, Effect.zipWith(Handler.buildRegistry(handlers), Effect.context<never>(), localExecutor))
