// The part of a claim that takes tasks.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment, Statement } from "effect/sql/Statement"
import { withinBudget } from "../../runtime/engine/store/limits.ts"
import type { ClaimRequest, TaskRow } from "../../runtime/engine/store/Store.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Dialect, Results } from "./Dialect.ts"
import * as Limits from "./limits.ts"
import { withinBytes } from "./pages.ts"
import { type Late, prepare } from "./prepared.ts"
import * as Queues from "./queues.ts"
import { type LimitRecord, type TaskRecord, toTask } from "./rows.ts"
import { rowsAsSelect } from "./selects.ts"
import * as Tables from "./tables.ts"
import * as Turns from "./turns.ts"

/** What a claim reads of a task before it decides to take it. */
interface Candidate extends LimitRecord, Pick<TaskRecord, "run" | "id"> {
  readonly sort_key: number
  readonly size: number
}

/** A task that has been taken. */
export interface TakenRecord extends TaskRecord, Pick<Candidate, "sort_key" | "size"> {}

/** Both databases know the length of a value without reading it. */
const size = "octet_length(spec) + coalesce(octet_length(progress), 0) AS size"
const sortKey = `${Queues.tasks.sortKey} AS sort_key`
const keyAndLimit = `run, id, ${Object.keys(Tables.taskLimit).join(", ")}`
const candidate = `${keyAndLimit}, ${size}`
const whole = `*, ${sortKey}, ${size}`

const inOrder = (a: Candidate, b: Candidate): number =>
  a.sort_key - b.sort_key || (a.run === b.run ? a.id - b.id : a.run < b.run ? -1 : 1)

/** The tasks as their worker gets them, in order. */
export const toTaken = (records: ReadonlyArray<TakenRecord>): Array<TaskRow> => records.toSorted(inOrder).map(toTask)

const markAsClaimed = ({ sql, table }: Dialect, worker: unknown, token: unknown, now: unknown): Fragment =>
  sql`UPDATE ${table("tasks")} SET worker = ${worker}, token = ${token}, started_at = ${now}, deadline = allowance + ${now}`

/** Marks the first tasks without a limit as claimed, and gives a `TakenRecord` for each. */
export const take = (dialect: Dialect, most: Fragment | Late<never>): Fragment => {
  const { sql } = dialect
  const { asked, first, isAmong, tasks, token, worker } = Queues
  const fitting = withinBytes(
    dialect,
    first(dialect, tasks, `run, id, ${size}`, most),
    sql`sort_key, run, id`,
    asked("maxBytes")
  )
  return sql`${markAsClaimed(dialect, worker, token, asked("now"))}
    WHERE ${isAmong(dialect, sql`SELECT row_id ${fitting}`)} RETURNING ${sql.literal(whole)}`
}

const preparedFor = memoize((dialect: Dialect) => {
  const { asked, first, namesOf, tasks } = Queues
  const { sql } = dialect
  return {
    unlimited: prepare<ClaimRequest, Candidate>(
      dialect,
      sql`WITH ${namesOf(dialect, tasks)} SELECT ${sql.literal(keyAndLimit)}, size, sort_key
        FROM (${first(dialect, tasks, candidate, asked("maxTasks"))}) AS found`
    ),
    nextTurn: prepare<ClaimRequest, { next_turn: number | null }>(
      dialect,
      sql`SELECT ${Turns.next(dialect)} AS next_turn`
    )
  }
})

/** Locks the first due tasks of a limit's queue. */
const firstOf = (dialect: Dialect, queue: Tables.Queue, now: number, most: number): Statement<Candidate> => {
  const { skipLocked, sql } = dialect
  const key = sql.literal(Queues.tasks.sortKey)
  return sql<Candidate>`SELECT ${sql.literal(`${candidate}, ${sortKey}`)} ${Turns.tasksOf(dialect, (column) => queue[column], now)}
    AND ${key} <= ${now} ORDER BY ${key}, run, id LIMIT ${most} ${skipLocked}`
}

/** What a claim in steps has taken. */
export interface Taken {
  readonly tasks: ReadonlyArray<TakenRecord>
  readonly isOverBudget: boolean
  readonly nextTurn: number | null
}

/** Takes tasks where one statement cannot: a limit's turn has come, or an earlier try may have taken some. */
export const takeInSteps = Effect.fnUntraced(function* (
  dialect: Dialect,
  request: ClaimRequest,
  due: { readonly hasTurn: boolean; readonly hasUnlimited: boolean }
): Effect.fn.Return<Taken, StoreError> {
  const { sql, table } = dialect
  const { claim, now, repeated } = request
  const prepared = preparedFor(dialect)
  const heads = due.hasTurn ? (yield* dialect.read({ heads: Limits.heads(dialect)(request) })).heads : []
  const { names, reads } = Limits.plan(request, heads)
  const hasLimits = names.length > 0
  const queues = reads.map(([queue, most], index) => [`queue ${index}`, firstOf(dialect, queue, now, most)])
  return yield* dialect.transact(
    {
      locked: hasLimits && Limits.lock(dialect, names),
      usages: hasLimits && Limits.usage(dialect, names),
      unlimited: due.hasUnlimited && prepared.unlimited(request),
      reclaimed:
        repeated &&
        sql<TakenRecord>`SELECT ${sql.literal(whole)} FROM ${table("tasks")}
          WHERE worker = ${claim.worker} AND token = ${claim.token}`,
      ...(Object.fromEntries(queues) as object)
    },
    ({ locked: _, reclaimed, unlimited, usages, ...byQueue }) => {
      const waiting = Object.values<ReadonlyArray<Candidate>>(byQueue).flat().sort(inOrder)
      const admission = Limits.admission(usages, waiting, now)
      const all = [...unlimited, ...admission.admitted].sort(inOrder)
      const { isOverBudget, taken } = withinBudget<Candidate>(request, reclaimed, all, (task) => task.size)
      const isTaken = sql`(run, id) IN (${rowsAsSelect(dialect, Tables.taskKey, taken)})`
      const last = {
        tasks:
          taken.length > 0 && sql<TakenRecord>`SELECT ${sql.literal(whole)} FROM ${table("tasks")} WHERE ${isTaken}`,
        turn: prepared.nextTurn(request)
      }
      return {
        writes: [
          ...(taken.length > 0
            ? [sql`${markAsClaimed(dialect, claim.worker, claim.token, now)} WHERE ${isTaken}`]
            : []),
          ...(hasLimits ? Limits.store(dialect, usages, admission, taken, now) : [])
        ],
        last,
        answer: ({ tasks, turn }: Results<typeof last>) => ({
          tasks: [...reclaimed, ...tasks],
          isOverBudget,
          nextTurn: turn[0]!.next_turn
        })
      }
    }
  )
})
