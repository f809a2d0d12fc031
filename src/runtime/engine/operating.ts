// The part of the engine with which an operator finds, ends and dismisses runs.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { briefly, callFor } from "./client/calls.ts"
import { listHooks } from "./client/hooks.ts"
import { heldLines } from "./client/lines.ts"
import { count, failures, list, ownFailures, workflows } from "./client/listings.ts"
import { mostSuspectedLines } from "../contract/lines.ts"
import { ParentsFirst } from "../contract/ParentsFirst.ts"
import type { Services } from "./client/services.ts"
import { cancel, dismiss, terminate, withRun } from "./client/stopping.ts"
import type { EngineService } from "../contract/service.ts"

type Reads = "list" | "count" | "failures" | "ownFailures" | "workflows" | "heldLines" | "firstsAheadOfChildren"
type Changes = "cancel" | "terminate" | "dismiss" | "changesAtOnce" | "hooks"

/** The listings, counts and changes of an operator, on a store's services. */
export const operating = (services: Context.Context<Services>): Pick<EngineService, Reads | Changes> => {
  const [provide, order] = [Effect.provideContext(services), new ParentsFirst()]
  const ending =
    (end: typeof cancel): EngineService["cancel"] =>
    (id, note, key) => {
      const change = withRun(id, key, (run) => Effect.andThen(order.awaitParent(run.parent?.key), end(run, note)))
      return provide(order.during(key, callFor(id, change)))
    }
  return {
    list: (filter) => provide(list(filter)),
    count: (filter) => provide(count(filter)),
    failures: provide(failures),
    ownFailures: provide(ownFailures),
    workflows: provide(workflows),
    heldLines: provide(heldLines),
    firstsAheadOfChildren: provide(briefly((store) => store.firstsAheadOfChildren(mostSuspectedLines))),
    cancel: ending(cancel),
    terminate: ending(terminate),
    dismiss: (id, key) => provide(callFor(id, withRun(id, key, dismiss))),
    hooks: { list: provide(listHooks), remove: (name) => provide(briefly((store) => store.removeHook(name))) },
    // Changes that are made together share one read and one commit.
    changesAtOnce: 500
  }
}
