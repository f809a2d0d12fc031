import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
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
  readonly makeKey: () => string
  readonly run: (attempt: Attempt) => Effect.Effect<A, unknown, unknown>
  /** The wait after a failed attempt, or `undefined` if there are no retries left. */
  readonly backoff: (number: number, cause: Cause.Cause<unknown>) => Effect.Effect<number | undefined, unknown, unknown>
  /** Whether the last attempt's failure goes to the caller as it is, and not as an `ActivityError`. */
  readonly passes: (cause: Cause.Cause<unknown>) => boolean
  /** An outer attempt deals with the failure, so it is not logged here. */
  readonly quiet?: boolean
  readonly tidy?: ((checkpoint: unknown) => Effect.Effect<void>) | undefined
}

/** Runs attempts until one succeeds or the verdict is to stop. */
export const retryLocally = <A>(call: LocalCall<A>): Effect.Effect<A, unknown, unknown> => {
  const { context, name, policy, tidy } = call
  const { atMostOnce, autoHeartbeat, timeouts } = call.settings
  const clock = Context.get(context, Clock.Clock)
  const outer = Context.getOrUndefined(context, CurrentAttempt)
  const attempts: Array<FailedAttempt> = []
  let closeAt: number | undefined
  let key: string | undefined
  let last: LiveAttempt
  if (outer !== undefined) outer.calls++

  const afterFailure = Effect.fnUntraced(function* (
    attempt: LiveAttempt,
    startedAt: number,
    cause: Cause.Cause<unknown>
  ) {
    const { number } = attempt
    const reason = reasonOf(cause, call.classify, attempt)
    const backoff = yield* call.backoff(number, cause)
    const timeLeft = (closeAt ?? Infinity) - monotonicMillis(clock)
    const verdict = judge(factsOf(reason), { policy, atMostOnce, backoff, timeLeft })
    const endedAt = clock.currentTimeMillisUnsafe()
    const failed = { number, dueAt: startedAt, startedAt, endedAt, cause: reason, verdict }
    attempts.push(failed)
    if (!call.quiet) yield* logAttempt(name, failed)
    if (verdict.retry) return yield* Effect.sleep(verdict.wait)
    if (call.passes(cause)) return yield* Effect.failCause(cause)
    return yield* new ActivityError({ activity: name, reason, attempts: call.quiet ? [] : attempts })
  })

  const loop = (number: number, checkpoint: Option.Option<unknown>): Effect.Effect<A, unknown, unknown> => {
    const attempt = new LiveAttempt({ clock, number, checkpoint, atMostOnce, key: () => (key ??= call.makeKey()) })
    attempt.listener = outer
    last = attempt
    closeAt ??= attempt.lastBeatAt + (timeouts.scheduleToClose ?? Infinity)
    const watch = { name, timeouts, autoHeartbeat, timeLeft: closeAt - attempt.lastBeatAt }
    const startedAt = clock.currentTimeMillisUnsafe()
    const body = Effect.suspend(() => call.run(attempt))
    return Effect.catchCause(runAttempt(watch, attempt, context, body), (cause) =>
      Effect.flatMap(afterFailure(attempt, startedAt, cause), () => loop(number + 1, attempt.latest))
    )
  }

  const all = loop(1, Option.none())
  return tidy ? Effect.onError(all, () => Option.match(last.latest, { onNone: () => Effect.void, onSome: tidy })) : all
}
