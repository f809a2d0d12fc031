import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { waitAfter } from "../../policy/internal/backoff.ts"
import type { RetryPolicy } from "../../policy/internal/policy.ts"
import { judge } from "../../policy/internal/verdict.ts"
import type { ActivityDefinition, Settings } from "../definition/definition.ts"
import { ActivityError, factsOf, type FailedAttempt } from "../errors/ActivityError.ts"
import { type Attempt, CurrentAttempt, LiveAttempt, monotonicMillis } from "./attempt.ts"
import { logAttempt, reasonOf } from "./failure.ts"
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
  last: LiveAttempt | undefined

  constructor(call: LocalCall<A>) {
    this.#call = call
    this.#clock = Context.get(call.context, Clock.Clock)
    this.#outer = Context.getOrUndefined(call.context, CurrentAttempt)
    if (this.#outer !== undefined) this.#outer.calls++
  }

  get idempotencyKey(): string {
    return (this.#key ??= this.#call.makeKey(this.#call.context))
  }

  from(number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown, unknown> {
    const { context, name, run, settings } = this.#call
    const { atMostOnce, autoHeartbeat, timeouts } = settings
    const attempt = (this.last = new LiveAttempt({ clock: this.#clock, number, checkpoint, atMostOnce, call: this }))
    attempt.listener = this.#outer
    this.#closeAt ??= attempt.lastBeatAt + (timeouts.scheduleToClose ?? Infinity)
    const watch = { name, timeouts, autoHeartbeat, timeLeft: this.#closeAt - attempt.lastBeatAt }
    const startedAt = this.#clock.currentTimeMillisUnsafe()
    return Effect.catchCause(runAttempt(watch, attempt, context, run), (cause) =>
      this.#afterFailure(attempt, startedAt, cause)
    )
  }

  #afterFailure(
    attempt: LiveAttempt,
    startedAt: number,
    cause: Cause.Cause<unknown>
  ): Effect.Effect<A, unknown, unknown> {
    const { backoff, classify, name, passes, policy, settings } = this.#call
    const { number } = attempt
    const isInner = this.#outer !== undefined && this.#call.leavesToOuter === true
    const reason = reasonOf(cause, classify, attempt)
    const wait = isInner ? Effect.undefined : (backoff?.(cause) ?? waitAfter(policy, number))
    return Effect.flatMap(wait, (drawn) => {
      const timeLeft = this.#closeAt! - monotonicMillis(this.#clock)
      const verdict = judge(factsOf(reason), { policy, atMostOnce: settings.atMostOnce, backoff: drawn, timeLeft })
      const endedAt = this.#clock.currentTimeMillisUnsafe()
      const failed = { number, dueAt: startedAt, startedAt, endedAt, cause: reason, verdict }
      const attempts = (this.#failed = isInner ? [] : [...(this.#failed ?? []), failed])
      const next: Effect.Effect<A, unknown, unknown> = verdict.retry
        ? Effect.flatMap(Effect.sleep(verdict.wait), () => this.from(number + 1, attempt.latest))
        : passes(cause)
          ? Effect.failCause(cause)
          : Effect.fail(new ActivityError({ activity: name, reason, attempts }))
      return isInner ? next : Effect.andThen(logAttempt(name, failed), next)
    })
  }
}

/** Runs attempts until one succeeds or the verdict is to stop. */
export const retryLocally = <A>(call: LocalCall<A>): Effect.Effect<A, unknown, unknown> => {
  const { tidy } = call
  const retrying = new Retrying(call)
  const all = retrying.from(1, Option.none())
  return tidy
    ? Effect.onError(all, () => Option.match(retrying.last!.latest, { onNone: () => Effect.void, onSome: tidy }))
    : all
}
