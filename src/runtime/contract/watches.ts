// The failures of watches. All watches of a client share one activity, so that activity's failures do not say which
// watch is failing.
import * as Effect from "effect/Effect"
import { field } from "../../internal/errors.ts"
import { fileRunOf, watchOf, watchPrefix } from "../model/ownRuns.ts"
import { isLook, mayBeFileRun } from "../model/watches.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import type { EngineService } from "./service.ts"
import type { FailingActivity, FailingWatch, RunDescription } from "./views.ts"

/** The most failing watches that are named. Each watch costs a read of its run. */
const mostNamed = 100

/** The watch whose own run this is, if its latest look has failed. */
export const toFailingWatch = (run: RunDescription): FailingWatch | undefined => {
  const [{ activities, endedAt, id, payload, taskList }, name] = [run, watchOf(run)]
  const cause = activities.find(({ activity }) => isLook(activity))?.attempts.at(-1)?.cause
  if (cause === undefined || endedAt !== undefined || name === undefined) return undefined
  const folder = String(field(field(payload, "plan"), "path") ?? "")
  const noAnswer = `Watch "${name}" cannot look at ${JSON.stringify(folder)}. Its server does not answer.`
  return { id, name, folder, taskList, message: cause._tag === "Failed" ? cause.message : noAnswer }
}

/** An engine's failing activities, with the watches behind each look. */
export const failuresWithWatches = (
  engine: EngineService
): Effect.Effect<ReadonlyArray<FailingActivity>, StoreError> => {
  const withWatches = Effect.fnUntraced(function* (failing: FailingActivity) {
    const { activity, code } = failing
    if (!isLook(activity)) return failing
    const runs = yield* engine.list({ activity, code, idPrefix: watchPrefix, status: "running", limit: mostNamed })
    const read = ({ id }: { readonly id: string }): Effect.Effect<FailingWatch | undefined> =>
      Effect.orElseSucceed(Effect.map(engine.describe(id), toFailingWatch), () => undefined)
    return {
      ...failing,
      watches: (yield* Effect.forEach(runs, read, { concurrency: 10 })).flatMap((each) => each ?? [])
    }
  })
  return Effect.flatMap(engine.failures, Effect.forEach(withWatches))
}

/**
 * Dismisses a run. The parent of a watched file's run has failed with it, and holds the watch's line, so the parent is
 * dismissed too.
 */
export const dismissWithParent = Effect.fnUntraced(function* (
  engine: EngineService,
  id: string,
  key?: string
): Effect.fn.Return<boolean, WorkflowError> {
  const isDismissed = yield* engine.dismiss(id, key)
  if (!mayBeFileRun(id)) return isDismissed
  const found = engine.summary(watchPrefix + id)
  const parent = yield* Effect.catchReason(found, "WorkflowError", "NotFound", () => Effect.undefined)
  return (
    (parent !== undefined && fileRunOf(parent) === id && (yield* engine.dismiss(parent.id, parent.key))) || isDismissed
  )
})
