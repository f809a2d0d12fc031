// A hook's stored filter is that of the youngest live worker that has the hook. So an old version that restarts during
// a deploy does not leave its filter behind. And a hook that was removed while its worker had no lease is stored again.
import * as Effect from "effect/Effect"
import { monotonicMillis } from "../../../internal/duration.ts"
import { readWorkerInfo } from "../../contract/views.ts"
import type { ServedHook } from "../../model/hook.ts"
import { persistently } from "../client/calls.ts"
import type { Services } from "../client/services.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { Store } from "../store/Store.ts"
import { Lease } from "./Lease.ts"
import { Self } from "./Self.ts"

/** The least time between two reads of the workers' records, in milliseconds. */
const readEvery = 5000

/**
 * Stores a worker's hooks. The returned Effect stores them again if another process may have changed them, and is cheap
 * to run often.
 */
export const saveHooks = Effect.fnUntraced(function* (
  hooks: ReadonlyArray<ServedHook>
): Effect.fn.Return<Effect.Effect<void, never, Services>, never, Services | Lease | Self> {
  const [{ id }, lease, { clock }] = [yield* Self.Service, yield* Lease.Service, yield* StoreTime]
  for (const hook of hooks) yield* persistently((store) => store.saveHook(hook))
  if (hooks.length === 0 || !(yield* Store).shared) return Effect.void
  /** By hook: the lease's term and the youngest worker with the hook, as of this worker's last save. */
  const savedFor = new Map<string, string>()
  let readAt = monotonicMillis(clock) + readEvery
  return Effect.gen(function* () {
    if (monotonicMillis(clock) < readAt) return
    readAt = monotonicMillis(clock) + readEvery
    // A worker's id sorts by the time at which it started.
    const workers = (yield* persistently((store) => store.workers())).toSorted((a, b) => (a.id < b.id ? 1 : -1))
    for (const hook of hooks) {
      const having = workers.filter(({ info }) => readWorkerInfo(info).hooks?.includes(hook.name))
      const occasion = `${lease.term} ${having[0]?.id}`
      if (having.find(({ alive }) => alive)?.id !== id) savedFor.delete(hook.name)
      else if (savedFor.get(hook.name) !== occasion) {
        yield* persistently((store) => store.saveHook(hook))
        savedFor.set(hook.name, occasion)
      }
    }
  })
})
