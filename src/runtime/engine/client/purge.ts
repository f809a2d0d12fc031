import * as Effect from "effect/Effect"
import { idsFrom } from "../../../internal/ids.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { briefly, storeNow, submit, syncClock } from "./calls.ts"
import { withoutMoving } from "./moves.ts"
import type { Services } from "./services.ts"
import { repeatWindow } from "../store/receipts.ts"
import { type EntryRow, Store } from "../store/Store.ts"

/** How many runs and entries are purged at a time. They are few, so that the writes of live runs get their turn in between. */
const [page, entriesAtOnce] = [200, 2000]

/** Removes the entries of one kind that were released by a time, and counts them. */
const removeEntries = Effect.fnUntraced(function* (kind: EntryRow["kind"], releasedBy: number) {
  for (let count = 0; ; yield* Effect.yieldNow) {
    const removed = yield* briefly((store) => store.removeEntries(kind, releasedBy, entriesAtOnce))
    count += removed
    if (removed < entriesAtOnce) return count
  }
})

/** Removes the runs that ended at least `age` milliseconds ago, each in one transaction, and counts them. */
export const purge = Effect.fnUntraced(function* (age: number): Effect.fn.Return<number, StoreError, Services> {
  yield* syncClock
  const endedBy = (yield* storeNow) - age
  let keyBelow = idsFrom(endedBy + 1)
  let count = 0
  while (true) {
    const runs = yield* briefly((store) => store.listRuns({ endedBy, keyBelow, limit: page }))
    const at = yield* storeNow
    const removed = yield* Effect.forEach(
      yield* withoutMoving(runs),
      ({ key, parent }) => submit({ _tag: "PurgeRun", key, parent: parent?.key ?? null, endedBy, at }),
      { concurrency: page }
    )
    count += removed.filter(Boolean).length
    if (runs.length < page) break
    keyBelow = runs.at(-1)!.key
  }
  const { eraseRemoved } = yield* Store
  if (count > 0 && eraseRemoved) yield* eraseRemoved()
  return count
})

/** Removes what runs that go on have released at least `age` milliseconds ago, but no nonce that a client may still repeat. */
const purgeEntries = Effect.fnUntraced(function* (age: number): Effect.fn.Return<void, StoreError, Services> {
  const now = yield* storeNow
  // A key that outlasted its answer would leave a repeat with none, so keys go first.
  const count = (yield* removeEntries("key", now - age)) + (yield* removeEntries("answer", now - age))
  yield* removeEntries("nonce", now - Math.max(age, repeatWindow))
  const { eraseRemoved } = yield* Store
  if (count > 0 && eraseRemoved) yield* eraseRemoved()
})

/** Purges for ever, ten times per retention period but at most once a second and at least once an hour. */
export const retain = (retention: number): Effect.Effect<never, never, Services> =>
  purge(retention).pipe(
    Effect.andThen(purgeEntries(retention)),
    Effect.ignore,
    Effect.andThen(Effect.sleep(Math.min(Math.max(retention / 10, 1000), 3_600_000))),
    Effect.forever
  )
