// Describes the stored hooks, and retires the hooks that no worker has any more.
import * as Effect from "effect/Effect"
import { formatMillis } from "../../../internal/duration.ts"
import { counted } from "../../../internal/text.ts"
import { type HookDescription, readWorkerInfo } from "../../contract/views.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import type { HookRow } from "../store/hooks.ts"
import { briefly, storeNow } from "./calls.ts"
import type { Services } from "./services.ts"

/** A hook gets no more endings once no worker has had it for this many milliseconds. */
const retireAfter = 7 * 24 * 60 * 60 * 1000

/**
 * Describes the hooks with these rows. A hook that was removed just as a run ended has that ending but no row, and is
 * listed too.
 */
const describe = Effect.fnUntraced(function* (
  rows: ReadonlyArray<HookRow>
): Effect.fn.Return<Array<HookDescription>, StoreError, Services> {
  const [counts, workers] = [
    yield* briefly((store) => store.countEndings()),
    yield* briefly((store) => store.workers())
  ]
  const served = workers.flatMap(({ alive, info }) => (alive ? (readWorkerInfo(info).hooks ?? []) : []))
  return [...new Set([...rows, ...counts].map(({ name }) => name))].sort().map((name) => {
    const { oldestAt, waiting = 0 } = counts.find((count) => count.name === name) ?? {}
    const isRetired = rows.find((row) => row.name === name)?.isRetired ?? true
    return { name, served: served.includes(name), waiting, oldestAt, ...(isRetired && { retired: true }) }
  })
})

/** The stored hooks, sorted by name. */
export const listHooks: Effect.Effect<Array<HookDescription>, StoreError, Services> = Effect.flatMap(
  briefly((store) => store.hooks()),
  describe
)

const warningFor = ({ name, waiting }: HookDescription, left: number): string =>
  `No worker has onEnd "${name}", and ${counted(waiting, "ending waits", "endings wait")} for it. ` +
  `${left > 0 ? `In ${formatMillis(left)} it gets no more` : "It gets no more"}. ` +
  `Put it back among the handlers, or call Runs.removeHook("${name}").`

/**
 * Warns of each hook that no worker has, and eventually retires it, so that a hook removed by a deploy does not fill
 * the store. Only a worker runs this check, so nothing is retired while no worker runs at all.
 */
export const checkHooks: Effect.Effect<void, StoreError, Services> = Effect.gen(function* () {
  const rows = yield* briefly((store) => store.hooks())
  if (rows.length === 0) return
  const [hooks, now] = [yield* describe(rows), yield* storeNow]
  for (const { missingSince: read, name } of rows) {
    const hook = hooks.find((each) => each.name === name)!
    const missingSince = hook.served ? null : (read ?? now)
    const left = (missingSince ?? now) + retireAfter - now
    if (missingSince === null && read === null) continue
    yield* briefly((store) => store.markHook({ name, missingSince, isRetired: left <= 0 }, read))
    if (!hook.served) yield* Effect.logWarning(warningFor(hook, left))
  }
})
