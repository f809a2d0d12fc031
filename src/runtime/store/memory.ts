import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { apply, type RunState } from "./apply.ts"
import { MemoryTables } from "./MemoryTables.ts"
import type { BacklogRow, Claimed, ClaimRequest, Overdue, RunFilter, RunRow, Store, TaskRow } from "./Store.ts"

const orNull = (time: number): number | null => (time === Infinity ? null : time)

const isOpenAt = (now: number, deadline: number | null): boolean => deadline === null || deadline > now

const claim = (tables: MemoryTables, request: ClaimRequest): Claimed => {
  const { activities, hold, now, taskList, workflows } = request
  const isMine = (run: RunState): boolean => run.hold?.worker === hold.worker
  const isFree = (run: RunState): boolean => run.hold === null || isMine(run) || !tables.worker(run.hold.worker)?.alive
  const dueRuns = tables.dueRuns(taskList)
  const runs = dueRuns
    .due(
      now,
      request.maxRuns,
      (run) => workflows.includes(run.row.workflow) && isOpenAt(now, run.row.deadline) && isFree(run)
    )
    .map((run) => {
      if (!isMine(run)) run.hold = hold
      tables.saveRun(Object.assign(run, { wakeAt: request.runsDueAgainAt }))
      return {
        run: run.row,
        token: run.hold!.token,
        read: run.read,
        messages: [...tables.records.get(run.row.key)!.inbox]
      }
    })

  const dueTasks = tables.dueTasks(taskList)
  const tasks = request.repeated ? [...tables.heldTasks].filter((task) => task.hold?.token === hold.token) : []
  const wanted = (task: TaskRow): boolean => activities.includes(task.activity) && isOpenAt(now, task.deadline)
  for (const task of dueTasks.due(now, request.maxTasks - tasks.length, wanted)) {
    const deadline = task.allowance === null ? null : now + task.allowance
    tables.saveTask(Object.assign(task, { hold, startedAt: now, deadline }))
    tasks.push(task)
  }
  const nextDueAt = orNull(Math.min(dueRuns.next(now), dueTasks.next(now)))
  return { runs, tasks: tasks.map((task) => ({ ...task })), nextDueAt }
}

const overdue = (tables: MemoryTables, worker: string, now: number, limit: number): Overdue => {
  const held = [...tables.heldTasks]
  const lost = held.filter((task) => !tables.worker(task.hold!.worker)?.alive || !isOpenAt(now, task.deadline))
  return {
    tasks: [...lost.slice(0, limit), ...tables.taskDeadlines.due(now, limit)].map((task) => ({
      task: { ...task },
      holder: task.hold && tables.worker(task.hold.worker)
    })),
    runs: tables.runDeadlines.due(now, limit).map((run) => run.row),
    cancelled: held
      .filter((task) => task.cancelled && task.hold?.worker === worker)
      .map(({ id, run }) => ({ run, id })),
    nextDueAt: orNull(Math.min(tables.taskDeadlines.next(now), tables.runDeadlines.next(now)))
  }
}

const passes = (filter: RunFilter, run: RunRow): boolean =>
  (filter.statuses?.includes(run.status) ?? true) &&
  (filter.workflow ?? run.workflow) === run.workflow &&
  run.id.startsWith(filter.idPrefix ?? "") &&
  run.startedAt >= (filter.startedFrom ?? -Infinity) &&
  run.startedAt < (filter.startedBefore ?? Infinity) &&
  (run.endedAt ?? Infinity) <= (filter.endedBy ?? Infinity) &&
  run.key >= (filter.keyFrom ?? "") &&
  (filter.keyBelow === undefined || run.key < filter.keyBelow)

const backlog = (tables: MemoryTables, taskList: string, now: number, since: number): Array<BacklogRow> => {
  const summarise = (kind: BacklogRow["kind"], due: Array<{ name: string; at: number }>): Array<BacklogRow> =>
    Object.values(Arr.groupBy(due, ({ name }) => `:${name}`)).map((group) => ({
      kind,
      name: group[0].name,
      size: group.length,
      oldestDueAt: group[0].at,
      recent: group.filter(({ at }) => at >= since).length
    }))
  const tasks = tables.dueTasks(taskList).due(now, Infinity)
  const runs = tables.dueRuns(taskList).due(now, Infinity)
  return [
    ...summarise(
      "activity",
      tasks.map((task) => ({ name: task.activity, at: task.dueAt }))
    ),
    ...summarise(
      "workflow",
      runs.map((run) => ({ name: run.row.workflow, at: run.wakeAt! }))
    )
  ]
}

/** A store that lives and ends with its process. */
export const makeMemoryStore: Effect.Effect<Store> = Effect.clockWith((clock) => {
  const tables = new MemoryTables(clock)
  const rows = (): Array<RunRow> => Array.from(tables.records.values(), ({ state }) => state.row)
  return Effect.succeed<Store>({
    shared: false,
    commit: (writes) => Effect.sync(() => writes.map((write) => apply(tables, write))),
    claim: (request) => Effect.sync(() => claim(tables, request)),
    overdue: (worker, now, limit) => Effect.sync(() => overdue(tables, worker, now, limit)),
    runById: (id) => Effect.sync(() => tables.runWithId(id)?.row),
    runsByKey: (keys) => Effect.sync(() => keys.flatMap((key) => tables.run(key)?.row ?? [])),
    listRuns: (filter) =>
      Effect.sync(() =>
        rows()
          .filter((run) => passes(filter, run))
          .toSorted((a, b) => (a.key < b.key ? 1 : -1))
          .slice(0, filter.limit)
      ),
    history: (key, from, before) => Effect.sync(() => tables.records.get(key)?.history.slice(from, before) ?? []),
    tasksOf: (key) => Effect.sync(() => Array.from(tables.tasks(key), (task) => ({ ...task }))),
    workers: (taskList) =>
      Effect.sync(() =>
        [...tables.workers.keys()].map((id) => tables.worker(id)!).filter((row) => row.taskList === taskList)
      ),
    backlog: (taskList, now, since) => Effect.sync(() => backlog(tables, taskList, now, since)),
    watch: () => Effect.void
  })
})
