// Streams a run's events. A follower registers with the store, which then keeps the unread events that `continueAsNew`
// drops.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { counted } from "../../../internal/text.ts"
import { type Event, positioned } from "../../model/history.ts"
import { decoding, readToShow } from "../../model/messages.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { brieflyFor, callFor } from "./calls.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { Watchers } from "./Watchers.ts"
import { Journal } from "./Journal.ts"
import { eventsOf, findRun, unlessPurged, withEnd } from "./inspect.ts"

/** How long the store keeps events for a follower that has gone silent. */
const followerTimeout = 300_000

/**
 * Stores a follower's position until the Scope closes. With read-only access this fails silently, and no notices come.
 */
const register = Effect.fnUntraced(function* (key: string, position: () => number) {
  const [time, { submit }] = [yield* StoreTime, yield* Journal]
  const follower = time.nextKey()
  const save = (keeps: boolean): Effect.Effect<void> =>
    Effect.suspend(() => {
      const at = time.now()
      const write = { key, follower, position: Math.max(1, position()), until: keeps ? at + followerTimeout : null, at }
      return Effect.ignore(Effect.timeout(Effect.interruptible(submit({ _tag: "Follow", ...write })), "2 seconds"))
    })
  yield* Effect.acquireRelease(save(true), () => save(false))
  yield* Effect.forkScoped(Effect.forever(Effect.delay(save(true), followerTimeout / 3)))
})

/**
 * Reads the events from `from` up to `before`, which a `continueAsNew` has dropped. It fails if any of them was not
 * kept.
 */
const dropped = Effect.fnUntraced(function* (run: RunRow, from: number, before: number) {
  const kept = yield* brieflyFor(run.id, (store) => store.keptEvents(run.key, from, before))
  const events = yield* decoding(run.id, () => kept.map(readToShow.event))
  if (events.length < before - from) {
    const message =
      `it has continued as new, and ${counted(before - from - events.length, "event")} could not be kept for this follower, ` +
      "which has to reach a store that it can write to. Follow the run again to go on without them."
    return yield* new WorkflowError({ id: run.id, reason: { _tag: "StoreFailed", message } })
  }
  return events
})

/** A run's history, and then its events as they are stored. */
export const follow = (id: string): Stream.Stream<Event, WorkflowError, Services> =>
  Stream.unwrap(
    Effect.gen(function* () {
      const { endedAt, key } = yield* callFor(id, findRun(id))
      const { changed } = yield* (yield* Watchers).watchScoped(key, "events")
      let position = 0
      if (endedAt === null) yield* register(key, () => position)
      const next = Effect.fnUntraced(function* (from: number) {
        if (from > 0) yield* changed
        const [run] = yield* brieflyFor(id, (store) => store.runsByKey([key]))
        if (run === undefined) return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
        const read = eventsOf(run, from, undefined, readToShow)
        const stored = positioned(yield* from === 0 ? unlessPurged(run, read) : read, from)
        const first = stored[0]?.[0] ?? from
        const missed = first > from ? yield* dropped(run, from, first) : []
        position = (stored.at(-1)?.[0] ?? from - 1) + 1
        const events = yield* withEnd(run, [...missed, ...stored.map(([, event]) => event)])
        return [events, run.endedAt === null ? Option.some(position) : Option.none()] as const
      })
      return Stream.paginate(0, next)
    })
  )
