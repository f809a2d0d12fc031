import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import { withinBudget } from "../../runtime/engine/store/limits.ts"
import type { Claimed, ClaimRequest } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import * as ClaimRuns from "./claimRuns.ts"
import type { Dialect, Results } from "./Dialect.ts"
import * as Limits from "./limits.ts"
import { earliest, type LimitRecord, type RunRecord, type TaskRecord, toTask } from "./rows.ts"
import { columnList, rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"
import * as Turns from "./turns.ts"

/**
 * Milliseconds until the next claim if runs were due. One that another transaction had locked is skipped, and no
 * notification may follow.
 */
const recheckAfter = 10

/** What a claim reads of a task before it decides to take it. */
interface Candidate extends LimitRecord, Pick<TaskRecord, "run" | "id" | "due_at"> {
  readonly bytes: number
}

/** Both databases know the length of a value without reading it. */
const bytes = "octet_length(spec) + coalesce(octet_length(progress), 0) AS bytes"

const oldestFirst = (a: Omit<Candidate, "bytes">, b: Omit<Candidate, "bytes">): number =>
  a.due_at - b.due_at || (a.run === b.run ? a.id - b.id : a.run < b.run ? -1 : 1)

/** Locks the oldest of some tasks that are due. */
const oldest = (dialect: Dialect, tasks: Fragment, now: number, most: number): Statement<Candidate> => {
  const { skipLocked, sql } = dialect
  return sql<Candidate>`SELECT run, id, due_at, ${columnList(dialect, Tables.taskLimit)}, ${sql.literal(bytes)}
    ${tasks} AND due_at <= ${now} ORDER BY due_at, run, id LIMIT ${most} ${skipLocked}`
}

/** Marks tasks as claimed. */
const mark = (dialect: Dialect, { claim, now }: ClaimRequest, tasks: ReadonlyArray<Candidate>): Statement<object> =>
  dialect.sql`UPDATE ${dialect.table("tasks")} SET worker = ${claim.worker}, token = ${claim.token}, started_at = ${now},
    deadline = allowance + ${now} WHERE (run, id) IN (${rowsAsSelect(dialect, Tables.taskKey, tasks)})`

/** Reads tasks whole. */
const load = (dialect: Dialect, tasks: ReadonlyArray<Candidate>): Statement<TaskRecord> =>
  dialect.sql<TaskRecord>`SELECT * FROM ${dialect.table("tasks")}
    WHERE (run, id) IN (${rowsAsSelect(dialect, Tables.taskKey, tasks)})`

/** Claims the oldest work that is due. It checks first without a lock, because usually there is none. */
export const claim = Effect.fnUntraced(function* (
  dialect: Dialect,
  request: ClaimRequest
): Effect.fn.Return<Claimed, StoreError> {
  const { skipLocked, sql, table } = dialect
  const { activities, claim, maxBytes, maxRuns, maxTasks, now, repeated, taskList } = request
  const dueRuns = ClaimRuns.due(dialect, request)
  const queued = sql`FROM ${table("tasks")} WHERE task_list = ${taskList} AND gate = '' AND worker IS NULL AND cancelled = 0`
  const eligible = sql`${queued} AND (deadline IS NULL OR deadline > ${now})
    AND coalesce(pin = ${claim.worker}, activity IN (${texts(dialect, activities)}))`
  const nextTurn = sql`${Turns.next(dialect, request)} AS next_turn`

  const { peek } = yield* dialect.read({
    peek: sql<Record<"run_due" | "task_due" | "next_run" | "next_task" | "next_turn", number | null>>`SELECT
      (SELECT wake_at ${dueRuns} ORDER BY wake_at LIMIT 1) AS run_due,
      (SELECT due_at ${eligible} AND due_at <= ${now} ORDER BY due_at LIMIT 1) AS task_due,
      (SELECT min(wake_at) FROM ${table("runs")} WHERE task_list = ${taskList} AND wake_at > ${now}) AS next_run,
      (SELECT min(due_at) ${queued} AND due_at > ${now}) AS next_task, ${nextTurn}`
  })
  const { next_run, next_task, next_turn, run_due, task_due } = peek[0]!
  const [takesRuns, takesTasks] = [maxRuns > 0, maxTasks > 0 && maxBytes > 0]
  const hasTurn = takesTasks && next_turn !== null && next_turn <= now
  const heads = hasTurn ? (yield* dialect.read({ heads: Limits.heads(dialect, request) })).heads : []
  const { names, reads } = Limits.plan(request, heads)
  const [hasRuns, hasTasks, hasLimits] = [
    takesRuns && run_due !== null,
    takesTasks && task_due !== null,
    names.length > 0
  ]
  /** A worker that has no free slot is not told of tasks that are due. It claims again when it has one. */
  const nextDueAt = (...times: ReadonlyArray<number | null>): number | null =>
    earliest([
      next_run,
      next_task,
      hasRuns ? now + recheckAfter : null,
      ...times.map((time) => (time === null || time > now ? time : maxTasks > 0 ? now : null))
    ])
  const unserved = takesTasks ? null : task_due
  if (!hasRuns && !hasTasks && !hasLimits && !repeated)
    return { runs: [], tasks: [], nextDueAt: nextDueAt(next_turn, unserved) }

  const queues = reads.map(([queue, most], index) => {
    const tasks = Turns.tasksOf(dialect, (column) => queue[column], now)
    return [`queue ${index}`, oldest(dialect, tasks, now, most)]
  })
  return yield* dialect.transact(
    {
      locked: hasLimits && Limits.lock(dialect, names),
      usages: hasLimits && Limits.usage(dialect, names),
      runs: hasRuns && sql<RunRecord>`SELECT * ${dueRuns} ORDER BY wake_at, key LIMIT ${maxRuns} ${skipLocked}`,
      unlimited: hasTasks && oldest(dialect, eligible, now, maxTasks),
      // What an earlier try with the same token has taken.
      reclaimed:
        repeated &&
        sql<TaskRecord & Candidate>`SELECT *, ${sql.literal(bytes)} FROM ${table("tasks")}
          WHERE worker = ${claim.worker} AND token = ${claim.token} ORDER BY due_at, run, id`,
      ...(Object.fromEntries(queues) as object)
    },
    ({ locked: _, reclaimed, runs, unlimited, usages, ...byQueue }) => {
      const waiting = Object.values<ReadonlyArray<Candidate>>(byQueue).flat().sort(oldestFirst)
      const admission = Limits.admission(usages, waiting, now)
      const due = [...unlimited, ...admission.admitted].sort(oldestFirst)
      const { isOverBudget, taken } = withinBudget<Candidate>(request, reclaimed, due, (task) => task.bytes)
      const writes = [
        ClaimRuns.mark(dialect, request, runs),
        taken.length > 0 && mark(dialect, request, taken),
        ...(hasLimits ? Limits.store(dialect, usages, admission, taken, now) : [])
      ]
      const last = {
        messages: ClaimRuns.messages(dialect, runs),
        tasks: taken.length > 0 && load(dialect, taken),
        turn: hasLimits && sql<{ next_turn: number | null }>`SELECT ${nextTurn}`
      }
      return {
        writes: writes.filter((write) => write !== false),
        last,
        answer: ({ messages, tasks, turn }: Results<typeof last>) => ({
          runs: ClaimRuns.toClaimed(request, runs, messages),
          tasks: [...reclaimed, ...tasks.toSorted(oldestFirst)].map(toTask),
          nextDueAt: nextDueAt(hasLimits ? turn[0]!.next_turn : next_turn, isOverBudget ? now : unserved)
        })
      }
    }
  )
})
