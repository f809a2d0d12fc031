import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Latch from "effect/Latch"
import { isOwnActivity } from "../../runtime/model/ownRuns.ts"
import type { InnerPauses } from "../../runtime/supervisor/innerPauses.ts"
import { persistently } from "./gateClient.ts"
import type { Held } from "../protocol/gateProtocol.ts"
import type { Link } from "../connection/link.ts"
import { isInForce, type StoredPause } from "../protocol/pauseLog.ts"
import { heldBy, keepPauses, pausesHoldFor } from "./pauses.ts"

/**
 * What a worker knows of the pauses of its task list. The worker reads them once a second while it starts attempts, and
 * otherwise never.
 */
export interface PauseCache {
  /** Whether the worker knows, without a read, that an attempt of this activity may start now. */
  readonly allows: (activity: string) => boolean
  /** Where an attempt of this activity must wait, or `undefined` if it may start now. */
  readonly check: (activity: string) => Effect.Effect<Held | undefined>
  readonly inner: InnerPauses
}

/**
 * A read stays valid for `pausesHoldFor` from when it was sent, so a slow reply never lets an attempt start during a
 * pause.
 */
export const makePauseCache = Effect.fnUntraced(function* (
  link: Link,
  taskList: string
): Effect.fn.Return<PauseCache, never, Scope.Scope> {
  const [oneRead, isAging] = [yield* Semaphore.make(1), yield* Latch.make()]
  let known = { pauses: [] as ReadonlyArray<StoredPause>, askedAt: -Infinity }
  const read = Effect.suspend(() => {
    const askedAt = performance.now()
    return Effect.map(keepPauses(link, taskList), (pauses) => void (known = { pauses, askedAt }))
  })
  const readAfter = (time: number): Effect.Effect<void> =>
    oneRead.withPermit(
      Effect.suspend(() => (known.askedAt >= time ? Effect.void : persistently(read, "the pauses cannot be read")))
    )
  const refresh = Effect.suspend(() => readAfter(performance.now() - pausesHoldFor / 2))
  yield* Effect.forkScoped(Effect.forever(isAging.whenOpen(Effect.andThen(refresh, isAging.close))))

  const held = (activity: string): Held | undefined => heldBy(known.pauses, { taskList, activity, at: Date.now() })
  const isFresh = (): boolean => {
    const age = performance.now() - known.askedAt
    if (age > pausesHoldFor / 2) isAging.openUnsafe()
    return age < pausesHoldFor
  }
  const allows = (activity: string): boolean => isFresh() && (known.pauses.length === 0 || held(activity) === undefined)
  // A pause holds an attempt back only if the pause was read after the attempt arrived, so `unpause` takes effect at
  // once.
  const check = Effect.fnUntraced(function* (activity: string) {
    while (!allows(activity)) {
      yield* readAfter(performance.now())
      const pause = held(activity)
      if (pause) return pause
    }
    return undefined
  })
  const hasOwnPause = (activity: string): boolean =>
    !isOwnActivity(activity) && known.pauses.some((pause) => pause.activity === activity && isInForce(pause))
  const inner: InnerPauses = {
    allows: (activity) => isFresh() && !hasOwnPause(activity),
    isPaused: (activity) => Effect.map(refresh, () => hasOwnPause(activity)),
    awaitChange: () => Effect.sleep(pausesHoldFor / 2)
  }
  return { allows, check, inner }
})
