// The fast path of a commit on a database server. Most batches hold only new runs, writes by owners, which know the
// state of their runs, and reports. Such a batch is one prepared statement. That checks the state of each run, and
// leaves out the writes of any that differs.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import * as Struct from "effect/Struct"
import { apply, type RunState } from "../../runtime/engine/store/apply.ts"
import { type Notice, ofFreedLimit, ofMessage } from "../../runtime/engine/store/notices.ts"
import type { RunRow } from "../../runtime/engine/store/Store.ts"
import type { AdvanceRun, CreateRun, EndTask, Write } from "../../runtime/engine/store/writes.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { Changes } from "./Changes.ts"
import { type Columns, integer, millis, text, toValues } from "./columns.ts"
import type { Dialect } from "./Dialect.ts"
import { type Bound, late, prepare } from "./prepared.ts"
import { jsonAsSelect, rowsAsSelect } from "./selects.ts"
import { type Part, toParts } from "./statements.ts"
import * as Tables from "./tables.ts"

/** The columns that must be stored as an owner assumes them to be. */
const checked = Struct.pick(Tables.all.runs, ["key", "token", "events", "messages_posted", "messages_read"])

const reported = {
  run: text(([{ key }]) => key),
  id: integer(([{ id }]) => id),
  token: text(([{ token }]) => token),
  at: millis(([{ at }]) => at),
  message: text(([{ message }]) => message),
  number: integer(([, index]) => index)
} satisfies Columns<readonly [EndTask, index: number]>

/** A batch, as the statement takes it. */
interface Plain {
  /** The values of `checked` for each run that exists, by key. One that only gets reports has just its key. */
  readonly toLock: ReadonlyArray<ReadonlyArray<unknown>>
  readonly created: ReadonlyArray<RunState>
  readonly reports: ReadonlyArray<readonly [EndTask, index: number]>
  readonly parts: ReadonlyArray<Part>
  readonly notices: Array<Notice>
}

/** The keys of the runs that were left out, and the reports that were stored with their runs' task lists and owners. */
type Answer = Record<"missed" | "posted", string | null>

/** Whether a write looks at no row but that of its own run, and of the task that it ends. */
const isPlain = (write: Write): write is CreateRun | AdvanceRun | EndTask => {
  if (write._tag === "CreateRun") return write.run.parent === null && write.replaces === null && write.message === null
  if (write._tag === "EndTask") return write.token !== null && write.seen === null
  if (write._tag !== "AdvanceRun" || write.forget || write.seen === null || write.takeovers === null) return false
  const others = write.cancelTasks.length + write.hastenTasks.length + write.outbox.length
  return others === 0 && (write.ending?.status ?? "succeeded") === "succeeded"
}

const keyOf = (write: CreateRun | AdvanceRun | EndTask): string =>
  write._tag === "CreateRun" ? write.run.key : write.key

/**
 * The state that an owner's write expects its run to have. Only the fields that `apply` reads are filled in. `wakeAt`
 * is unknown, and NaN makes it count as changed.
 */
const assumedBy = ({ key, position, readBefore, seen, taskList, token, worker }: AdvanceRun): RunState => ({
  row: { key, id: key, taskList, status: "running", endedAt: null, detail: null, takeovers: 0 } as RunRow,
  claim: { worker, token },
  wakeAt: Number.NaN,
  place: null,
  events: position,
  posted: seen!,
  read: readBefore,
  isSealed: false
})

/** Gives `undefined` unless each run has just one kind of write: its creation and what follows, its owner's, or reports. */
const toPlain = (writes: ReadonlyArray<CreateRun | AdvanceRun | EndTask>): Plain | undefined => {
  const kinds = new Map<string, Write["_tag"]>()
  const assumed: Array<RunState> = []
  const reports: Array<readonly [EndTask, number]> = []
  for (const [index, write] of writes.entries()) {
    const earlier = kinds.get(keyOf(write))
    if (earlier !== undefined && earlier !== (write._tag === "AdvanceRun" ? "CreateRun" : write._tag)) return undefined
    if (earlier === undefined) kinds.set(keyOf(write), write._tag)
    if (write._tag === "EndTask") reports.push([write, index])
    else if (write._tag === "AdvanceRun" && earlier === undefined) assumed.push(assumedBy(write))
  }
  // Taken before the writes are applied, which changes these states.
  const toLock = [
    ...toValues<RunState, unknown>(checked, assumed),
    ...Array.from(new Set(reports.map(([{ key }]) => key)), (key) => [key])
  ]
  const changes = new Changes(assumed, [])
  if (!writes.every((write) => write._tag === "EndTask" || apply(changes, write))) return undefined
  toLock.sort(([a], [b]) => (a! < b! ? -1 : 1))
  return { toLock, created: [...changes.newRuns], reports, parts: toParts(changes), notices: changes.notices }
}

