import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { type StoreError, WorkflowError } from "../../model/WorkflowError.ts"

const backoff = Schedule.jittered(Schedule.min([Schedule.exponential("25 millis"), Schedule.spaced("1 second")]))

/** How long a client keeps trying before it reports a store's failure. */
const briefly = Schedule.upTo(backoff, { duration: "10 seconds" })

/** Retries what a store fails to do, and logs an outage once, however many fibers meet it. */
export class Recovery {
  /** The last failure, until something succeeds. */
  failure: StoreError | undefined

  /** Tries until the store answers. For a worker, which has nobody to report to. */
  retryForever<A>(effect: Effect.Effect<A, StoreError>): Effect.Effect<A> {
    return Effect.orDie(this.#retry(effect, backoff))
  }

  /** Tries for a while. For a client, whose caller is waiting. */
  retryBriefly<A>(effect: Effect.Effect<A, StoreError>): Effect.Effect<A, StoreError> {
    // Nobody may try again after this, so the outage is forgotten and the next failure is logged anew.
    const giveUp = Effect.sync(() => (this.failure = undefined))
    return Effect.tapError(this.#retry(effect, briefly), () => giveUp)
  }

  /** `retryBriefly`, on behalf of one run. */
  retryBrieflyFor<A>(id: string, effect: Effect.Effect<A, StoreError>): Effect.Effect<A, WorkflowError> {
    return Effect.mapError(
      this.retryBriefly(effect),
      ({ message }) => new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
    )
  }

  #retry<A>(effect: Effect.Effect<A, StoreError>, schedule: Schedule.Schedule<unknown>): Effect.Effect<A, StoreError> {
    return Effect.catch(effect, (first) =>
      this.#failed(first).pipe(
        Effect.andThen(
          Effect.retry(
            Effect.tapError(effect, (error) => this.#failed(error)),
            schedule
          )
        ),
        Effect.tap(() => this.#recovered())
      )
    )
  }

  #failed(error: StoreError): Effect.Effect<void> {
    const isNew = this.failure === undefined
    this.failure = error
    return isNew ? Effect.logWarning(`The store failed, and is being tried again: ${error.message}`) : Effect.void
  }

  #recovered(): Effect.Effect<void> {
    if (this.failure === undefined) return Effect.void
    this.failure = undefined
    return Effect.logInfo("The store works again.")
  }
}
