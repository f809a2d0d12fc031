import * as Effect from "effect/Effect"
import type { Fragment, Statement } from "effect/sql/Statement"
import type { Claimed, ClaimRequest, TaskRow } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Decision, Dialect } from "./Dialect.ts"
import * as Gates from "./limits.ts"
import { earliest, rowsAsSelect, type RunRecord, taskName, type TaskRecord, texts, toRun, toTask } from "./rows.ts"

interface MessageRow {
  readonly run: string
  readonly message: string
}

/** A run that another transaction had locked was skipped, and nothing may signal it again. */
const lookAgainAfter = 10

/** Each gate in a claim costs a statement. */
const maxGates = 50

/** The rows that a worker may claim. */
const claimable = (dialect: Dialect, request: ClaimRequest): Record<"dueRuns" | "queued" | "eligible", Fragment> => {
  const { sql, table } = dialect
  const { claim, now, taskList } = request
  const isOpen = sql`(deadline IS NULL OR deadline > ${now})`
  return {
    // The concatenation keeps planners off the index on `workflow`.
    dueRuns: sql`FROM ${table("runs")} AS run WHERE task_list = ${taskList} AND wake_at <= ${now} AND ${isOpen}
      AND workflow || '' IN (${texts(dialect, request.workflows)})
      AND (worker IS NULL OR worker = ${claim.worker}
        OR NOT EXISTS (SELECT 1 FROM ${table("workers")} WHERE id = run.worker AND lease_ends_at > ${dialect.now()}))`,
    queued: sql`FROM ${table("tasks")} WHERE task_list = ${taskList} AND worker IS NULL AND cancelled = 0`,
    eligible: sql`${isOpen} AND coalesce(pin = ${claim.worker}, activity IN (${texts(dialect, request.activities)}))`
  }
}

/** StepFlags what was found as claimed, and reads the runs' messages. */
const take = (
  dialect: Dialect,
  { claim, now, runsDueAgainAt }: ClaimRequest,
  found: {
    readonly runs: ReadonlyArray<RunRecord>
    readonly fresh: ReadonlyArray<TaskRecord>
    readonly taken: ReadonlyArray<TaskRecord>
  },
  nextDueAt: number | null
): Decision<{ messages: Statement<MessageRow> | false }, Claimed> => {
  const { sql, table } = dialect
  const { fresh, runs, taken } = found
  const keys = runs.map(({ key }) => key)
  const names = fresh.map(({ id, run }) => [run, id])
  const gated = fresh.filter(({ gate }) => gate !== "")
  const withMessages = runs.filter((run) => run.messages_posted > run.messages_read).map(({ key }) => key)
  const started = (task: TaskRow): TaskRow => ({
    ...task,
    claim,
    startedAt: now,
    deadline: task.deadlineAfterClaim === null ? null : now + task.deadlineAfterClaim
  })
  const writes = [
    keys.length > 0 &&
      sql`UPDATE ${table("runs")} SET wake_at = ${runsDueAgainAt}, worker = ${claim.worker},
        token = CASE WHEN worker = ${claim.worker} THEN token ELSE ${claim.token} END WHERE key IN (${texts(dialect, keys)})`,
    names.length > 0 &&
      sql`UPDATE ${table("tasks")} SET worker = ${claim.worker}, token = ${claim.token}, started_at = ${now},
        deadline = allowance + ${now} WHERE (run, id) IN (${rowsAsSelect(dialect, taskName, names)})`,
    gated.length > 0 && Gates.pace(dialect, gated, now)
  ]
  return {
    writes: writes.filter((write) => write !== false),
    last: {
      messages:
        withMessages.length > 0 &&
        sql<MessageRow>`SELECT run, message FROM ${table("messages")} WHERE run IN (${texts(dialect, withMessages)}) ORDER BY run, number`
    },
    answer({ messages }) {
      const inboxes = Map.groupBy(messages, ({ run }) => run)
      return {
        runs: runs.map((run) => ({
          run: toRun(run),
          token: run.worker === claim.worker ? run.token! : claim.token,
          events: run.events,
          read: run.messages_read,
          messages: inboxes.get(run.key)?.map(({ message }) => message) ?? []
        })),
        tasks: [...taken.map(toTask), ...fresh.map(toTask).map(started)],
        nextDueAt
      }
    }
  }
}

