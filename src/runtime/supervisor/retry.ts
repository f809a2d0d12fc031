// The retry loop of a call that runs in this process. In a workflow the run does the same, in `decider/settle.ts`.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import { monotonicMillis } from "../../internal/duration.ts"
import { toSchedule, waitOf } from "../../policy/backoff.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import { repeatsUnknown } from "../../policy/rules.ts"
import { explainFailure } from "../findings/attempts.ts"
import { ActivityError, unattempted } from "../model/ActivityError.ts"
import type { ActivityDefinition, Settings } from "../model/definition.ts"
import { wasRefused } from "../model/refusal.ts"
import { failedAttempt, logAttempt, ownError, reasonOf } from "./failure.ts"
import { Failures } from "./Failures.ts"
import { awaitUnpaused, type InnerPauses } from "./innerPauses.ts"
import { attemptIn, type CallKeys, LiveAttempt, type LocalKeys, outerAttempts } from "./LiveAttempt.ts"
import type { LocalLimiter } from "./LocalLimiter.ts"
import { countAttempt } from "./metrics.ts"
import { type AttemptCode, runAttempt } from "./runAttempt.ts"
import { keepingAlive } from "./waits.ts"

/** One call of an activity that runs in this process. */
export interface LocalCall<A> extends AttemptCode<A, unknown> {
  readonly settings: Settings
  readonly policy: RetryPolicy
  /** Gives the waits in place of the policy. The Schedule's input is the attempt's error. */
  readonly schedule?: Schedule.Schedule<unknown, unknown, unknown, unknown> | undefined
  readonly classify: ActivityDefinition["classify"]
  /** Called at most once, and only if an attempt asks for its key. */
  readonly makeKeys: (context: Context.Context<never>) => LocalKeys
  /** Whether the last attempt's failure reaches the caller as it is, and not as an `ActivityError`. */
  readonly isPassedOn: (cause: Cause.Cause<unknown>) => boolean
  /**
   * For an inner call, the attempt that made it. If the inner call finally fails, the outer attempt logs the failure
   * and is retried.
   */
  readonly outer?: LiveAttempt | undefined
  readonly hasOneTry?: boolean | undefined
  readonly limiter?: LocalLimiter | undefined
  /** Set for a call inside a handler on a worker. */
  readonly pauses?: InnerPauses | undefined
  readonly cleanup?: ((checkpoint: unknown) => Effect.Effect<void>) | undefined
}

type ScheduleStep = Effect.Success<ReturnType<typeof Schedule.toStep<unknown, unknown, unknown, unknown>>>

/** A call with its latest attempt, its place in its Schedule, and the keys that all its attempts share. */
class CallState<A> implements CallKeys {
  readonly call: LocalCall<A>
  attempt: LiveAttempt | undefined
  failures: Failures | undefined
  step: ScheduleStep | undefined
  #keys: LocalKeys | undefined

  constructor(call: LocalCall<A>) {
    this.call = call
  }

