import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import { formatMillis } from "../../../internal/duration.ts"
import { StoreError, WorkflowError } from "../../model/WorkflowError.ts"
import { awaitAtMost, type Waiter } from "../../supervisor/timers.ts"
import { Store } from "../store/Store.ts"
import { Journal } from "./Journal.ts"

const backoff = Schedule.jittered(Schedule.min([Schedule.exponential("25 millis"), Schedule.spaced("1 second")]))

/** How long a client's call waits for a store that fails or is silent. */
const callTimeout = 10_000

/** The wait is counted in ticks, so that a pause of this process does not count as silence of the store. */
const tick = 1000

/** How long a worker waits before it retries an essential operation that has failed permanently. */
const afterRefusal = "5 seconds"

/** The remaining time of a call that has several steps. */
const TimeLeft = Context.Reference<{ left: number } | undefined>("effect-pulse/TimeLeft", {
  defaultValue: () => undefined
})

/** Makes all the `retryBriefly` steps of an Effect share one timeout. The steps must run one after another. */
export const asOneCall = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.suspend(() => Effect.provideService(effect, TimeLeft, { left: callTimeout }))

/**
 * Converts a `StoreError` into a `WorkflowError` for one run. A permanent failure becomes `Invalid`, so it is not
 * retried.
 */
export const forRun = <A, R>(id: string, effect: Effect.Effect<A, StoreError, R>): Effect.Effect<A, WorkflowError, R> =>
  Effect.mapError(effect, ({ message, permanent }) => {
    const reason = permanent
      ? ({ _tag: "Invalid", message: `the store can never take it. ${message}` } as const)
      : ({ _tag: "StoreFailed", message } as const)
    return new WorkflowError({ id, reason })
  })

/** Retries failed store operations, and logs an outage once, however many fibers meet it. */
export class Retries {
  /** The latest failure. The next success clears it. */
  failure: StoreError | undefined
  #callsAnswered = 0
  #failures = 0
  #isClosed = false
  readonly #mayBeSilent: boolean
  readonly #batchesAnswered: () => number

  /** An unshared store always answers, so a first try on it needs no timer. */
  constructor({ shared }: Pick<Store, "shared">, batchesAnswered: () => number) {
    this.#mayBeSilent = shared
    this.#batchesAnswered = batchesAnswered
  }

