// The runs that a watch has started before it got `inOrder` are in no line, so its looks keep later files behind them.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Engine } from "../../runtime/contract/service.ts"
import { watchPrefix } from "../../runtime/model/ownRuns.ts"
import { fileNameIn } from "../../runtime/watches/ids.ts"
import type { Scan } from "../../runtime/watches/model.ts"
import { FileError } from "../transfer/Volume.ts"

/** The prefix of a watch's ids also matches the runs of watches whose names go on with a slash, so a page is read. */
const mostListed = 1000

/** The name of a file whose run began before the watch got `inOrder`, and has not ended. */
export const findUnordered = Effect.fnUntraced(
  function* ({ memory, plan, watch }: Scan) {
    const engine = Option.getOrUndefined(yield* Effect.serviceOption(Engine))
    const isNew = memory.folder === undefined && memory.taken.length === 0
    if (plan.inOrder === undefined || memory.isInOrder || isNew || watch === undefined || !engine) return undefined
    if (engine.awaitListings) yield* engine.awaitListings
    const idPrefix = `${watchPrefix}${watch}/`
    const runs = yield* engine.list({ idPrefix, status: ["running", "parked"], limit: mostListed })
    return runs.flatMap((run) => fileNameIn(watch, run) ?? []).at(-1)
  },
  Effect.mapError(({ message }) => new FileError({ category: "SERVICE_UNAVAILABLE", code: "STORE_FAILED", message }))
)