  get idempotencyKey(): string {
    return this.call.settings.idempotencyKey ?? (this.#keys ??= this.call.makeKeys(this.call.context)).idempotencyKey
  }

  get callKey(): string {
    return (this.#keys ??= this.call.makeKeys(this.call.context)).callKey
  }

  nextAttempt(): LiveAttempt {
    const { context, name, settings } = this.call
    const { atMostOnce, limit, timeouts } = settings
    const clock = Context.get(context, Clock.Clock)
    const { closeAt, latest = Option.none(), latestKeys, number = 0, records } = this.attempt ?? {}
    this.attempt = new LiveAttempt({
      clock,
      number: number + 1,
      checkpoint: latest,
      atMostOnce,
      limit: limit?.name,
      closeAt: closeAt ?? (timeouts.scheduleToClose ? monotonicMillis(clock) + timeouts.scheduleToClose : Infinity),
      call: this
    })
    this.attempt.earlierKeys = latestKeys
    this.attempt.records = records && new Map(records)
    this.attempt.nonIdempotent = settings.nonIdempotent === true && !repeatsUnknown(this.call.policy)
    this.attempt.hasOwnKey = settings.idempotencyKey !== undefined
    attemptIn(context)?.adopt(this.attempt, name)
    return this.attempt
  }

  /**
   * Releases the call's keys. A call has finished if it has succeeded, or was refused before any attempt could have
   * acted.
   */
  end(exit: Exit.Exit<unknown, unknown>): void {
    const [keys, failures] = [this.#keys, this.failures]
    const last = failures?.attempts.at(-1)
    const isRefusal = last?.verdict.retry === false && wasRefused(last) && !failures!.mayHaveActed
    keys?.end?.(Exit.isSuccess(exit) || (isRefusal && !keys.isRepeat))
  }
}

/** Fails a call whose last attempt has failed. */
const giveUp = <A>(call: LocalCall<A>, cause: Cause.Cause<unknown>, { attempts, omitted }: Failures) => {
  const { name: activity, outer, policy, settings } = call
  const reason = attempts.at(-1)!.cause
  const explained = (): ActivityError =>
    new ActivityError({
      activity,
      reason,
      attempts,
      message: explainFailure({ ...settings, activity, policy, attempts, omitted })
    })
  const failure = call.isPassedOn(cause) ? cause : Cause.fail(outer ? unattempted(activity, reason) : explained())
  const error = failure.reasons.find(Cause.isFailReason)?.error
  if (outer && Predicate.isObjectKeyword(error)) (outer.innerReasons ??= new WeakMap()).set(error, reason)
  return Effect.failCause(failure)
}

/** The result that stands for an attempt which did not start, because its activity is paused. */
const held = Symbol("held")

/** Runs an attempt once its limit and the pauses allow. After a pause it waits for its limit again, so that calls keep their rate. */
const runAdmitted = <A>(call: LocalCall<A>, attempt: LiveAttempt): Effect.Effect<A, unknown> => {
  const { limiter, name, pauses, settings } = call
  const limited = <B>(run: Effect.Effect<B, unknown>) => (limiter ? limiter.admit(settings, attempt, run) : run)
  if (pauses === undefined) return limited(runAttempt(call, attempt))
  const start: Effect.Effect<A | typeof held, unknown> = Effect.suspend(() =>
    pauses.allows(name)
      ? runAttempt(call, attempt)
      : Effect.flatMap(pauses.isPaused(name), (isPaused) => (isPaused ? Effect.succeed(held) : start))
  )
  const again: Effect.Effect<A, unknown> = Effect.suspend(() =>
    Effect.flatMap(
      pauses.allows(name) ? limited(start) : Effect.as(awaitUnpaused(pauses, call, attempt), held),
      (value) => (value === held ? again : Effect.succeed(value))
    )
  )
  return again
}

/**
 * Runs an attempt, and after a failure backs off and runs the next. A first attempt that succeeds creates no generator.
 */
const retry = <A>(state: CallState<A>): Effect.Effect<A, unknown, unknown> => {
  const { call } = state
  const attempt = state.nextAttempt()
  return Effect.matchCauseEffect(runAdmitted(call, attempt), {
    onSuccess(value) {
      attempt.succeed()
      countAttempt(call.context, call.name, attempt.timing)
      return Effect.succeed(value)
    },
    onFailure: (cause) => Effect.flatMap(backOff(state, attempt, cause), () => retry(state))
  })
}

/**
 * Classifies a failure, steps the Schedule and judges. It then sleeps until the next attempt is due, or fails the call.
 */
const backOff = Effect.fnUntraced(function* <A>(
  state: CallState<A>,
  attempt: LiveAttempt,
  cause: Cause.Cause<unknown>
): Effect.fn.Return<void, unknown, unknown> {
  const { call } = state
  const { timing } = attempt
  const reason = reasonOf(cause, call.classify, attempt)
  state.step ??= yield* Schedule.toStep(call.schedule ?? toSchedule(call.policy))
  const error = ownError(cause)?.error ?? unattempted(call.name, reason)
  // A feed's readers discard whole attempts of a step, so only a retry of the step may repeat what an inner call has written.
  const isLast = call.hasOneTry || attempt.hasFed || Cause.hasDies(cause)
  const backoff = isLast ? undefined : yield* waitOf(state.step(timing.endedAt, error))
  const failed = failedAttempt({ ...timing, ...attempt.observed }, reason, {
    policy: call.policy,
    // An inner call may not repeat what an attempt around it has promised to do at most once.
    atMostOnce: [attempt, ...outerAttempts(attempt)].some((each) => each.atMostOnce),
    nonIdempotent: attempt.nonIdempotent,
    backoff,
    timeLeft: attempt.closeAt - monotonicMillis(attempt.clock)
  })
  state.failures ??= new Failures(call.schedule === undefined)
  state.failures.add(failed)
  countAttempt(call.context, call.name, failed)
  if (!call.outer || failed.verdict.retry) yield* logAttempt(call.name, failed)
  if (!failed.verdict.retry) return yield* giveUp(call, cause, state.failures)
  yield* keepingAlive(call.outer, Effect.sleep(failed.verdict.wait))
})

/**
 * Runs attempts until one succeeds or the verdict is to stop. The Effect holds the state of one call, so run it at
 * once, and only once.
 */
export const retryLocally = <A>(call: LocalCall<A>): Effect.Effect<A, unknown, unknown> => {
  const { cleanup } = call
  const state = new CallState(call)
  const retried = Effect.onExit(retry(state), (exit) => Effect.sync(() => state.end(exit)))
  if (cleanup === undefined) return retried
  return Effect.onError(retried, () =>
    Option.match(state.attempt?.latest ?? Option.none(), { onNone: () => Effect.void, onSome: cleanup })
  )
}
