// Whether an attempt that Temporal has given to a worker may start. Pauses and limits are checked here, at the last moment,
// because an attempt may have been in its queue for any length of time.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import type { WorkerSettings } from "../../runtime/contract/workerOptions.ts"
import { isOwnActivity } from "../../runtime/model/ownRuns.ts"
import type { InnerPauses } from "../../runtime/supervisor/innerPauses.ts"
import { awaitUnservedGate } from "./gateClient.ts"
import { gateOfLimit, type Held } from "../protocol/gateProtocol.ts"
import type { Link } from "../connection/link.ts"
import { makePauseCache } from "./PauseCache.ts"
import { makePermits } from "./Permits.ts"
import type { AttemptInput } from "../protocol/protocol.ts"

/** An attempt may start at once, must wait in a lobby, or must be handed over because its share is no longer valid. */
export type Admitted = "start" | "handBack" | Held

/** A worker's checks of its attempts. */
export interface Admission {
  /** Whether an attempt has no limit, and is known to have no pause. */
  readonly isFree: (input: AttemptInput) => boolean
  /** An attempt that may start has its share until the Scope closes. `onLapse` must stop the attempt. */
  readonly admit: (input: AttemptInput, onLapse: () => void) => Effect.Effect<Admitted, never, Scope.Scope>
  /**
   * Waits until this worker should serve the gates. Serving them needs a sandbox, so a worker that meets no gate never
   * starts one.
   */
  readonly awaitGates: Effect.Effect<void>
  /** Ends the wait of `awaitGates`. */
  readonly needGates: Effect.Effect<unknown>
  readonly innerPauses: InnerPauses
}

/** The Scope must outlast the worker's attempts. */
export const makeAdmission = Effect.fnUntraced(function* (
  link: Link,
  { lease, taskList }: WorkerSettings
): Effect.fn.Return<Admission, never, Scope.Scope> {
  const [pauses, hasMetGate] = [yield* makePauseCache(link, taskList), yield* Deferred.make<void>()]
  const limits = yield* RcMap.make({ lookup: (gate: string) => makePermits(link, gate, lease), idleTimeToLive: lease })

  const pauseOf = (activity: string): Effect.Effect<Held | undefined> =>
    Effect.tap(pauses.check(activity), (held) => (held ? Deferred.succeed(hasMetGate, undefined) : Effect.void))

  const admit: Admission["admit"] = Effect.fnUntraced(function* ({ scheduled: { activity, limit }, ticket }, onLapse) {
    // An attempt with a ticket asks the gate even if it is paused, so that the share which is kept for it is released.
    const paused = limit === undefined || ticket === undefined ? yield* pauseOf(activity) : undefined
    if (paused || limit === undefined) return paused ?? "start"
    yield* Deferred.succeed(hasMetGate, undefined)
    const [gate, { concurrency, ratePerSecond }] = [gateOfLimit(limit), limit]
    const permits = yield* RcMap.get(limits, gate)
    const permit = yield* permits({ concurrency, spacing: ratePerSecond && 1000 / ratePerSecond, ticket }, onLapse)
    if (permit === undefined) return { gate, at: Date.now() }
    while (true) {
      const held = yield* pauseOf(activity)
      if (held) return held
      const wait = permit.start()
      if (!wait) return wait === 0 ? "start" : "handBack"
      yield* Effect.sleep(wait)
    }
  })

  return {
    isFree: ({ scheduled: { activity, limit } }) =>
      limit === undefined && (isOwnActivity(activity) || pauses.allows(activity)),
    admit,
    needGates: Deferred.succeed(hasMetGate, undefined),
    innerPauses: pauses.inner,
    awaitGates: Effect.raceFirst(Deferred.await(hasMetGate), awaitUnservedGate(link))
  }
})
