// Lists and counts runs. A listing has the newest first. Temporal's own order changes whenever a run ends, so pages cannot follow it.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Struct from "effect/Struct"
import { setRecent } from "../../internal/recent.ts"
import { countedStatuses, type FailureCount } from "../../runtime/contract/failures.ts"
import { findsNothing, type RunFilter, toFilter } from "../../runtime/contract/filter.ts"
import type { ListOptions, RunSummary } from "../../runtime/contract/views.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { withDismissals } from "./dismissals.ts"
import { type Link, type PageEnd, streamOf } from "../connection/link.ts"
import { seenParked } from "./parked.ts"
import { literal, type Search } from "./query.ts"
import { findRuns, mostExamined } from "./search.ts"

/** The most runs in one of Temporal's pages. */
const largestPage = 1000

/** A run's place in a listing. It never changes. */
type Place = Pick<RunSummary, "key" | "startedAt">

const newestFirst = (a: Place, b: Place): number =>
  b.startedAt - a.startedAt || (a.key < b.key ? 1 : a.key > b.key ? -1 : 0)

/** A link remembers the ends of its latest pages, so that a listing can go on after a run that has since been removed. */
const pageEndAt = Effect.fnUntraced(function* (link: Link, key: string): Effect.fn.Return<PageEnd, StoreError> {
  const known = link.pageEnds.get(key)
  if (known) return known
  const [run] = yield* Stream.runCollect(
    streamOf(link, () => link.client.workflow.list({ query: `RunId = ${literal(key)}` }))
  )
  if (run) return { key, startedAt: run.startTime.getTime(), listedAt: Date.now() }
  return yield* new StoreError({
    message: `Temporal has no run with the key ${key}, so a listing cannot go on after it. Start again, or use until.`
  })
})

/**
 * The newest matching runs that come after a place. Temporal cannot sort by start time. So once it has given twice as
 * many runs as are wanted, it is asked again for only the runs that are at least as new as the newer half.
 */
const newest = async (
  link: Link,
  search: Search,
  limit: number,
  after: Place | undefined
): Promise<Array<RunSummary>> => {
  const enough = Math.max(2 * limit, 100)
  const pageSize = mostExamined(search) < Infinity ? largestPage : Math.min(enough, largestPage)
  const runs = new Map<string, RunSummary>()
  const best = (): Array<RunSummary> => [...runs.values()].sort(newestFirst).slice(0, limit)
  for await (const page of findRuns(link, search, { pageSize })) {
    for (const run of page) if (!after || newestFirst(after, run) < 0) runs.set(run.key, Struct.omit(run, ["failure"]))
    const startedFrom = runs.size < enough ? -Infinity : best().at(-1)!.startedAt
    if (startedFrom <= (search.startedFrom ?? -Infinity)) continue
    // The newer half stays in, even if those runs have ended by now. A short page would look like the last page.
    for (const newer of await newest(link, { ...search, startedFrom }, limit, after)) runs.set(newer.key, newer)
    break
  }
  return best()
}

/** The filter for these options, or `undefined` if no run can match them. */
const filterOf = Effect.fnUntraced(function* (
  link: Link,
  options: ListOptions
): Effect.fn.Return<(RunFilter & Search) | undefined, StoreError> {
  const filter = findsNothing(options) ? undefined : toFilter(options, Date.now())
  if (filter === undefined || filter.statuses?.length === 0) return undefined
  const isForParked = filter.statuses?.includes("parked") && !filter.statuses.includes("running")
  return isForParked ? { ...filter, seenParked: yield* seenParked(link) } : filter
})

/** One page of runs. A run that continues as new while its listing is paged keeps its place, so no page misses it. */
export const list = Effect.fnUntraced(function* (
  link: Link,
  options: ListOptions
): Effect.fn.Return<Array<RunSummary>, StoreError> {
  const filter = yield* filterOf(link, options)
  if (filter === undefined) return []
  const after = options.after === undefined ? undefined : yield* pageEndAt(link, options.after)
  const startedBefore = after ? Math.min(after.startedAt + 1, filter.startedBefore ?? Infinity) : filter.startedBefore
  const [search, listedAt] = [{ ...filter, startedBefore, runningAt: after?.listedAt }, after?.listedAt ?? Date.now()]
  const runs = yield* link.call(async () => {
    const found = await newest(link, search, filter.limit, after)
    return filter.dismissed === undefined ? withDismissals(link, found) : found
  })
  const last = runs.at(-1)
  if (last) setRecent(link.pageEnds, last.key, { key: last.key, startedAt: last.startedAt, listedAt })
  return runs
})

/** Counts by listing. Temporal's own count would include other applications' runs, and the failures of resumed runs. */
export const count = (link: Link, options: ListOptions): Effect.Effect<number, StoreError> =>
  Effect.flatMap(filterOf(link, options), (filter) =>
    link.call(async () => {
      let total = 0
      if (filter) for await (const { length } of findRuns(link, filter, { pageSize: largestPage })) total += length
      return total
    })
  )

/** A count for each run that is failing or has failed, and is not dismissed. */
export const failureCounts = (link: Link, statuses = countedStatuses): Effect.Effect<Array<FailureCount>, StoreError> =>
  link.call(async () => {
    const counts: Array<FailureCount> = []
    for await (const page of findRuns(
      link,
      { statuses, dismissed: false },
      { pageSize: largestPage, needsFailures: true }
    ))
      for (const { failure, status, workflow } of page)
        if (failure) counts.push({ ...failure, status, workflow, count: 1 })
    return counts
  })

/** Temporal cannot list its workflow types or its task queues. The names in the latest runs stand in for them. */
export const namesInUse = (link: Link, field: "workflow" | "taskList"): Effect.Effect<Array<string>, StoreError> =>
  Effect.map(list(link, { limit: 200 }), (runs) => [...new Set(runs.map((run) => run[field]))].sort())
