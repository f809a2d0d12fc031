// Finds parked runs. Temporal marks a run once five of its workflow tasks in a row have failed, which takes about a
// minute. Temporal knows nothing of an attempt that is handed over as unreadable. So a worker also leaves a record for
// each run that it sees parked.
import * as Effect from "effect/Effect"
import { StoreError, type WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { describe } from "./inspect.ts"
import { type Link, unlessMissing } from "../connection/link.ts"
import { time } from "./query.ts"
import { recordQueue } from "../protocol/records.ts"

const type = "pulse/parked"

const hour = 3_600_000

/** The most records that a listing reads. The listing reads each record's run too. */
const mostRecords = 1000

/** Records that one of Temporal's runs is parked. If this fails, the run's next try records it again. */
export const noteParked = (link: Link, runId: string): Effect.Effect<void> =>
  Effect.ignore(
    link.call(() =>
      link.plain.workflow.start(type, {
        workflowId: `${type}:${runId}`,
        taskQueue: recordQueue,
        workflowIdConflictPolicy: "USE_EXISTING",
        workflowExecutionTimeout: hour
      })
    )
  )

/** The keys of the runs that workers have seen parked lately. A record lasts an hour, and so may the wait for the next try. */
export const seenParked = Effect.fnUntraced(function* ({
  call,
  client: { options, workflowService }
}: Link): Effect.fn.Return<Array<string>, StoreError> {
  const { namespace } = options
  const { namespaceInfo } = yield* call(() => workflowService.describeNamespace({ namespace }))
  if (!namespaceInfo?.capabilities?.reportedProblemsSearchAttribute)
    return yield* new StoreError({
      message:
        "This Temporal server does not mark parked runs. Upgrade it. Runs.describe tells them from running ones.",
      permanent: true
    })
  const query = `WorkflowType = '${type}' AND StartTime >= ${time(Date.now() - 3 * hour)}`
  const { executions } = yield* call(() =>
    workflowService.listWorkflowExecutions({ namespace, query, pageSize: mostRecords })
  )
  return [...new Set(executions.map(({ execution }) => execution!.workflowId!.slice(type.length + 1)))]
})

/** Whether a run that was seen parked still is. */
export const isStillParked = (link: Link, id: string): Effect.Effect<boolean, WorkflowError> =>
  Effect.map(unlessMissing(describe(link, id)), (run) => run?.status === "parked")
