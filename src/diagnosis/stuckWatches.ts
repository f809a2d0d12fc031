// The watches that leave files although their looks succeed. No index finds such watches, so every watch's run has to
// be read.
import * as Effect from "effect/Effect"
import { field } from "../internal/errors.ts"
import { Engine, type EngineService } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { watchPrefix } from "../runtime/model/ownRuns.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { watchNames } from "../runtime/watches/describe.ts"
import { ofFilesLeftBy } from "./watches.ts"

/**
 * A search stays valid for this many milliseconds for each watch that it has read, which makes a minute for 1,000
 * watches.
 */
const goodForEach = 60

const searches = new WeakMap<EngineService, { readonly names: ReadonlyArray<string>; readonly goodUntil: number }>()

const leavesFiles = (engine: EngineService, name: string): Effect.Effect<boolean> =>
  Effect.match(engine.describe(watchPrefix + name), {
    onSuccess: ({ payload }) =>
      (field(field(payload, "left"), "heldBy") ?? field(field(payload, "left"), "wrongCase")) !== undefined,
    onFailure: () => false
  })

/** The findings about the files that all watches leave, for a caller that asks every few seconds. */
export const ofStuckWatches: Effect.Effect<ReadonlyArray<Finding>, StoreError, Engine> = Effect.gen(function* () {
  const [engine, now] = [yield* Engine, yield* engineTime]
  if (now >= (searches.get(engine)?.goodUntil ?? now)) {
    const all = yield* watchNames()
    const names = yield* Effect.filter(all, (name) => leavesFiles(engine, name), { concurrency: 10 })
    searches.set(engine, { names, goodUntil: now + all.length * goodForEach })
  }
  return yield* ofFilesLeftBy(searches.get(engine)!.names)
})
