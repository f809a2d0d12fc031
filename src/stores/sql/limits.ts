// Every commit or claim that changes a limit's tasks locks that limit first and schedules its queues last. So a limited
// queue is due exactly when its first task may start, and a claim never reads a full limit. The count against a limit
// is the number of tasks that workers hold, so no counter can leak.
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import { createHash } from "node:crypto"
import { byteSize } from "../../internal/text.ts"
import type { Dialect } from "./Dialect.ts"
import { type Bound, late, prepare } from "./prepared.ts"
import { texts } from "./selects.ts"

/** A limit's name is stored unchanged up to this many bytes. */
const longestLimitName = 100

/** The stored name of a limit. It is only ever compared, so a digest will do. */
export const storedLimitName = (name: string): string =>
  byteSize(name, longestLimitName) <= longestLimitName ? name : `\t${createHash("sha256").update(name).digest("hex")}`

/** Counts the running tasks under the limit of the row `limited`: all of them, or the suspects on trial. */
export const countRunning = ({ sql, table }: Dialect, which: "*" | "suspects"): Fragment =>
  sql`(SELECT CAST(count(${sql.literal(which)}) AS integer) FROM ${table("tasks")}
    WHERE limit_name = limited.limit_name AND limit_name IS NOT NULL AND worker IS NOT NULL)`

interface Asked {
  readonly limits: ReadonlyArray<string>
  /** The rows of rate limits whose wait has passed by this time are deleted. */
  readonly now: number
}

const statementsOf = memoize((dialect: Dialect) => {
  const { skipLocked, sql, table } = dialect
  const [limits, queues] = [table("limits"), table("limited_queues")]
  const names = texts(dialect, (asked: Asked) => asked.limits)
  const tasks = sql`FROM ${table("tasks")} WHERE queue = limited.id AND worker IS NULL AND cancelled = 0`
  const [least, greatest] = sql.onDialectOrElse({
    pg: () => [sql`least`, sql`greatest`],
    orElse: () => [sql`min`, sql`max`]
  })
  const firstDueAt = (hasKey: string) =>
    sql`coalesce((SELECT due_at ${tasks} AND ${sql.literal(hasKey)} ORDER BY due_at LIMIT 1), 9e15)`
  const lock = sql`INSERT INTO ${limits} AS stored (name, next_at) SELECT text, 0 FROM (${names}) AS given WHERE true ORDER BY text
    ON CONFLICT (name) DO UPDATE SET next_at = stored.next_at`
  const dropEmpty = sql`DELETE FROM ${queues} AS limited
    WHERE limit_name IN (${names}) AND (SELECT 1 ${tasks} ORDER BY fairness LIMIT 1) IS NULL`
  const setDueAt = sql`UPDATE ${queues} AS limited SET due_at = CASE
      WHEN concurrency <= ${countRunning(dialect, "*")} OR suspects <= ${countRunning(dialect, "suspects")} THEN NULL
      ELSE ${greatest}(${least}(${firstDueAt("fairness = 0")}, ${firstDueAt("fairness <> 0")}),
        coalesce((SELECT next_at FROM ${limits} WHERE name = limited.limit_name), 0)) END
    WHERE limit_name IN (${names})`
  const forget = sql`DELETE FROM ${limits} WHERE name IN (
    SELECT name FROM ${limits} WHERE next_at <= ${late<Asked>(({ now }) => now)} ORDER BY next_at LIMIT 2000 ${skipLocked})`
  return {
    lock: prepare<Asked>(dialect, lock),
    last: [dropEmpty, setDueAt, forget].map((one) => prepare<Asked>(dialect, one))
  }
})

/** Locks limits in the order of their names. Only a later statement sees what the last holder of a lock has written. */
export const lockLimits = (dialect: Dialect, limits: ReadonlyArray<string>): Bound<object> =>
  statementsOf(dialect).lock({ limits, now: 0 })

/**
 * Updates the due times of the locked limits' queues. A limit keeps its row only until its rate allows the next start.
 */
export const scheduleLimits = (dialect: Dialect, limits: ReadonlyArray<string>, now = 0): Array<Bound<object>> =>
  statementsOf(dialect).last.map((statement) => statement({ limits, now }))
