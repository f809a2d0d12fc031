// The part of the engine with which an operator counts, ends and dismisses runs.
import * as Effect from "effect/Effect"
import { failedStatuses, toFailingActivities, toFailingWorkflows } from "../runtime/contract/failures.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { makeClient } from "./client.ts"
import { dismiss, withDismissal } from "./dismissals.ts"
import { hooksOn } from "./hooks.ts"
import { describeOne, findRun, firstRunIdOf, makeInspector } from "./inspect.ts"
import type { Link } from "./link.ts"
import { count, failureCounts } from "./list.ts"

type Finding = "count" | "failures" | "ownFailures" | "summary" | "describe" | "hooks"
type Changing = "cancel" | "terminate" | "dismiss" | "changesAtOnce"

/** Makes that part. */
export const operating = (link: Link): Pick<EngineService, Finding | Changing> => {
  const [client, inspector] = [makeClient(link), makeInspector(link)]

  /** Ends the run that a listing has given this key, which it loses when it continues as new or is resumed. */
  const ifSame = Effect.fnUntraced(function* (
    id: string,
    key: string | undefined,
    end: Effect.Effect<boolean, WorkflowError>
  ) {
    if (key === undefined) return yield* end
    const latest = yield* findRun(link, id)
    const isSame = latest.runId === key || firstRunIdOf(yield* describeOne(link, id, key)) === firstRunIdOf(latest)
    return isSame && (yield* end)
  })

  return {
    count: (options) => count(link, options),
    failures: Effect.map(failureCounts(link), toFailingActivities),
    ownFailures: Effect.map(failureCounts(link, failedStatuses), toFailingWorkflows),
    summary: (id) => Effect.flatMap(inspector.summary(id), (run) => withDismissal(link, run)),
    describe: (id) => Effect.flatMap(inspector.describe(id), (run) => withDismissal(link, run)),
    hooks: hooksOn(link),
    cancel: (id, note, key) => ifSame(id, key, client.cancel(id, note)),
    terminate: (id, note, key) => ifSame(id, key, client.terminate(id, note)),
    dismiss: (id, key) =>
      Effect.flatMap(inspector.summary(id), (run) =>
        (key ?? run.key) === run.key ? dismiss(link, run) : Effect.succeed(false)
      ),
    changesAtOnce: 50
  }
}
