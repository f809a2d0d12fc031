// The memory store's queries that scan every run.
import * as Effect from "effect/Effect"
import * as Order from "effect/Order"
import { countedStatuses, type FailureCount, noActivity } from "../../contract/failures.ts"
import { asksForFailure, newestOf, type RunFilter } from "../../contract/filter.ts"
import { fromFailureRow, isKindFor } from "./failures.ts"
import type { MemoryTables, RunRecord } from "./MemoryTables.ts"
import { isKeptAt, keptUntil } from "./retention.ts"
import type { RunRow, Store } from "./Store.ts"

const passes = (filter: RunFilter, { entries, state: { row: run } }: RunRecord): boolean =>
  Object.entries(filter.labels ?? {}).every(([name, value]) => entries?.get(`label ${name}`)?.value === value) &&
  (filter.statuses?.includes(run.status) ?? true) &&
  (filter.workflow ?? run.workflow) === run.workflow &&
  (filter.taskList ?? run.taskList) === run.taskList &&
  (!asksForFailure(filter) ||
    (run.failure !== null &&
      isKindFor(filter, run.failure.kind) &&
      run.failure.at >= (filter.failedSince ?? -Infinity))) &&
  run.id.startsWith(filter.idPrefix ?? "") &&
  run.id.includes(filter.idContains ?? "") &&
  run.startedAt >= (filter.startedFrom ?? -Infinity) &&
  run.startedAt < (filter.startedBefore ?? Infinity) &&
  (run.endedAt ?? Infinity) <= (filter.endedBy ?? Infinity) &&
  (filter.endedFrom === undefined || (run.endedAt ?? -Infinity) >= filter.endedFrom) &&
  (filter.dismissed === undefined || filter.dismissed === Boolean(run.isDismissed)) &&
  !isKeptAt(run, filter.unkeptAt ?? Infinity) &&
  run.key >= (filter.keyFrom ?? "") &&
  (filter.keyBelow === undefined || run.key < filter.keyBelow)

/** The keys of the runs in a backlog. */
const waitingKeys = (tables: MemoryTables, { dueBy, taskList }: NonNullable<RunFilter["waiting"]>): Set<string> =>
  new Set([
    ...tables.queues.tasks(taskList, dueBy).map(({ run }) => run),
    ...tables.queues.runs(taskList, dueBy).map(({ row }) => row.key)
  ])

const asCount = ({ failure, isDismissed, status, workflow }: RunRow): Array<FailureCount> =>
  failure && !isDismissed && countedStatuses.includes(status)
    ? [{ ...fromFailureRow(failure), status, count: 1, workflow }]
    : []

/**
 * A `TimeQueue` orders equal times by arrival, not by key. So all runs of the page's last time are read before sorting.
 */
const keptRuns = (tables: MemoryTables, after: RunRow | undefined, limit: number): Array<RunRow> => {
  const compare = (a: RunRow, b: RunRow): number => keptUntil(a)! - keptUntil(b)! || Order.String(a.key, b.key)
  const runs: Array<RunRow> = []
  for (const { at, item } of tables.keptRuns) {
    if (at === Infinity || (runs.length >= limit && at > keptUntil(runs.at(-1)!)!)) break
    if (after === undefined || compare(item.row, after) > 0) runs.push(item.row)
  }
  return runs.sort(compare).slice(0, limit)
}

/** Lists and counts runs. */
export const memoryListings = (
  tables: MemoryTables
): Pick<Store, "listRuns" | "countRuns" | "keptRuns" | "failures" | "workflows"> => {
  const rows = (isWanted: (record: RunRecord) => boolean = () => true): Array<RunRow> =>
    [...tables.records.values()].flatMap((record) => (isWanted(record) ? record.state.row : []))
  const matching = (filter: RunFilter): Array<RunRow> => {
    const keys = filter.waiting && waitingKeys(tables, filter.waiting)
    return rows((record) => passes(filter, record) && (keys?.has(record.state.row.key) ?? true))
  }
  return {
    listRuns: (filter) => Effect.sync(() => newestOf([matching(filter)], filter.limit)),
    countRuns: (filter) => Effect.sync(() => matching(filter).length),
    keptRuns: (after, limit) => Effect.sync(() => keptRuns(tables, after, limit)),
    failures: (of) =>
      Effect.sync(() =>
        rows()
          .flatMap(asCount)
          .filter(({ activity }) => (activity === noActivity) === (of === "workflows"))
      ),
    workflows: (limit) => Effect.sync(() => [...new Set(rows().map(({ workflow }) => workflow))].sort().slice(0, limit))
  }
}
