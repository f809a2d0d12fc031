// The failures of watches. All watches of a client share one activity, so that activity's failures do not say which
// watch is failing.
import * as Effect from "effect/Effect"
import { field } from "../../internal/errors.ts"
import { fileRunOf, hasStopped, scheduleOf, schedulePrefix, watchOf, watchPrefix } from "../model/ownRuns.ts"
import { isLook, mayBeFileRun } from "../model/watches.ts"
import { type StoreError, WorkflowError } from "../model/WorkflowError.ts"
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
 * Whether a run may be dismissed. The own run of a schedule or a watch may not, because a dismissal is how the removal
 * of a stopped one is stored. It fails for a stopped one, and names the fix.
 */
export const mayDismiss = Effect.fnUntraced(function* (
  engine: EngineService,
  id: string
): Effect.fn.Return<boolean, WorkflowError> {
  if (!id.startsWith(schedulePrefix) && !id.startsWith(watchPrefix)) return true
  const run = yield* Effect.catchReason(engine.summary(id), "WorkflowError", "NotFound", () => Effect.undefined)
  if (run === undefined || (scheduleOf(run) ?? watchOf(run)) === undefined) return true
  if (!hasStopped(run)) return false
  const [kind, remove] = scheduleOf(run) === undefined ? ["watch", "Watches.remove"] : ["schedule", "Schedules.remove"]
  const message =
    `it is the run behind a stopped ${kind}, and dismissing it would remove the ${kind}. ` +
    `Create the ${kind} again or start a worker that has it. To end it for good, call ${remove}.`
  return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
})

/**
 * Dismisses a run. The parent of a watched file's run has failed with it, and holds the watch's line, so the parent is
 * dismissed too.
 */
export const dismissWithParent = Effect.fnUntraced(function* (
  engine: EngineService,
  id: string,
  key?: string
): Effect.fn.Return<boolean, WorkflowError> {
  if (!(yield* mayDismiss(engine, id))) return false
  const isDismissed = yield* engine.dismiss(id, key)
  if (!mayBeFileRun(id)) return isDismissed
  const found = engine.summary(watchPrefix + id)
  const parent = yield* Effect.catchReason(found, "WorkflowError", "NotFound", () => Effect.undefined)
  return (
    (parent !== undefined && fileRunOf(parent) === id && (yield* engine.dismiss(parent.id, parent.key))) || isDismissed
  )
})
