// oxlint-disable-next-line typescript/triple-slash-reference -- Lets tsc name every public type from any entry point.
/// <reference path="../../index.ts" preserve="true" />
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { checkName, nameProblem } from "../../internal/checks.ts"
import { type SchemaOf, type Schemas, schemasOf } from "../../internal/schemas.ts"
import { messageOf } from "../../internal/text.ts"
import type { Classification } from "../../policy/category.ts"
import { toPolicy } from "../../policy/make.ts"
import { type ActivityError, unattempted } from "./ActivityError.ts"
import { type Attempt, CurrentAttempt } from "./attempt.ts"
import { makeCodec, makeResultCodec, type PayloadOf, type PayloadSchema, type Plain } from "./codec.ts"
import {
  type ActivityDefinition,
  type CallOptions,
  mergeOptions,
  setsAny,
  type Settings,
  toSettings
} from "./definition.ts"
import { type ActivityCode, checkCode, type Handler } from "./handler.ts"
import type { Limit } from "./limit.ts"
import type { MarksOf } from "./marks.ts"

/** Cleans up after a call that has finally failed or been interrupted, given the last checkpoint that it left. */
export type Cleanup = (checkpoint: unknown) => Effect.Effect<void>

/** Runs activities. A workflow, a handler and `Activity.layerLocal` each provide one. `_Fix` shows in type errors. */
export class Executor<_Fix = "call it in a workflow, or provide Activity.layerLocal"> extends Context.Service<
  Executor,
  {
    execute(
      definition: ActivityDefinition,
      payload: unknown,
      settings: Settings,
      cleanup?: Cleanup
    ): Effect.Effect<unknown, unknown>
  }
>()("effect-pulse/Activity/Executor") {
  /** Only for the compiler, which tells the types in `marks.ts` apart by it. */
  declare readonly "~unmarked"?: true
}

/** The services that the runtime gives to an activity's code, so a worker does not have to provide them. */
export type Provided = CurrentAttempt | Executor | Scope.Scope

/** The part of an activity that calls and implements it. */
export interface Callable<
  Payload,
  Success,
  Error,
  Checkpoint = unknown,
  P = unknown,
  S = unknown,
  E = unknown
> extends Schemas<Payload, Success, Error, P, S, E> {
  readonly name: string
  /**
   * Calls the activity from a workflow, from another activity's handler, or under `Activity.layerLocal`.
   *
   * A call inside a handler has its own timeouts, and its heartbeats keep the outer attempt alive. It gets one attempt
   * unless the call gives a `retry`, such as `{}` for the default policy. Its checkpoint does not outlive the outer
   * attempt, and its `ratePerSecond` holds only on this worker. An invalid option fails any call with `INVALID_OPTION`.
   *
   * @example
   * ```ts
   * import { Schema } from "effect"
   * import { Activity } from "effect-pulse"
   *
   * const Charge = Activity.make("Charge", { payload: { amount: Schema.Number } })
   * const call = Charge.execute({ amount: 42 }, { timeouts: { startToClose: "5 seconds" } })
   * ```
   */
  readonly execute: (payload: Payload, options?: CallOptions) => Effect.Effect<Success, Error | ActivityError, Executor>
  /**
   * Gives the activity its handler. An undeclared error is retried like any other error, and ends as an
   * `ActivityError`.
   *
   * @example
   * ```ts
   * import { Effect, Option, Schema } from "effect"
   * import { Activity } from "effect-pulse"
   *
   * const Export = Activity.make("Export", { payload: { pages: Schema.Int }, checkpoint: Schema.Int })
   * const handler = Export.implement(
   *   Effect.fn(function* ({ pages }, attempt) {
   *     const done = Option.getOrElse(attempt.checkpoint, () => 0)
   *     for (let page = done + 1; page <= pages; page++) yield* attempt.heartbeat(page)
   *   })
   * )
   * ```
   */
  readonly implement: <R = never>(
    run: (payload: Payload, attempt: Attempt<Checkpoint>) => Effect.Effect<Success, unknown, R>
  ) => Handler<never, Exclude<R, Provided>, MarksOf<R>>
}

/** An activity's Schemas and defaults. */
export interface Options<P extends PayloadSchema, S, E extends Plain, C> extends Omit<
  CallOptions,
  "limit" | "idempotencyKey"
> {
  /**
   * A Schema, or the fields of a struct. Nothing if left out. A value that its JSON would not give back is refused,
   * such as `"007"` for `Union([BigInt, String])`, and so is a `Redacted` that would be stored in clear. `undefined`
   * never arrives as `null`.
   */
  readonly payload?: P
  readonly success?: S
  /**
   * The errors that reach the caller as they are. One that cannot be stored is retried as usual, and ends as an
   * `ActivityError` with its code.
   */
  readonly error?: E
  /** Any JSON value if left out. */
  readonly checkpoint?: C
  /** Limits the activity's attempts across all workers. The limit's `key` may be a function of the payload. */
  readonly limit?: Limit<string | ((payload: PayloadOf<P>) => string)> | undefined
  /**
   * Gives an error its category and code. It sees the declared errors, or every error if none is declared. Return
   * `undefined` to leave an error to the built-in classification.
   */
  readonly classify?: (error: [E["Type"]] extends [never] ? unknown : E["Type"]) => Classification | undefined
}

/** An activity whose calls can clean up after themselves, as transfers do. */
export interface WithCleanup<
  Payload,
  Success,
  Error,
  Checkpoint = unknown,
  P = unknown,
  S = unknown,
  E = unknown
