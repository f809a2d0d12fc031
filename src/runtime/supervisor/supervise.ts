import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Classification } from "../../policy/category.ts"
import type { Fields } from "../../policy/fields.ts"
import { defaultPolicy } from "../../policy/make.ts"
import { NamedPolicies, resolvePolicy } from "../../policy/resources.ts"
import { refuseKey } from "../model/activity.ts"
import type { ActivityError } from "../model/ActivityError.ts"
import type { Attempt, CurrentAttempt } from "../model/attempt.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import { type CallOptions, type Settings, toSettings } from "../model/definition.ts"
import type { SuperviseError } from "../model/marks.ts"
import { newKeys } from "./LiveAttempt.ts"
import { type LocalCall, retryLocally } from "./retry.ts"
import { Stopped } from "./runAttempt.ts"

/** How to supervise an Effect that fails with `E`. A Schedule in `retry` may fail with `E2` and need `R2`. */
export interface SuperviseOptions<E, E2 = never, R2 = never> extends Omit<
  CallOptions,
  "retry" | "taskList" | "limit" | "priority" | "fairness"
> {
  /** Names its spans, log lines, errors and metrics. Keep ids out of it, because each name creates a time series. */
  readonly name: string
  /**
   * A policy, its fields, the name of a policy file, or any Schedule. A Schedule gives the waits, and the default
   * policy's rules still decide which failures are retried. Its input for a timeout is an `ActivityError`.
   */
  readonly retry?: Fields | string | Schedule.Schedule<unknown, NoInfer<E> | ActivityError, E2, R2> | undefined
  /** Gives an error its category and code. Return `undefined` to leave it to the built-in classification. */
  readonly classify?: ((error: NoInfer<E>) => Classification | undefined) | undefined
}

/** A supervised Effect. Its attempts get their `Scope` and `CurrentAttempt` from the supervisor. */
export type Supervised<A, E, R> = Effect.Effect<A, E | SuperviseError, Exclude<R, CurrentAttempt | Scope.Scope>>

const isPassedOn = (cause: Cause.Cause<unknown>): boolean => !(Cause.squash(cause) instanceof Stopped)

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
export const superviseWith = <A, E, R, Checkpoint = unknown, E2 = never, R2 = never>(
  options: SuperviseOptions<E, E2, R2> & {
    /** Gives the checkpoint its type. */
    readonly checkpoint?: Schema.Schema<Checkpoint>
  },
  run: (attempt: Attempt<Checkpoint>) => Effect.Effect<A, E, R>
): Supervised<A, E | E2, R | R2> => {
  let settings: Settings | undefined
  return Effect.withFiber((fiber): Supervised<A, E | E2, R | R2> => {
    const { name, retry } = options
    if (Context.getOrUndefined(fiber.context, CurrentRun) !== undefined) {
      throw new Error(
        `"${name}" is supervised in a workflow's body, where nothing would be recorded. Make it an activity.`
      )
    }
    const refusal = refuseKey(name, options.idempotencyKey)
    if (refusal !== undefined) return refusal
    const schedule = Schedule.isSchedule(retry) ? retry : undefined
    const policy = schedule ? defaultPolicy : resolvePolicy(retry as CallOptions["retry"], fiber.getRef(NamedPolicies))
    const context = fiber.context
    return retryLocally({
      name,
      settings: (settings ??= toSettings(options as CallOptions)),
      policy,
      classify: options.classify as LocalCall<A>["classify"],
      context,
      makeKeys: newKeys,
      run: run as LocalCall<A>["run"],
      schedule: schedule as LocalCall<A>["schedule"],
      isPassedOn
    }) as Supervised<A, E | E2, R | R2>
  })
}
