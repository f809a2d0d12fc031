import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import type { Claimed, ClaimRequest, TaskRow } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import * as ClaimRuns from "./claimRuns.ts"
import type { Decision, Dialect } from "./Dialect.ts"
import * as Limits from "./limits.ts"
import { earliest, type RunRecord, type TaskRecord, toTask } from "./rows.ts"
import { rowsAsSelect, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

/**
 * Milliseconds until the next claim if runs were due. One that another transaction had locked is skipped, and no
 * notification may follow.
 */
const recheckAfter = 10

/** The most limits that one claim serves, because each costs a statement. */
const maxLimits = 50

/** The rows that a worker may claim. */
const claimable = (dialect: Dialect, request: ClaimRequest): Record<"dueRuns" | "queued" | "eligible", Fragment> => {
  const { sql, table } = dialect
  const { claim, now, taskList } = request
  const isBeforeDeadline = sql`(deadline IS NULL OR deadline > ${now})`
  return {
    dueRuns: ClaimRuns.due(dialect, request),
    queued: sql`FROM ${table("tasks")} WHERE task_list = ${taskList} AND worker IS NULL AND cancelled = 0`,
    eligible: sql`${isBeforeDeadline} AND coalesce(pin = ${claim.worker}, activity IN (${texts(dialect, request.activities)}))`
  }
}

/**
 * Marks what was found as claimed, and reads the runs' messages. `reclaimed` are the tasks that an earlier try with the
 * same token took.
 */
const markClaimed = (
  dialect: Dialect,
  request: ClaimRequest,
  found: {
    readonly runs: ReadonlyArray<RunRecord>
    readonly fresh: ReadonlyArray<TaskRecord>
    readonly reclaimed: ReadonlyArray<TaskRecord>
  },
  nextDueAt: number | null
): Decision<{ messages: Statement<ClaimRuns.MessageRecord> | false }, Claimed> => {
  const { sql, table } = dialect
  const { fresh, reclaimed, runs } = found
  const { claim, now } = request
  const limited = fresh.filter(({ gate }) => gate !== "")
  const started = (task: TaskRow): TaskRow => ({
    ...task,
    claim,
    startedAt: now,
    deadline: task.deadlineAfterClaim === null ? null : now + task.deadlineAfterClaim
  })
  const writes = [
    ClaimRuns.mark(dialect, request, runs),
    fresh.length > 0 &&
      sql`UPDATE ${table("tasks")} SET worker = ${claim.worker}, token = ${claim.token}, started_at = ${now},
        deadline = allowance + ${now} WHERE (run, id) IN (${rowsAsSelect(dialect, Tables.taskKey, fresh)})`,
    limited.length > 0 && Limits.recordStarts(dialect, limited, now)
  ]
  return {
    writes: writes.filter((write) => write !== false),
    last: { messages: ClaimRuns.messages(dialect, runs) },
    answer: ({ messages }) => ({
      runs: ClaimRuns.toClaimed(request, runs, messages),
      tasks: [...reclaimed.map(toTask), ...fresh.map(toTask).map(started)],
      nextDueAt
    })
  }
}

/** Claims the oldest work that is due. It checks first without a lock, because usually there is none. */
export const claim = Effect.fnUntraced(function* (
  dialect: Dialect,
  request: ClaimRequest
): Effect.fn.Return<Claimed, StoreError> {
  const { skipLocked, sql, table } = dialect
  const { claim, maxRuns, maxTasks, now, repeated, taskList } = request
  const { dueRuns, eligible, queued } = claimable(dialect, request)
  const dueTasks = (limit: string): Fragment => sql`${queued} AND gate = ${limit} AND due_at <= ${now} AND ${eligible}`
  const oldest = (limit: string, most: number): Statement<TaskRecord> =>
    sql<TaskRecord>`SELECT * ${dueTasks(limit)} ORDER BY due_at, run, id LIMIT ${most} ${skipLocked}`

  const { peek } = yield* dialect.read({
    peek: sql<Record<"run_due" | "task_due" | "next_run" | "next_task" | "limited", number | null>>`SELECT
      (SELECT wake_at ${dueRuns} ORDER BY wake_at LIMIT 1) AS run_due,
      (SELECT due_at ${dueTasks("")} ORDER BY due_at LIMIT 1) AS task_due,
      (SELECT min(wake_at) FROM ${table("runs")} WHERE task_list = ${taskList} AND wake_at > ${now}) AS next_run,
      (SELECT min(due_at) ${queued} AND gate = '' AND due_at > ${now}) AS next_task,
      (SELECT 1 ${queued} AND gate > '' ORDER BY gate LIMIT 1) AS limited`
  })
  const { limited, next_run, next_task, run_due, task_due } = peek[0]!
  const heads = limited === null ? [] : (yield* dialect.read({ heads: Limits.heads(dialect, queued, eligible) })).heads
  const withRoom = heads
    .filter((head) => head.due_at <= now && Limits.roomAt(head, head, now) > 0)
    .slice(0, Math.min(maxTasks, maxLimits))
  const [hasRuns, hasTasks, hasLimited] = [run_due !== null, task_due !== null && maxTasks > 0, withRoom.length > 0]
  const nextStarts = heads.map((head) => Math.max(head.due_at, head.next_at ?? 0)).filter((time) => time > now)
  // The next task in a limit's queue shows only once the head is claimed, so the worker claims again at once.
  const nextDueAt = earliest([
    next_run,
    next_task,
    hasRuns ? now + recheckAfter : null,
    hasLimited ? now : null,
    ...nextStarts
  ])
  if (!hasRuns && !hasTasks && !hasLimited && !repeated) return { runs: [], tasks: [], nextDueAt }

  const names = withRoom.map(({ gate }) => gate)
  const queues = withRoom.map((head) => [
    `limit ${head.gate}`,
    oldest(head.gate, Math.min(maxTasks, Limits.roomAt(head, head, now)))
  ])
  return yield* dialect.transact(
    {
      locked: hasLimited && Limits.lock(dialect, names),
      usages: hasLimited && Limits.usage(dialect, names),
      runs: hasRuns && sql<RunRecord>`SELECT * ${dueRuns} ORDER BY wake_at, key LIMIT ${maxRuns} ${skipLocked}`,
      tasks: hasTasks && oldest("", maxTasks),
      reclaimed:
        repeated &&
        sql<TaskRecord>`SELECT * FROM ${table("tasks")} WHERE worker = ${claim.worker} AND token = ${claim.token} ORDER BY due_at, run, id`,
      ...(Object.fromEntries(queues) as object)
    },
    ({ usages, locked: _, runs, reclaimed, tasks, ...byLimit }) => {
      const admitted = usages.flatMap((usage) => {
        const waiting = (byLimit as Record<string, ReadonlyArray<TaskRecord>>)[`limit ${usage.gate}`]!
        return waiting.slice(0, waiting[0] && Limits.roomAt(waiting[0], usage, now))
      })
      const fresh = [...tasks, ...admitted].sort((a, b) => a.due_at - b.due_at).slice(0, maxTasks - reclaimed.length)
      return markClaimed(dialect, request, { runs, fresh, reclaimed }, nextDueAt)
    }
  )
})
