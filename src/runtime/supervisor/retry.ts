import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { monotonicMillis } from "../../internal/duration.ts"
import { waitAfter } from "../../policy/backoff.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import { explainFailure } from "../findings/attempts.ts"
import { ActivityError, type FailedAttempt, type Reason, unattempted } from "../model/ActivityError.ts"
import type { Attempt } from "../model/attempt.ts"
import { type ActivityDefinition, defaultTaskList, type Settings } from "../model/definition.ts"
import { notStartedReason, startDeadline } from "./deadlines.ts"
import { failedAttempt, logAttempt, reasonOf } from "./failure.ts"
import { attemptIn, type CallKeys, LiveAttempt } from "./LiveAttempt.ts"
import { countAttempt } from "./metrics.ts"
import { runAttempt, Stopped } from "./runAttempt.ts"

/** One call of an activity that runs in this process. */
export interface LocalCall<A> {
  readonly name: string
  readonly settings: Settings
  readonly policy: RetryPolicy
  readonly classify: ActivityDefinition["classify"]
  /** What each attempt runs with. */
  readonly context: Context.Context<never>
  /** Made at most once, and only if an attempt asks for it. */
  readonly makeKeys: (context: Context.Context<never>) => CallKeys
  readonly run: (attempt: Attempt) => Effect.Effect<A, unknown, unknown>
  /** Takes the place of the policy's waits. It gives `undefined` once there are no retries left. */
  readonly backoff?: ((cause: Cause.Cause<unknown>) => Effect.Effect<number | undefined, unknown, unknown>) | undefined
  /** Whether the last attempt's failure goes to the caller as it is, and not as an `ActivityError`. */
  readonly passes: (cause: Cause.Cause<unknown>) => boolean
  /** Inside another attempt, it gets one try and logs nothing. */
  readonly leavesToOuter?: boolean
  /** Makes each attempt wait its turn, for at most `patience` milliseconds. */
  readonly guard?:
    | (<E, R>(
        attempt: Effect.Effect<A, E, R>,
        patience: number,
        orElse: Effect.Effect<A, E, R>
      ) => Effect.Effect<A, E, R>)
    | undefined
  readonly cleanup?: ((checkpoint: unknown) => Effect.Effect<void>) | undefined
}

/** The attempts of one call. A process may hold very many, so this is a class and not a nest of closures. */
class Retrying<A> {
  readonly #call: LocalCall<A>
  readonly #clock: Clock.Clock
  readonly #outer: LiveAttempt | undefined
  #failed: ReadonlyArray<FailedAttempt> | undefined
  readonly #closeAt: number
  #keys: CallKeys | undefined
  #dueAt = 0
  /** Absent while the attempt waits for its limit. */
  #startedAt: number | undefined
  last: LiveAttempt | undefined

