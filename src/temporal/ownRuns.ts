// Tells our runs from those of other applications in the namespace.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import { defaultPayloadConverter, type Payload } from "@temporalio/common"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { setRecent } from "../internal/recent.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { keyOfPayload } from "./codec.ts"
import { isMissing } from "./failures.ts"
import type { Link } from "./link.ts"
import { memoPrefix } from "./memo.ts"

/** All that a `WorkflowInput` of format 1 or 2 can have. */
const earlierInput = new Set(
  "job labels timeout delay trace requested startedAt continued priority fairness".split(" ")
)

/** After so many runs of one type and task queue that are not ours, the others are passed over unread. */
const samples = 3

const isEarlierInput = (payload: Payload): boolean => {
  if (keyOfPayload(payload) !== null) return true
  const input = Result.getOrUndefined(Result.try(() => defaultPayloadConverter.fromPayload(payload)))
  const isJson = Predicate.isObject(input) && !ArrayBuffer.isView(input)
  return isJson && Object.keys(input).every((key) => earlierInput.has(key))
}

/** Formats 1 and 2 did not mark a run's memo, so only its arguments show that we have started it. */
const isOfEarlierFormat = ({ client }: Link, { runId, workflowId }: WorkflowExecutionInfo): Promise<boolean> =>
  client.workflowService
    .getWorkflowExecutionHistory({
      namespace: client.options.namespace,
      execution: { workflowId, runId },
      maximumPageSize: 1
    })
    .then(
      ({ history }) => {
        const given = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? []
        return given.length === 2 && isEarlierInput(given[1]!)
      },
      (error) => (isMissing(error) ? false : Promise.reject(error))
    )

const isOurs = async (link: Link, run: WorkflowExecutionInfo): Promise<boolean> => {
  const type = `${run.type}\t${run.taskQueue}`
  const known = link.ownTypes.get(type) ?? 0
  const isMarked = known === true || Object.keys(run.memo ?? {}).some((key) => key.startsWith(memoPrefix))
  const isOwn = isMarked || (known < samples && (await isOfEarlierFormat(link, run)))
  if (known !== true) setRecent(link.ownTypes, type, isOwn || known + 1, 10_000)
  return isOwn
}

/** Our runs among those that a query of Temporal's gives. */
export async function* ownRuns(link: Link, query: string, pageSize = 1000): AsyncGenerator<WorkflowExecutionInfo> {
  for await (const run of link.client.workflow.list({ query, pageSize })) if (await isOurs(link, run)) yield run
}

/** The same as a Stream, which holds one page at a time. */
export const streamOwnRuns = (link: Link, query: string): Stream.Stream<WorkflowExecutionInfo, StoreError> =>
  Stream.suspend(() => {
    const runs = ownRuns(link, query)
    return Stream.fromEffectRepeat(link.call(() => runs.next())).pipe(
      Stream.takeWhile((next) => !next.done),
      Stream.map(({ value }) => value as WorkflowExecutionInfo)
    )
  })