/** `endTask` of apply.ts, which cannot be worked out beforehand: only the store knows the number of a run's next message. */
const storeReports = (dialect: Dialect): Fragment => {
  const { sql, table } = dialect
  return sql`ended AS (DELETE FROM ${table("tasks")} AS task
      USING (${rowsAsSelect(dialect, reported, (plain: Plain) => plain.reports)}) AS given
      WHERE (task.run, task.id) = (given.run, given.id) AND task.token || '' = given.token
        AND given.run NOT IN (SELECT key FROM missed) RETURNING given.*),
    woken AS (UPDATE ${table("runs")} AS run
      SET messages_posted = messages_posted + sent.count, wake_at = least(wake_at, sent.at)
      FROM (SELECT run, count(*), min(at) AS at, array_agg(message ORDER BY number) AS messages, array_agg(number) AS numbers
        FROM ended GROUP BY run) AS sent
      WHERE run.key = sent.run RETURNING key, task_list, worker, messages_posted - sent.count AS before, messages, numbers),
    posted AS (INSERT INTO ${table("messages")} (run, number, message)
      SELECT key, before + number, message FROM woken, unnest(messages) WITH ORDINALITY AS sent (message, number))`
}

const statementFor = (dialect: Dialect, { created, parts, reports, toLock }: Plain): Fragment => {
  const { elements, forUpdate, sql, table } = dialect
  const differing = sql`SELECT given.key FROM (${jsonAsSelect(
    dialect,
    checked,
    late<Plain>((plain) => JSON.stringify(plain.toLock))
  )}) AS given
    LEFT JOIN LATERAL (SELECT token, events, messages_posted, messages_read, status FROM ${table("runs")}
      WHERE key = given.key OFFSET 0 ${forUpdate}) AS run ON true
    WHERE run.status IS DISTINCT FROM 'running' OR (given.token IS NOT NULL
      AND (run.token, run.events, run.messages_posted, run.messages_read)
        IS DISTINCT FROM (given.token, given.events, given.messages_posted, given.messages_read))`
  const taken = sql`SELECT key FROM (${rowsAsSelect(dialect, Struct.pick(Tables.runRow, ["key", "id"]), (plain: Plain) => plain.created)}) AS given
    WHERE EXISTS (SELECT 1 FROM ${table("runs")} WHERE id = given.id OFFSET 0)`
  const missed = sql.join(
    " UNION ALL ",
    false
  )([...(toLock.length > 0 ? [differing] : []), ...(created.length > 0 ? [taken] : [])])
  const guarded: Dialect = {
    ...dialect,
    elements: (json) => sql`${elements(json)} WHERE value ->> 0 NOT IN (SELECT key FROM missed)`
  }
  const writes = parts.flatMap(({ bulk, rows }, index) => {
    const given = rowsAsSelect(guarded, bulk.columns, (plain: Plain) => plain.parts[index]!.rows)
    return rows.length === 0 ? [] : sql`${sql.literal(`write_${index}`)} AS (${bulk.make(dialect, given)})`
  })
  const posted =
    reports.length > 0 ? sql`(SELECT json_agg(json_build_array(numbers, task_list, worker)) FROM woken)` : sql`NULL`
  return sql`WITH missed AS MATERIALIZED (${missed}), ${sql.csv(reports.length > 0 ? [...writes, storeReports(dialect)] : writes)}
    SELECT CAST((SELECT json_agg(key) FROM missed) AS text) AS missed, CAST(${posted} AS text) AS posted`
}

const statementsOf = memoize((_: Dialect) => new Map<string, (plain: Plain) => Bound<Answer>>())

/** A statement has only the parts that its batch needs, so there is one for each shape of batch. */
const statementOf = (dialect: Dialect, plain: Plain): Bound<Answer> => {
  const lists = [plain.toLock, plain.reports, ...plain.parts.map(({ rows }) => rows)]
  const [shape, statements] = [lists.map(({ length }) => Math.sign(length)).join(""), statementsOf(dialect)]
  if (!statements.has(shape)) statements.set(shape, prepare(dialect, statementFor(dialect, plain)))
  return statements.get(shape)!(plain)
}

/** Says for each write whether it has been stored. One that has not may still be accepted when it is looked into. */
export const optimistically = (
  dialect: Dialect,
  writes: ReadonlyArray<Write>
): Effect.Effect<ReadonlyArray<boolean>, StoreError> | undefined => {
  if (writes.length === 0 || !writes.every(isPlain)) return undefined
  const plain = toPlain(writes)
  if (plain === undefined) return undefined
  return Effect.map(dialect.write(statementOf(dialect, plain)), ([answer]) => {
    const missed = new Set<string>(JSON.parse(answer!.missed ?? "[]"))
    const stored = writes.map((write) => write._tag !== "EndTask" && !missed.has(keyOf(write)))
    const posted: Array<[Array<number>, string, string | null]> = JSON.parse(answer!.posted ?? "[]")
    for (const [indexes, taskList, owner] of posted) {
      for (const index of indexes) {
        const { at, hasLimit, key } = writes[index] as EndTask
        stored[index] = true
        plain.notices.push(ofMessage(key, taskList, owner, at), ...(hasLimit ? [ofFreedLimit(at)] : []))
      }
    }
    dialect.announce(plain.notices)
    return stored
  })
}
