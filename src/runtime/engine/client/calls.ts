// The ways in which the engine calls its store. They differ in how long they retry, and in the error that they fail
// with.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { StoreError, WorkflowError } from "../../model/WorkflowError.ts"
import { Store } from "../store/Store.ts"
import type { Write } from "../store/writes.ts"
import { Journal } from "./Journal.ts"
import { asOneCall, forRun, Recovery } from "./Recovery.ts"
import { StoreTime } from "./StoreTime.ts"

type Read<A> = (store: Store) => Effect.Effect<A, StoreError>

/** Reads for a caller that is waiting, and gives up after a while. */
export const briefly = <A>(read: Read<A>): Effect.Effect<A, StoreError, Store | Recovery> =>
  Effect.contextWith((services: Context.Context<Store | Recovery>) =>
    Context.get(services, Recovery).retryBriefly(read(Context.get(services, Store)))
  )

/** `briefly`, on behalf of one run. */
export const brieflyFor = <A>(id: string, read: Read<A>): Effect.Effect<A, WorkflowError, Store | Recovery> =>
  forRun(id, briefly(read))

/** Reads for a worker or a long wait, and retries through any outage. */
export const persistently = <A>(read: Read<A>): Effect.Effect<A, never, Store | Recovery> =>
  Effect.contextWith((services: Context.Context<Store | Recovery>) =>
    Context.get(services, Recovery).retryForever(read(Context.get(services, Store)))
  )

/** Stores a write for a caller that is waiting, and says whether it was accepted. */
export const submit = (write: Write): Effect.Effect<boolean, StoreError, Journal | Recovery> =>
  Effect.contextWith((services: Context.Context<Journal | Recovery>) =>
    Context.get(services, Recovery).retryBriefly(Context.get(services, Journal).submit(write))
  )

/** `submit`, on behalf of one run. */
export const submitFor = (id: string, write: Write): Effect.Effect<boolean, WorkflowError, Journal | Recovery> =>
  forRun(id, submit(write))

/** Retries a write until the store answers, or reports that it can never accept the write. */
export const submitPersistently = (write: Write): Effect.Effect<boolean, StoreError, Journal | Recovery> =>
  Effect.contextWith((services: Context.Context<Journal | Recovery>) =>
    Context.get(services, Recovery).retryUnlessPermanent(Context.get(services, Journal).submit(write))
  )

/** The store's time. */
export const storeNow: Effect.Effect<number, never, StoreTime> = StoreTime.useSync((time) => time.now())

/** Measures the store's clock, unless a recent measurement is still valid. */
export const syncClock: Effect.Effect<void, StoreError, StoreTime | Recovery> = StoreTime.use((time) =>
  time.isStale ? Recovery.use((recovery) => recovery.retryBriefly(time.measure)) : Effect.void
)

/** Runs a client's call after syncing with the store's clock. All its steps share one timeout. */
export const call = <A, R>(
  steps: Effect.Effect<A, StoreError, R>
): Effect.Effect<A, StoreError, R | StoreTime | Recovery> => asOneCall(Effect.andThen(syncClock, steps))

/** `call`, on behalf of one run. */
export const callFor = <A, R>(
  id: string,
  steps: Effect.Effect<A, WorkflowError, R>
): Effect.Effect<A, WorkflowError, R | StoreTime | Recovery> => asOneCall(Effect.andThen(forRun(id, syncClock), steps))
