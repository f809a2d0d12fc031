/**
 * An activity is an Effect under supervision: it has deadlines, it is interrupted when it passes one, and its failures
 * are classified and retried by a policy.
 */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { NothingDropped, SchemaOf } from "../internal/schemas.ts"
import { type OneOfMany, resultOf, type Run, startMany, toRun } from "./contract/handles.ts"
import { callOptionsProblem, type JobOptions } from "./contract/options.ts"
import { toJobRequest } from "./contract/requests.ts"
import { type Engine, type Starter, useStarter } from "./contract/service.ts"
import type { BuiltInError } from "./decider/outcome.ts"
import {
  type Callable,
  checkActivity,
  defineActivity,
  Executor,
  type Options,
  type Provided
} from "./model/activity.ts"
import { unattempted } from "./model/ActivityError.ts"
import { type Attempt, CurrentAttempt, type HeartbeatOptions } from "./model/attempt.ts"
import type { PayloadOf, PayloadSchema, Plain } from "./model/codec.ts"
import { rulesIn } from "./model/CurrentRun.ts"
import { callOptionNames, type CallOptions } from "./model/definition.ts"
import * as Handler from "./model/handler.ts"
import type { MarksOf } from "./model/marks.ts"
import { checkRetention, type RetentionOptions } from "./model/retention.ts"
import { type StartError, startReasons, withDeclaredReasons } from "./contract/reasons.ts"
import { localExecutor } from "./supervisor/localExecutor.ts"
import * as Supervise from "./supervisor/supervise.ts"
import type { Supervised, SuperviseOptions } from "./supervisor/supervise.ts"

export type { Timeouts } from "../policy/timeouts.ts"
export type { NothingDropped, SchemaOf, Schemas } from "../internal/schemas.ts"
export type { PayloadOf, PayloadSchema, Plain } from "./model/codec.ts"
export type { JobOptions } from "./contract/options.ts"
export type { Callable, Executor, Options, Provided } from "./model/activity.ts"
export type { CallOptions } from "./model/definition.ts"
export type { Limit } from "./model/limit.ts"
export type { DiskExecutor, MarksOf, RestExecutor, StreamExecutor, SuperviseError } from "./model/marks.ts"
export { ActivityError, type FailedAttempt, type Reason } from "./model/ActivityError.ts"
export type { Attempt, AttemptRun, CurrentAttempt, HeartbeatOptions } from "./model/attempt.ts"
export type { Supervised, SuperviseOptions } from "./supervisor/supervise.ts"

/** The definition of an activity: its name, its Schemas and its defaults. It holds no code. */
export interface Activity<
  Payload,
  Success,
  Error,
  Checkpoint = unknown,
  P = unknown,
  S = unknown,
  E = unknown