  constructor(call: LocalCall<A>) {
    this.#call = call
    this.#clock = Context.get(call.context, Clock.Clock)
    this.#closeAt = monotonicMillis(this.#clock) + (call.settings.timeouts.scheduleToClose ?? Infinity)
    this.#outer = attemptIn(call.context)
    if (this.#outer === undefined) return
    this.#outer.hasCalled = true
    if (call.settings.atMostOnce && !this.#outer.atMostOnce) {
      throw new Error(`Activity "${call.name}" is atMostOnce, so the activity that calls it must be atMostOnce too.`)
    }
  }

  get idempotencyKey(): string {
    return this.#call.settings.idempotencyKey ?? (this.#keys ??= this.#call.makeKeys(this.#call.context)).idempotencyKey
  }

  get callKey(): string {
    return (this.#keys ??= this.#call.makeKeys(this.#call.context)).callKey
  }

  from(number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown, unknown> {
    this.#dueAt = this.#clock.currentTimeMillisUnsafe()
    this.#startedAt = undefined
    const attempt = this.#call.guard ? this.#waitAndStart(number, checkpoint) : this.#start(number, checkpoint)
    return Effect.matchCauseEffect(attempt, {
      onSuccess: this.#succeeded.bind(this),
      onFailure: this.#afterFailure.bind(this)
    })
  }

  #waitAndStart(number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown> {
    const { guard, settings } = this.#call
    const waiting = { timeouts: settings.timeouts, dueAt: monotonicMillis(this.#clock), closeAt: this.#closeAt }
    const late = Effect.failSync(
      () => new Stopped({ reason: notStartedReason(waiting, settings.taskList ?? defaultTaskList) })
    )
    return guard!(
      Effect.suspend(this.#start.bind(this, number, checkpoint)),
      startDeadline(waiting) - waiting.dueAt,
      late
    )
  }

  #start(number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown> {
    const { context, name, run, settings } = this.#call
    const { atMostOnce, autoHeartbeat, timeouts } = settings
    const attempt = (this.last = new LiveAttempt({ clock: this.#clock, number, checkpoint, atMostOnce, call: this }))
    attempt.listener = this.#outer
    attempt.limit = this.#outer?.limit ?? settings.limit?.name
    this.#startedAt = this.#call.guard ? this.#clock.currentTimeMillisUnsafe() : this.#dueAt
    return runAttempt(
      { name, timeouts, autoHeartbeat, timeLeft: this.#closeAt - attempt.lastBeatAt },
      attempt,
      context,
      run
    )
  }

  #succeeded(value: A): Effect.Effect<A> {
    const { context, name } = this.#call
    countAttempt(context, name, { startedAt: this.#startedAt!, endedAt: this.#clock.currentTimeMillisUnsafe() })
    return Effect.succeed(value)
  }

  #afterFailure(cause: Cause.Cause<unknown>): Effect.Effect<A, unknown, unknown> {
    const { backoff, classify, context, name, passes, policy, settings } = this.#call
    const startedAt = this.#startedAt
    const attempt = startedAt === undefined ? undefined : this.last
    const number = (this.#failed?.length ?? 0) + 1
    const isInner = this.#outer !== undefined && this.#call.leavesToOuter === true
    const reason = reasonOf(cause, classify, attempt)
    const wait = isInner ? Effect.undefined : (backoff?.(cause) ?? waitAfter(policy, number))
    return Effect.flatMap(wait, (drawn) => {
      const timeLeft = this.#closeAt - monotonicMillis(this.#clock)
      const endedAt = this.#clock.currentTimeMillisUnsafe()
      const timing = {
        number,
        dueAt: this.#dueAt,
        ...(startedAt !== undefined && { startedAt }),
        endedAt,
        ...attempt?.observed
      }
      const failed = failedAttempt(timing, reason, {
        policy,
        atMostOnce: settings.atMostOnce,
        backoff: drawn,
        timeLeft
      })
      const { verdict } = failed
      const attempts = (this.#failed = [...(this.#failed ?? []), failed])
      countAttempt(context, name, failed)
      const explained = (): ActivityError => {
        const message = explainFailure({ ...settings, activity: name, policy, attempts })
        return new ActivityError({ activity: name, reason, attempts, message })
      }
      const next: Effect.Effect<A, unknown, unknown> = verdict.retry
        ? Effect.flatMap(Effect.sleep(verdict.wait), () => this.from(number + 1, attempt!.latest))
        : passes(cause)
          ? Effect.failCause(cause)
          : Effect.fail(isInner ? unattempted(name, reason) : explained())
      return isInner
        ? Effect.tapError(next, (error) => this.#tellOuter(error, reason))
        : Effect.andThen(logAttempt(name, failed), next)
    })
  }

  #tellOuter(error: unknown, reason: Reason): Effect.Effect<void> {
    if (Predicate.isObjectKeyword(error)) (this.#outer!.innerReasons ??= new WeakMap()).set(error, reason)
    return Effect.void
  }
}

/** Runs attempts until one succeeds or the verdict is to stop. */
export const retryLocally = <A>(call: LocalCall<A>): Effect.Effect<A, unknown, unknown> => {
  const { cleanup } = call
  const retrying = new Retrying(call)
  const all = retrying.from(1, Option.none())
  return cleanup
    ? Effect.onError(all, () =>
        Option.match(retrying.last?.latest ?? Option.none(), { onNone: () => Effect.void, onSome: cleanup })
      )
    : all
}
