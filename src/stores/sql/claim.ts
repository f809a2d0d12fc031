import * as Effect from "effect/Effect"
import type { Statement } from "effect/sql/Statement"
import type { StoreError } from "../../runtime/errors/WorkflowError.ts"
import type { Claimed, ClaimRequest, TaskRow } from "../../runtime/store/Store.ts"
import type { Decision, Dialect } from "./Dialect.ts"
import { earliest, given, type RunRecord, taskName, type TaskRecord, texts, toRun, toTask } from "./rows.ts"

interface Mail {
  readonly run: string
  readonly message: string
}

/** A run that another transaction had locked was skipped, and nothing may signal it again. */
const lookAgainAfter = 10

/** Takes the oldest work that is due. It looks first, because mostly there is none, and looking needs no lock. */
export const claim = Effect.fnUntraced(function* (
  dialect: Dialect,
  request: ClaimRequest
): Effect.fn.Return<Claimed, StoreError> {
  const { skipLocked, sql, table } = dialect
  const { hold, maxRuns, maxTasks, now, repeated, taskList } = request
  const [runs, tasks] = [table("runs"), table("tasks")]
  const isOpen = sql`(deadline IS NULL OR deadline > ${now})`
  const queued = sql`FROM ${tasks} WHERE task_list = ${taskList} AND worker IS NULL AND cancelled = 0`
  const dueTasks = sql`${queued} AND due_at <= ${now} AND ${isOpen} AND activity IN (${texts(dialect, request.activities)})`
  // The concatenation keeps planners off the index on `workflow`.
  const dueRuns = sql`FROM ${runs} AS run WHERE task_list = ${taskList} AND wake_at <= ${now} AND ${isOpen}
    AND workflow || '' IN (${texts(dialect, request.workflows)})
    AND (worker IS NULL OR worker = ${hold.worker}
      OR NOT EXISTS (SELECT 1 FROM ${table("workers")} WHERE id = run.worker AND lease_ends_at > ${dialect.now()}))`

  const { look } = yield* dialect.read({
    look: sql<Record<"run_due" | "task_due" | "next_run" | "next_task", number | null>>`SELECT
      (SELECT wake_at ${dueRuns} ORDER BY wake_at LIMIT 1) AS run_due,
      (SELECT due_at ${dueTasks} ORDER BY due_at LIMIT 1) AS task_due,
      (SELECT min(wake_at) FROM ${runs} WHERE task_list = ${taskList} AND wake_at > ${now}) AS next_run,
      (SELECT min(due_at) ${queued} AND due_at > ${now}) AS next_task`
  })
  const { next_run, next_task, run_due, task_due } = look[0]!
  const [hasRuns, hasTasks] = [run_due !== null, task_due !== null && maxTasks > 0]
  const nextDueAt = earliest(next_run, next_task, hasRuns ? now + lookAgainAfter : null)
  if (!hasRuns && !hasTasks && !repeated) return { runs: [], tasks: [], nextDueAt }

  return yield* dialect.transact(
    {
      runs: hasRuns && sql<RunRecord>`SELECT * ${dueRuns} ORDER BY wake_at, key LIMIT ${maxRuns} ${skipLocked}`,
      tasks: hasTasks && sql<TaskRecord>`SELECT * ${dueTasks} ORDER BY due_at, run, id LIMIT ${maxTasks} ${skipLocked}`,
      taken:
        repeated &&
        sql<TaskRecord>`SELECT * FROM ${tasks} WHERE worker = ${hold.worker} AND token = ${hold.token}
 ORDER BY due_at, run, id`
    },
    (found): Decision<{ messages: Statement<Mail> | false }, Claimed> => {
      const fresh = found.tasks.slice(0, maxTasks - found.taken.length)
      const started = (task: TaskRow): TaskRow => ({
        ...task,
        hold,
        startedAt: now,
        deadline: task.allowance === null ? null : now + task.allowance
      })
      const takeRuns = sql`UPDATE ${runs} SET wake_at = ${request.runsDueAgainAt}, worker = ${hold.worker},
        token = CASE WHEN worker = ${hold.worker} THEN token ELSE ${hold.token} END
        WHERE key IN (${texts(
          dialect,
          found.runs.map((run) => run.key)
        )})`
      const takeTasks = sql`UPDATE ${tasks} SET worker = ${hold.worker}, token = ${hold.token}, started_at = ${now},
        deadline = allowance + ${now} WHERE (run, id) IN (${given(
          dialect,
          taskName,
          fresh.map(({ id, run }) => [run, id])
        )})`
      const withMail = found.runs.filter((run) => run.messages_posted > run.messages_read).map((run) => run.key)
      return {
        writes: [...(found.runs.length > 0 ? [takeRuns] : []), ...(fresh.length > 0 ? [takeTasks] : [])],
        last: {
          messages:
            withMail.length > 0 &&
            sql<Mail>`SELECT run, message FROM ${table("messages")}
              WHERE run IN (${texts(dialect, withMail)}) ORDER BY run, number`
        },
        answer({ messages }) {
          const inboxes = Map.groupBy(messages, ({ run }) => run)
          return {
            runs: found.runs.map((run) => ({
              run: toRun(run),
              token: run.worker === hold.worker ? run.token! : hold.token,
              read: run.messages_read,
              messages: inboxes.get(run.key)?.map(({ message }) => message) ?? []
            })),
            tasks: [...found.taken.map(toTask), ...fresh.map(toTask).map(started)],
            nextDueAt
          }
        }
      }
    }
  )
})