> extends Callable<Payload, Success, Error, Checkpoint, P, S, E> {
  readonly implement: <R = never>(
    run: (
      payload: Payload,
      attempt: Attempt<Checkpoint>
    ) => Effect.Effect<Success | NothingDropped<Success>, unknown, R>
  ) => Handler.Handler<never, Exclude<R, Provided>, MarksOf<R>>
  /**
   * Starts the activity as a job, which is a run of this activity alone, and returns once the job is stored. In a
   * workflow's body the job is a child.
   *
   * - Its result is the activity's value, its declared error or an `ActivityError`. A cancelled or terminated job fails
   *   with a `WorkflowError`.
   * - `scheduleToStart` and `scheduleToClose` count from the start, or from the end of its `delay`, which `retryNow`
   *   does not skip.
   * - A job waits while no worker has its handler. A timeout then keeps the job from running, but ends it only once
   *   such a worker comes. A cancellation ends it at once.
   * - Its first attempt enters history once it has ended, sent a heartbeat or run for half a second. A job that is
   *   terminated sooner shows no attempt, although one may have begun.
   *
   * @example
   * ```ts
   * import { Effect, Schema } from "effect"
   * import { Activity } from "effect-pulse"
   *
   * const Mail = Activity.make("Mail", { payload: { to: Schema.String } })
   * const jobId = Effect.map(Mail.start({ to: "ada@example.com" }, { delay: "1 hour" }), (job) => job.id)
   * ```
   */
  readonly start: (payload: Payload, options?: JobOptions) => Effect.Effect<Run<Success, Error>, StartError, Starter>
  /**
   * Starts many jobs in a few commits, and gives them in order. If one job is invalid, no job is stored. After any
   * other failure some jobs may be stored, so give them ids if you will try again.
   *
   * @example
   * ```ts
   * import { Schema } from "effect"
   * import { Activity } from "effect-pulse"
   *
   * const Mail = Activity.make("Mail", { payload: { to: Schema.String } })
   * const welcome = (people: Array<string>) => Mail.startMany(people.map((to) => ({ payload: { to }, id: `welcome:${to}` })))
   * ```
   */
  readonly startMany: (
    jobs: Iterable<OneOfMany<Payload, JobOptions>>
  ) => Effect.Effect<Array<Run<Success, Error>>, StartError, Starter>
  /** Waits for the end of a job that has been started, by this process or another. */
  readonly result: (id: string) => Effect.Effect<Success, Error | BuiltInError, Engine>
}

const definitionNames = {
  ...({ payload: true, success: true, error: true, checkpoint: true, classify: true, retention: true } as const),
  ...callOptionNames
}

const superviseNames = {
  ...({ name: true, classify: true, checkpoint: true } as const),
  ...Struct.omit(callOptionNames, ["taskList", "limit", "priority", "fairness"])
}

/**
 * `supervise` for code that takes its attempt as an argument, with a typed checkpoint.
 *
 * @example
 * ```ts
 * import { Effect, Option, Schema } from "effect"
 * import { Activity } from "effect-pulse"
 *
 * const report = Activity.superviseWith({ name: "Report", checkpoint: Schema.Int }, (attempt) =>
 *   Effect.gen(function* () {
 *     const done = Option.getOrElse(attempt.checkpoint, () => 0)
 *     for (let page = done + 1; page <= 3; page++) yield* attempt.heartbeat(page)
 *   })
 * )
 * await Effect.runPromise(report)
 * ```
 */
export const superviseWith: typeof Supervise.superviseWith = (options, run) => {
  const problem = callOptionsProblem("supervise", options, superviseNames)
  return problem === undefined ? Supervise.superviseWith(options, run) : Effect.die(new RangeError(problem))
}

/** Refuses a call that has an unknown option, unless its body began under rules that accepted unknown options. */
const checkingOptions =
  <Payload, Success, Error>({
    execute,
    name
  }: Pick<Callable<Payload, Success, Error>, "execute" | "name">): typeof execute =>
  (payload, options) => {
    const message = callOptionsProblem("The call", options, callOptionNames)
    if (message === undefined) return execute(payload, options)
    return Effect.withFiber(({ context }) =>
      rulesIn(context).checksRequests
        ? unattempted(name, { _tag: "Failed", category: "VALIDATION", code: "INVALID_OPTION", message })
        : execute(payload, options)
    )
  }

/**
 * Supervises any Effect, with no engine. It fails with its own error, or with an `ActivityError` if the last attempt
 * timed out. A defect stays a defect and is not retried.
 *
 * @example
 * ```ts
 * import { Effect, Schedule } from "effect"
 * import { Activity } from "effect-pulse"
 *
 * const report = Effect.forEach([1, 2, 3], (page) => Activity.heartbeat(page)).pipe(
 *   Activity.supervise({
 *     name: "Report",
 *     timeouts: { heartbeat: "10 seconds" },
 *     retry: Schedule.exponential("1 second").pipe(Schedule.upTo({ times: 3 }))
 *   })
 * )
 * await Effect.runPromise(report)
 * ```
 */