  /** Rises while the store answers anyone, so that a call which is only queued does not take the store for silent. */
  get #answers(): number {
    return this.#callsAnswered + this.#batchesAnswered()
  }

  /** Ends all retries, because the store has been closed. */
  close(): void {
    this.#isClosed = true
  }

  /** Retries until the store answers, or reports a permanent failure. Use it for a worker's write of a run's data. */
  retryUnlessPermanent<A, R>(effect: Effect.Effect<A, StoreError, R>): Effect.Effect<A, StoreError, R> {
    return Effect.catch(effect, (first) => this.retryAfter(first, effect))
  }

  /** `retryUnlessPermanent`, after a first try has failed. */
  retryAfter<A, R>(first: StoreError, effect: Effect.Effect<A, StoreError, R>): Effect.Effect<A, StoreError, R> {
    return Effect.catch(this.#retry(effect, first), (error) =>
      error.permanent ? Effect.fail(error) : Effect.interrupt
    )
  }

  /**
   * Retries until the store answers. Use it for what a worker cannot do without, such as its lease or a claim. A
   * permanent failure makes the worker unhealthy until someone has repaired the store.
   */
  retryForever<A, R>(effect: Effect.Effect<A, StoreError, R>): Effect.Effect<A, never, R> {
    const once = this.retryUnlessPermanent(effect)
    return Effect.catch(once, (first) => {
      const pause = (error: StoreError): Effect.Effect<void> =>
        Effect.andThen(this.#failed(error), Effect.sleep(afterRefusal))
      const again = Effect.eventually(Effect.tapError(once, pause))
      return Effect.tap(Effect.andThen(pause(first), again), () => this.#recovered())
    })
  }

  /** Retries for up to `callTimeout`, unless the failure is permanent. Use it for a client whose caller is waiting. */
  retryBriefly<A, R>(effect: Effect.Effect<A, StoreError, R>): Effect.Effect<A, StoreError, R> {
    const retry = (first: StoreError): Effect.Effect<A, StoreError, R> => this.#retry(effect, first)
    return this.#mayBeSilent
      ? this.#withinLimit(Effect.catch(effect, retry))
      : Effect.catch(effect, (first) => this.#withinLimit(retry(first)))
  }

  /**
   * A query can be slow to stop, so it runs in its own fiber. After the timeout the caller does not wait for that
   * fiber.
   */
  #withinLimit<A, R>(effect: Effect.Effect<A, StoreError, R>): Effect.Effect<A, StoreError, R> {
    return Effect.contextWith((context: Context.Context<R>) => {
      const trying = Effect.runForkWith(context)(effect)
      const exit = trying.pollUnsafe()
      if (exit !== undefined) return exit
      const waiter: Waiter = { clock: Context.get(context, Clock.Clock), wake: undefined }
      const stop = Effect.sync(() => {
        waiter.wake?.()
        trying.interruptUnsafe()
      })
      return Effect.onInterrupt(this.#await(waiter, trying, Context.get(context, TimeLeft)), () => stop)
    })
  }

  /** Waits for the fiber until the call's timeout is spent. Time does not count while the store answers other calls. */
  #await<A>(
    waiter: Waiter,
    trying: Fiber.Fiber<A, StoreError>,
    call = { left: callTimeout }
  ): Effect.Effect<A, StoreError> {
    const { left } = call
    const failures = this.#failures
    let answers = this.#answers
    const look: Effect.Effect<A, StoreError> = Effect.suspend(() => {
      const exit = trying.pollUnsafe()
      if (exit?._tag === "Success") this.#callsAnswered++
      if (exit !== undefined) return exit
      call.left = this.#failures === failures && this.#answers > answers ? left : call.left - tick
      answers = this.#answers
      if (call.left > 0) return wait
      trying.interruptUnsafe()
      return Effect.fail(this.#giveUp())
    })
    const wait = awaitAtMost(waiter, trying, tick, look)
    return wait
  }

  /**
   * There may be no further call to see the store recover, so the outage is forgotten and the next failure is logged
   * anew.
   */
  #giveUp(): StoreError {
    const message = `The store has not answered for ${formatMillis(callTimeout)}. Check that it is up and can be reached.`
    const error = this.failure ?? new StoreError({ message })
    this.failure = undefined
    return error
  }

  /** Retries after a first failure. It fails only with a permanent error, or once the store is closed. */
  #retry<A, R>(effect: Effect.Effect<A, StoreError, R>, first: StoreError): Effect.Effect<A, StoreError, R> {
    const mayPass = (error: StoreError): Effect.Effect<boolean> =>
      error.permanent || this.#isClosed ? Effect.succeed(false) : Effect.as(this.#failed(error), true)
    const again = Effect.tap(Effect.retry(effect, { while: mayPass, schedule: backoff }), () => this.#recovered())
    return Effect.flatMap(mayPass(first), (retries) => (retries ? again : Effect.fail(first)))
  }

  #failed(error: StoreError): Effect.Effect<void> {
    const isNew = this.failure === undefined
    this.failure = error
    this.#failures++
    return isNew ? Effect.logWarning(`The store failed, and is being tried again: ${error.message}`) : Effect.void
  }

  #recovered(): Effect.Effect<void> {
    if (this.failure === undefined) return Effect.void
    this.failure = undefined
    return Effect.logInfo("The store works again.")
  }
}

/** This process's retries of what its store fails to do. */
export class Recovery extends Context.Service<Recovery, Retries>()("effect-pulse/Recovery") {
  static readonly layer: Layer.Layer<Recovery, never, Store | Journal> = Layer.effect(
    Recovery,
    Effect.gen(function* () {
      const retries = new Retries(yield* Store, (yield* Journal).answers)
      yield* Effect.addFinalizer(() => Effect.sync(() => retries.close()))
      return retries
    })
  )
}
