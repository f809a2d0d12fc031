import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { waitAfter } from "../../policy/internal/backoff.ts"
import type { RetryPolicy } from "../../policy/internal/policy.ts"
import { judge } from "../../policy/internal/verdict.ts"
import type { ActivityDefinition, Settings } from "../definition/definition.ts"
import { ActivityError, factsOf, type FailedAttempt, type Reason, unattempted } from "../errors/ActivityError.ts"
import { explainFailure } from "../findings/attempts.ts"
import { type Attempt, CurrentAttempt, LiveAttempt, monotonicMillis } from "./attempt.ts"
import { logAttempt, reasonOf } from "./failure.ts"
import { countAttempt } from "./metrics.ts"
import { runAttempt } from "./runAttempt.ts"

/** One call of an activity that runs in this process. */
export interface LocalCall<A> {
  readonly name: string
  readonly settings: Settings
  readonly policy: RetryPolicy
  readonly classify: ActivityDefinition["classify"]
  /** What each attempt runs with. */
  readonly context: Context.Context<never>
  /** Made at most once, and only if an attempt asks for it. */
  readonly makeKey: (context: Context.Context<never>) => string
  readonly run: (attempt: Attempt) => Effect.Effect<A, unknown, unknown>
  /** Takes the place of the policy's waits. It gives `undefined` once there are no retries left. */
  readonly backoff?: ((cause: Cause.Cause<unknown>) => Effect.Effect<number | undefined, unknown, unknown>) | undefined
  /** Whether the last attempt's failure goes to the caller as it is, and not as an `ActivityError`. */
  readonly passes: (cause: Cause.Cause<unknown>) => boolean
  /** Inside another attempt, it gets one try and logs nothing. */
  readonly leavesToOuter?: boolean
  /** Makes each attempt wait its turn. */
  readonly guard?: (<E, R>(attempt: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>) | undefined
  readonly tidy?: ((checkpoint: unknown) => Effect.Effect<void>) | undefined
}

/** The attempts of one call. A process may hold very many, so this is a class and not a nest of closures. */
class Retrying<A> {
  readonly #call: LocalCall<A>
  readonly #clock: Clock.Clock
  readonly #outer: LiveAttempt | undefined
  #failed: ReadonlyArray<FailedAttempt> | undefined
  #closeAt: number | undefined
  #key: string | undefined
  #startedAt = 0
  last: LiveAttempt | undefined

  constructor(call: LocalCall<A>) {
    this.#call = call
    this.#clock = Context.get(call.context, Clock.Clock)
    this.#outer = Context.getOrUndefined(call.context, CurrentAttempt)
    if (this.#outer === undefined) return
    this.#outer.hasCalled = true
    if (call.settings.atMostOnce && !this.#outer.atMostOnce) {
      throw new Error(`Activity "${call.name}" is atMostOnce, so the activity that calls it must be atMostOnce too.`)
    }
  }

  get idempotencyKey(): string {
    return (this.#key ??= this.#call.makeKey(this.#call.context))
  }

  from(number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown, unknown> {
    const { guard } = this.#call
    const attempt = guard
      ? guard(Effect.suspend(this.#start.bind(this, number, checkpoint)))
      : this.#start(number, checkpoint)
    return Effect.matchCauseEffect(attempt, {
      onSuccess: this.#succeeded.bind(this),
      onFailure: this.#afterFailure.bind(this)
    })
  }

  #start(number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown> {
    const { context, name, run, settings } = this.#call
    const { atMostOnce, autoHeartbeat, timeouts } = settings
    const attempt = (this.last = new LiveAttempt({ clock: this.#clock, number, checkpoint, atMostOnce, call: this }))
    attempt.listener = this.#outer
    attempt.limit = this.#outer?.limit ?? settings.limit?.name
    this.#closeAt ??= attempt.lastBeatAt + (timeouts.scheduleToClose ?? Infinity)
    this.#startedAt = this.#clock.currentTimeMillisUnsafe()
    return runAttempt(
      { name, timeouts, autoHeartbeat, timeLeft: this.#closeAt - attempt.lastBeatAt },
      attempt,
      context,
      run
    )
  }

  #succeeded(value: A): Effect.Effect<A> {
    const { context, name } = this.#call
    countAttempt(context, name, { startedAt: this.#startedAt, endedAt: this.#clock.currentTimeMillisUnsafe() })
    return Effect.succeed(value)
  }

  #afterFailure(cause: Cause.Cause<unknown>): Effect.Effect<A, unknown, unknown> {
    const { backoff, classify, context, name, passes, policy, settings } = this.#call
    const attempt = this.last!
    const { number } = attempt
    const startedAt = this.#startedAt
    const isInner = this.#outer !== undefined && this.#call.leavesToOuter === true
    const reason = reasonOf(cause, classify, attempt)
    const wait = isInner ? Effect.undefined : (backoff?.(cause) ?? waitAfter(policy, number))
    return Effect.flatMap(wait, (drawn) => {
      const timeLeft = this.#closeAt! - monotonicMillis(this.#clock)
      const verdict = judge(factsOf(reason), { policy, atMostOnce: settings.atMostOnce, backoff: drawn, timeLeft })
      const endedAt = this.#clock.currentTimeMillisUnsafe()
      const failed = { number, dueAt: startedAt, startedAt, endedAt, ...attempt.observed, cause: reason, verdict }
      const attempts = (this.#failed = [...(this.#failed ?? []), failed])
      countAttempt(context, name, failed)
      const explained = (): ActivityError => {
        const message = explainFailure({ ...settings, activity: name, policy, attempts })
        return new ActivityError({ activity: name, reason, attempts, message })
      }
      const next: Effect.Effect<A, unknown, unknown> = verdict.retry
        ? Effect.flatMap(Effect.sleep(verdict.wait), () => this.from(number + 1, attempt.latest))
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
  const { tidy } = call
  const retrying = new Retrying(call)
  const all = retrying.from(1, Option.none())
  return tidy
    ? Effect.onError(all, () =>
        Option.match(retrying.last?.latest ?? Option.none(), { onNone: () => Effect.void, onSome: tidy })
      )
    : all
}
