import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { formatMillis, monotonicMillis } from "../../internal/duration.ts"
import { interruptGrace, nextDeadline, type ResolvedTimeouts } from "../../policy/timeouts.ts"
import type { Reason } from "../model/ActivityError.ts"
import { CurrentAttempt } from "../model/attempt.ts"
import { countedFrom, timeoutReason } from "./deadlines.ts"
import type { LiveAttempt } from "./LiveAttempt.ts"
import { awaitAtMost, longestStallSince } from "./timers.ts"

/** The error of an attempt that the runtime has ended, as opposed to an error of the handler. */
export class Stopped extends Data.TaggedError("effect-pulse/Stopped")<{ readonly reason: Reason }> {
  override get message(): string {
    return this.reason._tag === "Failed" ? this.reason.message : this.reason._tag
  }
}

/** The code of an attempt, and what it runs with. */
export interface AttemptCode<A, E> {
  readonly name: string
  readonly settings: { readonly timeouts: ResolvedTimeouts; readonly autoHeartbeat?: boolean }
  readonly context: Context.Context<never>
  readonly run: (attempt: LiveAttempt) => Effect.Effect<A, E, unknown>
}

/** Starts an attempt in a fiber, a Scope and a span of its own. */
const fork = <A, E>(
  { context, run, settings }: AttemptCode<A, E>,
  attempt: LiveAttempt,
  span: Tracer.Span
): Fiber.Fiber<A, E> => {
  const scope = Scope.makeUnsafe()
  const services = Context.add(
    Context.add(Context.add(context, CurrentAttempt, attempt), Tracer.ParentSpan, span),
    Scope.Scope,
    scope
  )
  // A process may hold very many attempts, and a bound function is smaller than a closure.
  const body = Effect.suspend(run.bind(undefined, attempt)) as Effect.Effect<A, E>
  attempt.heartbeatTimeout = settings.timeouts.heartbeat
  attempt.start()
  return Effect.runForkWith(services)(Effect.onExit(body, Scope.close.bind(undefined, scope)))
}

/**
 * Waits until the attempt ends or its next deadline comes, and then beats for it or times it out. A heartbeat only
 * moves the deadline.
 */
const watch = <A, E>(
  code: AttemptCode<A, E>,
  attempt: LiveAttempt,
  fiber: Fiber.Fiber<A, E>,
  again: Effect.Effect<A, E | Stopped>
): Effect.Effect<A, E | Stopped> => {
  const exit = fiber.pollUnsafe()
  if (exit !== undefined) return exit
  if (attempt.isStopped) return Effect.interrupt
  const { autoHeartbeat, timeouts } = code.settings
  const beatEvery = autoHeartbeat ? (timeouts.heartbeat ?? Infinity) / 2 : Infinity
  const now = monotonicMillis(attempt.clock)
  if (attempt.isHeldUp) attempt.lastBeatAt = now
  if (now >= attempt.lastBeatAt + beatEvery) attempt.beat()
  const deadline = nextDeadline(
    timeouts,
    countedFrom(attempt.beganAt, attempt.paused),
    attempt.lastBeatAt,
    attempt.closeAt
  )
  if (now >= deadline.at) {
    // Before the supervisor's first wait, only the attempt itself can have blocked the event loop.
    attempt.stall = attempt.wake ? longestStallSince(attempt.clock, attempt.lastBeatAt) : now - attempt.beganAt
    return new Stopped({
      reason: timeoutReason(deadline.timeout, timeouts, attempt.beats, Option.getOrUndefined(attempt.latest))
    })
  }
  return awaitAtMost(attempt, fiber, Math.ceil(Math.min(deadline.at, attempt.lastBeatAt + beatEvery) - now), again)
}

/** Interrupts an attempt that is still running, and waits for its finalizers, but not for ever. */
const interrupt = (name: string, attempt: LiveAttempt): Effect.Effect<void> => {
  const { fiber } = attempt
  if (fiber === undefined || fiber.pollUnsafe() !== undefined) return Effect.void
  attempt.wake?.()
  fiber.interruptUnsafe()
  if (fiber.pollUnsafe() !== undefined) return Effect.void
  return Effect.timeoutOrElse(Effect.asVoid(Fiber.await(fiber)), {
    duration: interruptGrace,
    orElse() {
      attempt.isAbandoned = true
      return Effect.logWarning(
        `Activity "${name}" did not stop within ${formatMillis(interruptGrace)} of being interrupted, so attempt ` +
          `${attempt.number} is abandoned and its result will be refused. Look for uninterruptible code.`
      )
    }
  })
}

/** Runs one attempt. The calling fiber supervises it, and interrupts it on a timeout or on being interrupted itself. */
export const runAttempt = <A, E>(code: AttemptCode<A, E>, attempt: LiveAttempt): Effect.Effect<A, E | Stopped> =>
  Effect.useSpan(code.name, (span) => {
    const supervise: Effect.Effect<A, E | Stopped> = Effect.suspend(() =>
      watch(code, attempt, (attempt.fiber ??= fork(code, attempt, span)) as Fiber.Fiber<A, E>, supervise)
    )
    return Effect.onExit(supervise, () => {
      // The attribute is set this late so that the span of a waiting attempt needs no Map.
      span.attribute("pulse.attempt", attempt.number)
      return interrupt(code.name, attempt)
    })
  })