/** Takes the oldest work that is due. It looks first, because mostly there is none, and looking needs no lock. */
export const claim = Effect.fnUntraced(function* (
  dialect: Dialect,
  request: ClaimRequest
): Effect.fn.Return<Claimed, StoreError> {
  const { skipLocked, sql, table } = dialect
  const { claim, maxRuns, maxTasks, now, repeated, taskList } = request
  const { dueRuns, eligible, queued } = claimable(dialect, request)
  const dueTasks = (gate: string): Fragment => sql`${queued} AND gate = ${gate} AND due_at <= ${now} AND ${eligible}`
  const oldest = (gate: string, most: number): Statement<TaskRecord> =>
    sql<TaskRecord>`SELECT * ${dueTasks(gate)} ORDER BY due_at, run, id LIMIT ${most} ${skipLocked}`

  const { look } = yield* dialect.read({
    look: sql<Record<"run_due" | "task_due" | "next_run" | "next_task" | "gate", number | null>>`SELECT
      (SELECT wake_at ${dueRuns} ORDER BY wake_at LIMIT 1) AS run_due,
      (SELECT due_at ${dueTasks("")} ORDER BY due_at LIMIT 1) AS task_due,
      (SELECT min(wake_at) FROM ${table("runs")} WHERE task_list = ${taskList} AND wake_at > ${now}) AS next_run,
      (SELECT min(due_at) ${queued} AND gate = '' AND due_at > ${now}) AS next_task,
      (SELECT 1 ${queued} AND gate > '' ORDER BY gate LIMIT 1) AS gate`
  })
  const { gate, next_run, next_task, run_due, task_due } = look[0]!
  const heads = gate === null ? [] : (yield* dialect.read({ heads: Gates.heads(dialect, queued, eligible) })).heads
  const open = heads
    .filter((head) => head.due_at <= now && Gates.roomAt(head, head, now) > 0)
    .slice(0, Math.min(maxTasks, maxGates))
  const [hasRuns, hasTasks, hasGates] = [run_due !== null, task_due !== null && maxTasks > 0, open.length > 0]
  const openings = heads.map((head) => Math.max(head.due_at, head.next_at ?? 0)).filter((time) => time > now)
  // What is next behind a gate shows only once its head has gone.
  const nextDueAt = earliest([
    next_run,
    next_task,
    hasRuns ? now + lookAgainAfter : null,
    hasGates ? now : null,
    ...openings
  ])
  if (!hasRuns && !hasTasks && !hasGates && !repeated) return { runs: [], tasks: [], nextDueAt }

  const behind = open.map((head) => [
    `gate ${head.gate}`,
    oldest(head.gate, Math.min(maxTasks, Gates.roomAt(head, head, now)))
  ])
  return yield* dialect.transact(
    {
      locked: hasGates && Gates.lock(dialect, open),
      loads: hasGates && Gates.loads(dialect, open),
      runs: hasRuns && sql<RunRecord>`SELECT * ${dueRuns} ORDER BY wake_at, key LIMIT ${maxRuns} ${skipLocked}`,
      tasks: hasTasks && oldest("", maxTasks),
      taken:
        repeated &&
        sql<TaskRecord>`SELECT * FROM ${table("tasks")} WHERE worker = ${claim.worker} AND token = ${claim.token} ORDER BY due_at, run, id`,
      ...(Object.fromEntries(behind) as object)
    },
    ({ loads, locked: _, runs, taken, tasks, ...gated }) => {
      const admitted = loads.flatMap((load) => {
        const waiting = (gated as Record<string, ReadonlyArray<TaskRecord>>)[`gate ${load.gate}`]!
        return waiting.slice(0, waiting[0] && Gates.roomAt(waiting[0], load, now))
      })
      const fresh = [...tasks, ...admitted].sort((a, b) => a.due_at - b.due_at).slice(0, maxTasks - taken.length)
      return take(dialect, request, { runs, fresh, taken }, nextDueAt)
    }
  )
})