> extends Callable<Payload, Success, Error, Checkpoint, P, S, E> {
  /** `cleanup` gets the last checkpoint, if there is one, when the call has finally failed or been interrupted. */
  readonly execute: (
    payload: Payload,
    options?: CallOptions,
    cleanup?: (checkpoint: Checkpoint) => Effect.Effect<void, never, Executor>
  ) => Effect.Effect<Success, Error | ActivityError, Executor>
}

/** An activity with its options checked. */
export interface Defined {
  readonly definition: ActivityDefinition
  /** The settings of one call. Throws if an option is invalid. */
  readonly settingsOf: (payload: unknown, overrides: CallOptions | undefined, isInner: boolean) => Settings
}

/** Throws if the activity's name, a timeout or its policy is invalid. */
export const checkActivity = <P extends PayloadSchema, S extends Plain, E extends Plain, C extends Plain>(
  name: string,
  options: Options<P, S, E, C>
): Defined => {
  checkName("An activity's name", name)
  if ((options as CallOptions).idempotencyKey !== undefined)
    throw new RangeError(`Activity "${name}" would give every call the same idempotencyKey. Pass it to each call.`)
  const { key, ...limit } = options.limit ?? {}
  const defaults: CallOptions = {
    ...options,
    retry: options.retry === undefined || typeof options.retry === "string" ? options.retry : toPolicy(options.retry),
    limit: { ...limit, name: limit.name ?? name, key: typeof key === "function" ? "any" : key }
  }
  const error = makeCodec(`An error of activity "${name}"`, options.error ?? Schema.Never)
  const classify = options.classify as ActivityDefinition["classify"]
  const definition: ActivityDefinition = {
    _tag: "Activity",
    name,
    payload: makeCodec(`The payload of activity "${name}"`, options.payload ?? Schema.Void),
    success: makeResultCodec(`activity "${name}"`, options.success),
    error,
    checkpoint: makeCodec(`A checkpoint of activity "${name}"`, options.checkpoint ?? Schema.Unknown),
    settings: toSettings(defaults),
    hasKeyFunction: typeof key === "function",
    classify: classify && options.error ? (failure) => (error.is(failure) ? classify(failure) : undefined) : classify
  }
  const limitKeyOf = (payload: unknown): string | undefined =>
    typeof key === "function"
      ? Result.getOrThrowWith(
          Result.try(() => key(payload as PayloadOf<P>)),
          (error) => new RangeError(`limit.key threw: ${messageOf(error)}`)
        )
      : key
  // An inner call is retried only by a policy that the call itself gives.
  const innerSettings = { ...definition.settings, retry: undefined }
  const settingsOf: Defined["settingsOf"] = (payload, overrides, isInner) => {
    if (typeof key !== "function" && !setsAny(overrides)) return isInner ? innerSettings : definition.settings
    const options = mergeOptions(mergeOptions(defaults, { limit: { key: limitKeyOf(payload) } }), overrides)
    return toSettings({ ...options, retry: isInner ? overrides?.retry : checkRetry(options.retry) })
  }
  return { definition, settingsOf }
}

/** Defines an activity that can be called and implemented. */
export const defineActivity = <
  const P extends PayloadSchema = Schema.Void,
  S extends Plain = Schema.Void,
  E extends Plain = Schema.Never,
  C extends Plain = Schema.Unknown
>(
  name: string,
  options: Options<P, S, E, C> = {},
  { definition, settingsOf }: Defined = checkActivity(name, options)
): WithCleanup<PayloadOf<P>, S["Type"], E["Type"], C["Type"], SchemaOf<P>, SchemaOf<S>, SchemaOf<E>> => {
  return {
    name,
    ...schemasOf(options),
    execute: (payload, overrides, cleanup) =>
      Effect.withFiber((fiber) => {
        const executor = Context.getOrUndefined(fiber.context, Executor)
        if (executor === undefined) {
          const choices = "Call it in a workflow, start it as a job, or provide Activity.layerLocal."
          return Effect.die(new Error(`Activity "${name}" was executed where nothing can run it. ${choices}`))
        }
        const isInner = Context.getOrUndefined(fiber.context, CurrentAttempt) !== undefined
        const settings = Result.try(() => settingsOf(payload, overrides, isInner))
        if (Result.isFailure(settings)) return refuse(name, "INVALID_OPTION", messageOf(settings.failure))
        return (
          refuseKey(name, overrides?.idempotencyKey) ??
          executor.execute(definition, payload, settings.success, cleanup as Cleanup | undefined)
        )
      }),
    implement: (run) => ({ build: Effect.succeed([{ definition, run: checkCode(definition, run) } as ActivityCode]) })
  }
}

/** A policy's name is looked up later, because a deploy can supply one that is missing. */
const checkRetry = (retry: CallOptions["retry"]): CallOptions["retry"] => {
  if (retry === undefined) return undefined
  return typeof retry === "string" ? checkName("A policy's name", retry) : toPolicy(retry)
}

/** A call's options may come from data, so an invalid option is a failure and not a defect. */
const refuse = (activity: string, code: string, message: string): ActivityError =>
  unattempted(activity, { _tag: "Failed", category: "VALIDATION", code, message })

/** The error for an invalid idempotency key. */
export const refuseKey = (activity: string, key: string | undefined): ActivityError | undefined => {
  const problem = key === undefined ? undefined : nameProblem(key)
  return problem === undefined
    ? undefined
    : refuse(activity, "INVALID_IDEMPOTENCY_KEY", `Its idempotencyKey ${problem}`)
}