export const supervise: {
  (
    options: SuperviseOptions<never> & Pick<CallOptions, "retry"> & { readonly classify?: undefined }
  ): <A, E, R>(self: Effect.Effect<A, E, R>) => Supervised<A, E, R>
  <E, E2 = never, R2 = never>(
    options: SuperviseOptions<E, E2, R2>
  ): <A, R>(self: Effect.Effect<A, E, R>) => Supervised<A, E | E2, R | R2>
  <A, E, R, E2 = never, R2 = never>(
    self: Effect.Effect<A, E, R>,
    options: SuperviseOptions<E, E2, R2>
  ): Supervised<A, E | E2, R | R2>
} = dual(2, <A, E, R>(self: Effect.Effect<A, E, R>, options: SuperviseOptions<E>) => superviseWith(options, () => self))

/** The current attempt, inside a supervised Effect or a handler. */
export const attempt: Effect.Effect<Attempt, never, CurrentAttempt> = Effect.service(CurrentAttempt)

/** Sends a heartbeat for the current attempt. */
export const heartbeat = (
  checkpoint?: unknown,
  options?: HeartbeatOptions
): Effect.Effect<void, never, CurrentAttempt> => CurrentAttempt.use((current) => current.heartbeat(checkpoint, options))

/**
 * Defines an activity. Throws if its name or an option is invalid.
 *
 * @example
 * ```ts
 * import { Schema } from "effect"
 * import { Activity, RetryPolicy } from "effect-pulse"
 *
 * class Declined extends Schema.TaggedError<Declined>()("Declined", {}) {}
 *
 * const Charge = Activity.make("Charge", {
 *   payload: { amount: Schema.Number },
 *   success: Schema.String,
 *   error: Declined,
 *   timeouts: { startToClose: "10 seconds" },
 *   retry: RetryPolicy.quick
 * })
 * ```
 */
export const make = <
  const P extends PayloadSchema = Schema.Void,
  S extends Plain = Schema.Void,
  E extends Plain = Schema.Never,
  C extends Plain = Schema.Unknown
>(
  name: string,
  options: Options<P, S, E, C> & RetentionOptions = {}
): Activity<PayloadOf<P>, S["Type"], E["Type"], C["Type"], SchemaOf<P>, SchemaOf<S>, SchemaOf<E>> => {
  const problem = callOptionsProblem(`Activity "${name}"`, options, definitionNames)
  if (problem !== undefined) throw new RangeError(problem)
  const checked = checkActivity(name, options)
  const definition = { ...checked.definition, startsJobs: true, retention: checkRetention(options) }
  const defined = { ...checked, definition }
  const callable = defineActivity(name, options, defined)
  return {
    ...callable,
    execute: checkingOptions(callable),
    start: (payload, overrides) =>
      withDeclaredReasons(
        startReasons,
        Effect.flatMap(toJobRequest(defined, payload, overrides), (request) =>
          useStarter((starter) => Effect.map(starter.start(request), (run) => toRun(definition, run)))
        )
      ),
    startMany: (jobs) =>
      withDeclaredReasons(
        startReasons,
        startMany(definition, jobs, (payload, own) => toJobRequest(defined, payload, own))
      ),
    result: (id) => resultOf(definition, id)
  }
}

/**
 * Runs activities in this process with no engine. They are supervised and retried, and nothing is stored.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Activity } from "effect-pulse"
 *
 * const Double = Activity.make("Double", { payload: Schema.Number, success: Schema.Number })
 * const Local = Activity.layerLocal([Double.implement((n) => Effect.succeed(n * 2))])
 *
 * await Effect.runPromise(Effect.provide(Double.execute(21), Local)) // 42
 * ```
 */
export const layerLocal = <const H extends Handler.Handlers>(
  handlers: H
): Layer.Layer<Executor, Handler.ErrorOf<H>, Handler.ServicesOf<H>> =>
  Layer.effect(Executor, Effect.zipWith(Handler.buildRegistry(handlers), Effect.context<never>(), localExecutor))
