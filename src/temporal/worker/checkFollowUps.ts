// A follow-up is not a run yet, so no listing has it. But its start has been acknowledged, and must suit the code of a
// deploy.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type CheckedRun, type Deploy, problemIn } from "../../runtime/contract/check.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { readFollowUp } from "../client/followUps.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { followUpType } from "../protocol/debounce.ts"
import { jobQueueOf } from "../protocol/protocol.ts"

const checkOne = Effect.fnUntraced(
  function* (link: Link, deploy: Deploy, id: string) {
    const given = yield* readFollowUp(link, { id, key: id.slice(followUpType.length + 1) })
    if (given === undefined) return []
    const [{ taskList, workflow: name }, [payload, { job }]] = [given, given.latest.carried]
    const work = [{ kind: job ? "activity" : "workflow", name, taskList, payload } as const]
    return [{ id, problem: problemIn(deploy, { work }, () => undefined) }]
  },
  Effect.mapError(({ message }) => new StoreError({ message }))
)

/** Checks the start of each open follow-up on the task list of a deploy. */
export const checkFollowUps = (link: Link, deploy: Deploy): Stream.Stream<CheckedRun, StoreError> =>
  streamOf(link, () =>
    link.client.workflow.list({ query: `WorkflowType = '${followUpType}' AND ExecutionStatus = 'Running'` })
  ).pipe(
    Stream.filter(({ taskQueue }) => taskQueue === jobQueueOf(deploy.taskList)),
    Stream.mapEffect(({ workflowId }) => checkOne(link, deploy, workflowId), { concurrency: 8 }),
    Stream.flattenIterable
  )
