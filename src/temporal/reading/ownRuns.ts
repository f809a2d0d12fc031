// Tells our runs from other applications' runs in the namespace. A run of format 1 or 2 has no mark in its memo. Nor
// has a run that Temporal's own tools have started and no worker has run yet. The definitions that workers publish
// identify such runs.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import { defaultPayloadConverter, type Payload } from "@temporalio/common"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { setRecent } from "../../internal/recent.ts"
import { readCatalog } from "../../runtime/contract/definitions.ts"
import { Trace } from "../../runtime/model/history.ts"
import { Labels } from "../../runtime/model/labels.ts"
import { Precedence } from "../../runtime/model/precedence.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { keyOfPayload } from "../connection/codec.ts"
import { readVersions } from "./definitionVersions.ts"
import { isMissing, isRefused } from "../connection/failures.ts"
import { gateQueue } from "../protocol/gateProtocol.ts"
import { callFor, type Link, perClient } from "../connection/link.ts"
import { memoPrefix } from "../protocol/memo.ts"
import { jobQueueOf, taskListOf } from "../protocol/protocol.ts"
import { recordQueue } from "../protocol/records.ts"

type Run = Pick<WorkflowExecutionInfo, "workflowId" | "runId" | "type" | "taskQueue" | "memo">

/**
 * The workflows that workers have published, by task list. A task list with only activities may share its queue's name
 * with another application.
 */
type Published = ReadonlyMap<string, ReadonlySet<string>>

/** After this many milliseconds, the definitions are read again for a run that they do not cover. */
const publishedLasts = 5000

/** After this many runs of one type and task queue that are not ours, further such runs are skipped without a read. */
const samples = 3

const cacheOf = perClient(() => ({
  published: new Map() as Published,
  readAt: -Infinity,
  /**
   * By type and task queue: `true` if a run has had the input of an earlier format, or else how many runs have had
   * another input.
   */
  earlierTypes: new Map<string, true | number>()
}))

const isPublished = async (link: Link, covers: (workflows: Published) => boolean): Promise<boolean> => {
  const cache = cacheOf(link)
  if (covers(cache.published)) return true
  if (Date.now() < cache.readAt + publishedLasts) return false
  const versions = await readVersions(link).catch((error) => (isRefused(error) ? [] : Promise.reject(error)))
  const workflows = new Map<string, Set<string>>()
  for (const { catalog, taskList } of versions)
    for (const { defaults } of readCatalog(catalog))
      if (!defaults.job) workflows.set(taskList, (workflows.get(taskList) ?? new Set<string>()).add(defaults.workflow))
  Object.assign(cache, { published: workflows, readAt: Date.now() })
  return covers(workflows)
}

/** Whether a run has our mark, or is a job or a built-in workflow on the queue that only we use. */
const isMarked = ({ memo = {}, taskQueue, type }: Run): boolean =>
  Object.keys(memo).some((key) => key.startsWith(memoPrefix)) || jobQueueOf(taskListOf(type, taskQueue)) === taskQueue

/** A `WorkflowInput` of format 1 or 2, for any run but a job. */
const EarlierInput = Schema.Struct({
  ...Precedence.fields,
  labels: Schema.optionalKey(Labels),
  timeout: Schema.optionalKey(Schema.Finite),
  delay: Schema.optionalKey(Schema.Finite),
  trace: Schema.optionalKey(Trace),
  startedAt: Schema.optionalKey(Schema.Finite),
  requested: Schema.optionalKey(Schema.JsonObject),
  continued: Schema.optionalKey(Schema.JsonObject)
})

const decodeEarlierInput = Schema.decodeUnknownSync(EarlierInput, { onExcessProperty: "error" })

const isEarlierInput = (payload: Payload): boolean =>
  keyOfPayload(payload) !== null ||
  Result.isSuccess(Result.try(() => decodeEarlierInput(defaultPayloadConverter.fromPayload(payload))))

const hasEarlierInput = ({ client }: Link, { runId, workflowId }: Run): Promise<boolean> =>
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

/**
 * Whether runs of this type have the arguments of format 1 or 2. Those arguments are often just `{}`, so this is no
 * proof.
 */
const seemsEarlier = async (link: Link, run: Run): Promise<boolean> => {
  const { earlierTypes } = cacheOf(link)
  const type = `${run.type}\t${run.taskQueue}`
  const known = earlierTypes.get(type) ?? 0
  if (known === true || known >= samples) return known === true
  const fits = await hasEarlierInput(link, run)
  if (earlierTypes.get(type) !== true) setRecent(earlierTypes, type, fits || known + 1, 10_000)
  return fits
}

/** Whether a run in one of Temporal's listings is to be shown as ours. */
export const isOurs = async (link: Link, run: Run): Promise<boolean> =>
  isMarked(run) ||
  run.taskQueue === link.checkedList ||
  (await isPublished(link, (workflows) => workflows.has(run.taskQueue))) ||
  (await seemsEarlier(link, run))

/** Refuses a run that a bulk change has found in a listing, unless that run is certain to be ours. */
export const checkOurs = Effect.fnUntraced(function* (link: Link, run: Run): Effect.fn.Return<void, WorkflowError> {
  const { taskQueue, type, workflowId: id } = run
  const covers = (workflows: Published): boolean => workflows.get(taskQueue)?.has(type) ?? false
  if (isMarked(run) || (yield* callFor(link, id, () => isPublished(link, covers)))) return
  const message = `it may be another application's, since no worker has published workflow "${type}" on task list "${taskQueue}". Start such a worker, or end the run by its id.`
  return yield* new WorkflowError({ id, reason: { _tag: "Unsupported", message } })
})

/** Keeps our records and gates out of a query, which spares reading them. */
export const withoutRecords = (query: string): string =>
  [query, `TaskQueue NOT IN ('${recordQueue}', '${gateQueue}')`].filter(Boolean).join(" AND ")

/** Our runs among the results of one of Temporal's queries. */
export async function* ownRuns(link: Link, query: string, pageSize = 1000): AsyncGenerator<WorkflowExecutionInfo> {
  for await (const run of link.client.workflow.list({ query: withoutRecords(query), pageSize }))
    if (await isOurs(link, run)) yield run
}
