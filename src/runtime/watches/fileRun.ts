// Each file gets a built-in run, which waits for the user's run and then puts the file away.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { within } from "../../internal/paths.ts"
import { forever } from "../../policy/RetryPolicy.ts"
import { useStarter } from "../contract/service.ts"
import { fromStoredStart } from "../contract/storedStart.ts"
import { Purpose } from "../decider/commands.ts"
import { type BuiltInError, problemOf } from "../decider/outcome.ts"
import type { Executor } from "../model/activity.ts"
import type { Handler } from "../model/handler.ts"
import { watchPrefix } from "../model/ownRuns.ts"
import type { StoredStart } from "../model/StoredStart.ts"
import { type Reason, WorkflowError } from "../model/WorkflowError.ts"
import * as Workflow from "../Workflow.ts"
import type { WatchedClient } from "./client.ts"
import { runIdOf } from "./ids.ts"
import { labelsFor } from "./label.ts"
import { type Plan, Taken } from "./model.ts"
import { Gone } from "./orders.ts"

/**
 * The parts that differ between the two kinds of watches. A watch among the handlers has them from its code, and a
 * created watch from its plan.
 */
export interface WatchParts {
  readonly name: string
  readonly client: WatchedClient
  /** The start of the user's run for a file. */
  readonly startOf: (taken: Taken) => Effect.Effect<StoredStart, BuiltInError, Executor>
}

/** A file as a listing would show it. */
export const entryOf = ({
  file: { etag, modifiedAt, name, size },
  plan
}: Taken): { name: string; path: string; type: "file"; size: number; modifiedAt: number; etag?: string } => ({
  name,
  path: within(plan.path, name),
  type: "file",
  size,
  modifiedAt,
  ...(etag !== undefined && { etag })
})

/** A start with the label that says which version of a file it is for. */
export const withFileLabel = (
  start: StoredStart,
  taken: Taken,
  client: string,
  tenant: string | undefined
): StoredStart => ({
  ...start,
  labels: { ...start.labels, ...labelsFor(taken, { client, tenant, path: entryOf(taken).path }) }
})

const runFor = Effect.fnUntraced(function* ({ name, startOf }: WatchParts, taken: Taken) {
  const start = yield* startOf(taken)
  const [id, outcome] = yield* useStarter((starter) => starter.execute(fromStoredStart(start, runIdOf(name, taken))))
  if (outcome._tag === "Succeeded") return true
  // A resume of this run would revive a child that an operator has stopped, so this run must not fail with it.
  if (outcome._tag === "Aborted" && ["Cancelled", "Terminated"].includes(outcome.reason._tag)) return false
  const failed: Reason = { _tag: "Failed", message: problemOf(id, outcome)!, stack: "" }
  return yield* new WorkflowError({ id, reason: outcome._tag === "Aborted" ? outcome.reason : failed })
})

const putAway = Effect.fnUntraced(function* ({ client, name }: WatchParts, taken: Taken, action: Plan["onSuccess"]) {
  if (action === undefined) return {}
  const call = client.activities.putAway.execute({ ...taken, action }, { retry: forever, atMostOnce: false })
  const { isGone, isMarkerGone, ...moved } = yield* call
  const { key, markerKey = "" } = taken.file
  const gone = { at: taken.at, key: isMarkerGone ? key + markerKey : key }
  if (isGone) yield* Effect.ignore(Gone.send(watchPrefix + name, gone))
  return moved
})

const Result = Schema.Struct({ succeeded: Schema.Boolean, movedTo: Schema.optionalKey(Schema.String) })

/**
 * Defines the built-in run for a file. That run fails when the user's run fails, so that a resume continues both runs
 * and then puts the file away as a success.
 */
export const makeFileRun = (
  workflowName: string,
  partsOf: (plan: Plan) => WatchParts
): readonly [Workflow.Workflow<Taken, typeof Result.Type, never>, Handler] => {
  const workflow = Workflow.make(workflowName, { payload: Taken, success: Result })
  const handler = workflow.implement(
    Effect.fnUntraced(function* (taken) {
      const [{ onFailure, onSuccess }, parts] = [taken.plan, partsOf(taken.plan)]
      const setAside = Effect.provideService(Effect.ignore(putAway(parts, taken, onFailure)), Purpose, "cleanup")
      const succeeded = yield* Effect.tapError(runFor(parts, taken), () => setAside)
      return { succeeded, ...(yield* putAway(parts, taken, succeeded ? onSuccess : onFailure)) }
    })
  )
  return [workflow, handler]
}
