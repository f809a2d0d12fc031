// What each call of a client begins with.
import * as Effect from "effect/Effect"
import type { StoreError, WorkflowError } from "../../model/WorkflowError.ts"
import type { Backend } from "./Backend.ts"
import { asOneCall, forRun } from "./Recovery.ts"

/** Makes sure that the backend's clock tells the store's time. */
export const syncClock = ({ recovery, time }: Backend): Effect.Effect<void, StoreError> =>
  Effect.suspend(() => (time.isStale ? recovery.retryBriefly(time.measure) : Effect.void))

/** Runs a client's call on the store's time, and with one limit on how long it waits for the store. */
export const call = <A>(backend: Backend, steps: () => Effect.Effect<A, StoreError>): Effect.Effect<A, StoreError> =>
  asOneCall(Effect.flatMap(syncClock(backend), steps))

/** `call`, on behalf of one run. */
export const callFor = <A>(
  backend: Backend,
  id: string,
  steps: () => Effect.Effect<A, WorkflowError>
): Effect.Effect<A, WorkflowError> =>
  asOneCall(
    Effect.suspend(() => (backend.time.isStale ? Effect.flatMap(forRun(id, syncClock(backend)), steps) : steps()))
  )
