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
import { timeoutReason } from "./deadlines.ts"
import type { LiveAttempt } from "./LiveAttempt.ts"
import { awaitAtMost, longestStallSince } from "./timers.ts"

/** The runtime ended an attempt, as opposed to its code failing. */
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
  { context, run }: AttemptCode<A, E>,
  attempt: LiveAttempt,
  span: Tracer.Span
): Fiber.Fiber<A, E> => {
  const scope = Scope.makeUnsafe()
  const services = context.pipe(
    Context.add(CurrentAttempt, attempt),
    Context.add(Tracer.ParentSpan, span),
    Context.add(Scope.Scope, scope)
  )
  // A process may hold very many attempts, and a bound function is smaller than a closure.
  const body = Effect.suspend(run.bind(undefined, attempt)) as Effect.Effect<A, E>
  return Effect.runForkWith(services)(Effect.onExit(body, Scope.close.bind(undefined, scope)))
}

/** Waits for the attempt or its next deadline, and then beats or gives up. A heartbeat only moves that deadline. */
const watch = Effect.fnUntraced(function* <A, E>(
  code: AttemptCode<A, E>,
  attempt: LiveAttempt,
  span: Tracer.Span
): Effect.fn.Return<A, E | Stopped> {
  const { autoHeartbeat, timeouts } = code.settings
  const beatEvery = autoHeartbeat ? (timeouts.heartbeat ?? Infinity) / 2 : Infinity
  const startedAt = attempt.start()
  const fiber = (attempt.fiber = fork(code, attempt, span))
  for (let hasWaited = false; fiber.pollUnsafe() === undefined; hasWaited = true) {
    const now = monotonicMillis(attempt.clock)
    if (now >= attempt.lastBeatAt + beatEvery) attempt.beat()
    const deadline = nextDeadline(timeouts, startedAt, attempt.lastBeatAt, attempt.closeAt)
    if (now >= deadline.at) {
      // Before the first wait, it can only be the attempt itself that has blocked the event loop.
      attempt.stall = hasWaited ? longestStallSince(attempt.clock, attempt.lastBeatAt) : now - startedAt
      const reason = timeoutReason(deadline.timeout, timeouts, attempt.beats, Option.getOrUndefined(attempt.latest))
      return yield* new Stopped({ reason })
    }
    yield* awaitAtMost(fiber, attempt.clock, Math.ceil(Math.min(deadline.at, attempt.lastBeatAt + beatEvery) - now))
  }
  return yield* fiber.pollUnsafe()!
})

/** Interrupts an attempt that is still running, and waits for its finalizers, but not for ever. */
const interrupt = (name: string, attempt: LiveAttempt): Effect.Effect<void> => {
  const { fiber } = attempt
  fiber?.interruptUnsafe()
  if (fiber === undefined || fiber.pollUnsafe() !== undefined) return Effect.void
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
  Effect.useSpan(code.name, { attributes: { "pulse.attempt": attempt.number } }, (span) =>
    Effect.onError(watch(code, attempt, span), () => interrupt(code.name, attempt))
  )
