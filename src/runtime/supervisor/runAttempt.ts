import * as Clock from "effect/Clock"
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
import { timersOf } from "./timers.ts"

/** The runtime ended an attempt, as opposed to its code failing. */
export class Stopped extends Data.TaggedError("effect-pulse/Stopped")<{ readonly reason: Reason }> {
  override get message(): string {
    return this.reason._tag === "Failed" ? this.reason.message : this.reason._tag
  }
}

/** What the supervisor watches an attempt for. */
export interface Watch {
  readonly name: string
  readonly timeouts: ResolvedTimeouts
  readonly autoHeartbeat: boolean
  /** Milliseconds until `scheduleToClose`. */
  readonly timeLeft: number
}

/** Interrupts an attempt and waits for its finalizers, but not for ever. */
const stop = (name: string, attempt: LiveAttempt, fiber: Fiber.Fiber<unknown, unknown>): Effect.Effect<void> =>
  Effect.suspend(() => {
    fiber.interruptUnsafe()
    if (attempt.over || fiber.pollUnsafe() !== undefined) return Effect.void
    return Effect.timeoutOrElse(Fiber.await(fiber), {
      duration: interruptGrace,
      orElse: () =>
        Effect.logWarning(
          `Activity "${name}" did not stop within ${formatMillis(interruptGrace)} of being interrupted, so attempt ` +
            `${attempt.number} is abandoned and its result will be refused. Look for uninterruptible code.`
        )
    })
  }).pipe(
    Effect.map(() => {
      attempt.over = true
    }),
    Effect.uninterruptible
  )

type Resume<A, E> = (result: Effect.Effect<A, E | Stopped>) => void

/** Watches one attempt with one timer. That is set anew when it fires early, so a heartbeat only has to note the time. */
class Watchdog<A, E> {
  readonly #watch: Watch
  readonly #attempt: LiveAttempt
  readonly #fiber: Fiber.Fiber<A, E>
  readonly #context: Context.Context<never>
  readonly #startedAt: number
  #resume: Resume<A, E> | undefined
  #timer: unknown

  constructor(
    watch: Watch,
    attempt: LiveAttempt,
    context: Context.Context<never>,
    body: Effect.Effect<A, E>,
    resume: Resume<A, E>
  ) {
    this.#watch = watch
    this.#attempt = attempt
    this.#context = context
    this.#startedAt = attempt.lastBeatAt
    this.#resume = resume
    this.#fiber = Effect.runForkWith(context)(body)
    this.#fiber.addObserver((exit) => {
      attempt.over = true
      this.#stand()?.(exit)
    })
    if (!attempt.over) this.wake()
  }

  /** Stops the attempt. Its own exit no longer counts. */
  abort(): Effect.Effect<void> {
    this.#stand()
    return stop(this.#watch.name, this.#attempt, this.#fiber)
  }

  /** Stops watching, and gives the way to answer the caller if nobody has. */
  #stand(): Resume<A, E> | undefined {
    const resume = this.#resume
    this.#resume = undefined
    this.#clearTimer()
    return resume
  }

  #clearTimer(): void {
    if (this.#timer !== undefined) timersOf(Context.get(this.#context, Clock.Clock)).clear(this.#timer)
    this.#timer = undefined
  }

  wake(): void {
    const { autoHeartbeat, timeLeft, timeouts } = this.#watch
    const attempt = this.#attempt
    const clock = Context.get(this.#context, Clock.Clock)
    const now = monotonicMillis(clock)
    const beatEvery = autoHeartbeat ? (timeouts.heartbeat ?? Infinity) / 2 : Infinity
    if (now >= attempt.lastBeatAt + beatEvery) attempt.beat()
    const deadline = nextDeadline(timeouts, this.#startedAt, attempt.lastBeatAt, this.#startedAt + timeLeft)
    if (now >= deadline.at) {
      // The body may have blocked the loop itself, before its first timer was set.
      attempt.stall = this.#timer !== undefined ? timersOf(clock).stallSince(attempt.lastBeatAt) : now - this.#startedAt
      const reason = timeoutReason(deadline.timeout, timeouts, attempt.beats, Option.getOrUndefined(attempt.latest))
      return this.#stand()?.(Effect.andThen(this.abort(), Effect.fail(new Stopped({ reason }))))
    }
    const wakeAt = Math.min(deadline.at, attempt.lastBeatAt + beatEvery)
    this.#clearTimer()
    if (wakeAt < Infinity) this.#timer = timersOf(clock).set(this.#context, Math.ceil(wakeAt - now), this)
  }
}

const inScope = <A, E>(
  scope: Scope.Closeable,
  attempt: LiveAttempt,
  run: (attempt: LiveAttempt) => Effect.Effect<A, E, unknown>
): Effect.Effect<A, E> =>
  Effect.onExit(Effect.suspend(run.bind(undefined, attempt)) as Effect.Effect<A, E>, Scope.close.bind(undefined, scope))

/** Runs one attempt in a fiber, a Scope and a span of its own, against its deadlines. */
export const runAttempt = <A, E>(
  watch: Watch,
  attempt: LiveAttempt,
  context: Context.Context<never>,
  run: (attempt: LiveAttempt) => Effect.Effect<A, E, unknown>
): Effect.Effect<A, E | Stopped> =>
  Effect.useSpan(watch.name, { attributes: { "pulse.attempt": attempt.number } }, (span) =>
    Effect.callback<A, E | Stopped>(
      (resume) => {
        const scope = Scope.makeUnsafe()
        const inner = context.pipe(
          Context.add(CurrentAttempt, attempt),
          Context.add(Tracer.ParentSpan, span),
          Context.add(Scope.Scope, scope)
        )
        const watchdog = new Watchdog(watch, attempt, inner, inScope(scope, attempt, run), resume)
        return Effect.suspend(watchdog.abort.bind(watchdog))
      },
      { blockedOn: attempt }
    )
  )
