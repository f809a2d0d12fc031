import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type { RetryPolicy } from "./policy.ts"

/** The rest of a policy's waits after `spent` retries. A stored activity resumes its Schedule this way. */
const backoffAfter = (policy: RetryPolicy, spent: number): Schedule.Schedule<Duration.Duration> => {
  // Zero times an overflowed power of two is NaN, so a zero delay does not grow.
  const growing = policy.delay === 0 ? Schedule.exponential(0, 1) : Schedule.exponential(policy.delay * 2 ** spent)
  return Schedule.min([growing, Schedule.spaced(policy.maxDelay)]).pipe(
    Schedule.addDelay(() => Random.nextIntBetween(0, policy.maxJitter)),
    Schedule.upTo({ times: policy.maxAttempts - spent })
  )
}

/**
 * A policy's waits as a Schedule: exponential, capped, plus jitter, for `maxAttempts` retries. It does not look at
 * errors; pair it with `isRetryable` in a plain `Effect.retry`.
 */
export const toSchedule = (policy: RetryPolicy): Schedule.Schedule<Duration.Duration> => backoffAfter(policy, 0)

/** Milliseconds until a Schedule's next recurrence, or `undefined` once it has ended. */
export const waitOf = <E, R>(
  step: Pull.Pull<readonly [unknown, Duration.Duration], E, unknown, R>
): Effect.Effect<number | undefined, E, R> =>
  Pull.matchEffect(step, {
    onSuccess: ([, wait]) => Effect.succeed(Duration.toMillis(wait)),
    onDone: () => Effect.undefined,
    onFailure: (cause) => Effect.failCause(cause)
  })

/** Draws the wait that follows attempt `number`, or gives `undefined` if the policy has no retry left. */
export const waitAfter = (policy: RetryPolicy, number: number): Effect.Effect<number | undefined> =>
  Effect.flatMap(Schedule.toStep(backoffAfter(policy, number - 1)), (step) => waitOf(step(0, undefined)))
