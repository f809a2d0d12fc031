// Finds the runs that match a filter. Conditions that Temporal's queries cannot express are applied here, to the
// query's results.
import type { WorkflowExecutionInfo } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { asksForFailure, takesFailure } from "../../runtime/contract/filter.ts"
import type { RunSummary } from "../../runtime/contract/views.ts"
import type { Failure } from "../../runtime/model/failure.ts"
import { withoutResumed } from "./claims.ts"
import { readable } from "../connection/codec.ts"
import { withDismissals } from "./dismissals.ts"
import { labelsKey, toKeywords } from "../protocol/labels.ts"
import type { Link } from "../connection/link.ts"
import { ownRuns } from "./ownRuns.ts"
import { isStillParked } from "./parked.ts"
import { failureKey, jobQueueOf } from "../protocol/protocol.ts"
import { type Search, toQuery } from "./query.ts"
import { failureOf, summary } from "./summary.ts"

/** A run that has been found, with its whole failure. */
export interface Found extends RunSummary {
  readonly failure: Failure | undefined
}

/** How to search. */
export interface Reading {
  readonly pageSize: number
  /** Whether the caller needs each run's failure. */
  readonly needsFailures?: boolean
}

/** Temporal's number for the state of a task that no worker has taken. */
const scheduled = 1

const waitsOn = async (
  { client }: Link,
  { id, key, taskList: own }: RunSummary,
  taskList: string
): Promise<boolean> => {
  const { pendingActivities, pendingWorkflowTask } = (await client.workflow.getHandle(id, key).describe()).raw
  const queues = [taskList, jobQueueOf(taskList)]
  return (
    (own === taskList && pendingWorkflowTask?.state === scheduled) ||
    (pendingActivities ?? []).some(
      ({ activityOptions, state }) => state === scheduled && queues.includes(activityOptions?.taskQueue?.name ?? "")
    )
  )
}

/** How many runs a search may examine. A search for a backlog must describe each run, so its bound is the lowest. */
export const mostExamined = (search: Search, needsFailures = false): number =>
  search.waiting ? 2000 : search.idContains || asksForFailure(search) || needsFailures ? 100_000 : Infinity

const mayBeParked = ({ seenParked }: Search, { key, status }: Found): boolean =>
  status === "running" && (seenParked?.includes(key) ?? false)

/** Reads the runs that a worker has seen parked, and keeps the runs that are still parked. */
const confirmParked = async (link: Link, search: Search, runs: Array<Found>): Promise<Array<Found>> => {
  if (search.seenParked === undefined) return runs
  const confirm = (run: Found) =>
    mayBeParked(search, run)
      ? Effect.map(isStillParked(link, run.id), (isParked) => (isParked ? [{ ...run, status: "parked" as const }] : []))
      : Effect.succeed([run])
  return (await Effect.runPromise(Effect.forEach(runs, confirm, { concurrency: 20 }))).flat()
}

/** Whether a run that the query has given matches the search. Temporal's database may match loosely. */
const passes = async (link: Link, search: Search, listed: WorkflowExecutionInfo, run: Found): Promise<boolean> => {
  const { failedSince = -Infinity, idContains = "", idPrefix = "", labels = {}, taskList, waiting, workflow } = search
  const { failure } = run
  return (
    ((search.statuses?.includes(run.status) ?? true) || mayBeParked(search, run)) &&
    run.id.startsWith(idPrefix) &&
    run.id.includes(idContains) &&
    (workflow ?? run.workflow) === run.workflow &&
    (taskList ?? run.taskList) === run.taskList &&
    toKeywords(labels).every((keyword) => listed.typedSearchAttributes.get(labelsKey)?.includes(keyword)) &&
    (search.endedFrom === undefined || run.endedAt !== undefined) &&
    (!asksForFailure(search) ||
      (failure !== undefined && failure.at >= failedSince && takesFailure(search, failure))) &&
    (waiting === undefined || (run.endedAt === undefined && (await waitsOn(link, run, waiting.taskList))))
  )
}

/** The runs that match a search, each once and in Temporal's order, a page at a time. */
export async function* findRuns(
  link: Link,
  search: Search,
  { needsFailures, pageSize }: Reading
): AsyncGenerator<Array<Found>> {
  const most = mostExamined(search, needsFailures)
  const finish = async (found: Array<Found>): Promise<Array<Found>> => {
    const runs = await confirmParked(link, search, await withoutResumed(link, found))
    return search.dismissed === undefined
      ? runs
      : (await withDismissals(link, runs)).filter(({ dismissed = false }) => dismissed === search.dismissed)
  }
  // A run that ends during the search is listed a second time.
  const running = new Set<string>()
  let [page, examined] = [new Array<Found>(), 0]
  for await (const listed of ownRuns(link, toQuery(search), pageSize)) {
    if (++examined > most)
      throw new Error(
        `this filter would have to look at more than ${most} runs. Narrow it by workflow, status or time.`
      )
    // A search for failures must not pass over a run that it cannot decrypt.
    if (needsFailures || asksForFailure(search)) readable(listed.memo?.[failureKey])
    const run = { ...summary(listed), failure: failureOf(listed) }
    if (running.has(run.key) || !(await passes(link, search, listed, run))) continue
    if (run.endedAt === undefined) running.add(run.key)
    if (page.push(run) < pageSize) continue
    yield await finish(page)
    page = []
  }
  yield await finish(page)
}
