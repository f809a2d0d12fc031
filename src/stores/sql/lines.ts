// A batch that changes a line locks the line first. Only then does it read and lock the line's runs, together with its
// other runs and in key order. So a start and an ending never miss each other, and two batches never deadlock.
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { Fragment } from "effect/sql/Statement"
import type { RunState } from "../../runtime/engine/store/Tables.ts"
import { isInLine, type LineRow, type Lines, type StoredLines } from "../../runtime/engine/store/lines.ts"
import { MemoryLines } from "../../runtime/engine/store/MemoryLines.ts"
import type { Write } from "../../runtime/engine/store/writes.ts"
import { remove, withRows } from "./bulk.ts"
import type { Dialect } from "./Dialect.ts"
import { prepare, type Query } from "./prepared.ts"
import type { LockedTaskRecord, RunRecord } from "./rows.ts"
import { byUnique, texts } from "./selects.ts"
import * as Tables from "./tables.ts"

/** The lines that a batch locks. `joined` are the lines that get a new run, so their last runs are read too. */
export interface NamedLines {
  readonly locked: ReadonlySet<string>
  readonly joined: ReadonlySet<string>
}

/** The lines that some writes name. Any other line that they change is discovered while they are applied. */
export const linesIn = (writes: ReadonlyArray<Write>): NamedLines => {
  const [locked, joined] = [new Set<string>(), new Set<string>()]
  for (const write of writes) {
    if (write._tag === "CreateRun" && write.run.inLine) joined.add(write.run.inLine.line)
    if (write._tag === "AdvanceRun" && write.ending && write.line !== undefined) locked.add(write.line)
  }
  return { locked: new Set([...locked, ...joined]), joined }
}

/** The lines of a batch, with the keys of the runs that it names. */
export interface AskedLines extends NamedLines {
  readonly keys: ReadonlySet<string>
}

/** The reads of a batch that changes lines. */
export const lineReads = memoize((dialect: Dialect) => {
  const { forUpdate, sql, table } = dialect
  const runs = table("runs")
  const [locked, joined, keys] = (["locked", "joined", "keys"] as const).map((which) =>
    texts(dialect, (asked: AskedLines) => [...asked[which]])
  ) as [Fragment, Fragment, Fragment]
  const seek = (line: string, bound: string, order: "ASC" | "DESC"): Fragment =>
    sql`(SELECT key FROM ${runs} WHERE ${sql.literal(`line = ${line} AND line_place ${bound} ORDER BY line_place ${order}`)} LIMIT 1)`
  // A batch can remove only the runs that it names from a line. So reading their neighbours too gives the line's new
  // ends.
  const needed = sql`SELECT text FROM (
      SELECT text FROM (${keys}) AS given
      UNION SELECT ${seek("given.text", "IS NOT NULL", "ASC")} FROM (${locked}) AS given
      UNION SELECT ${seek("given.text", "IS NOT NULL", "DESC")} FROM (${joined}) AS given
      UNION SELECT ${seek("found.line", "> found.line_place", "ASC")} ${byUnique(dialect, "key", keys)}
      UNION SELECT ${seek("found.line", "< found.line_place", "DESC")} ${byUnique(dialect, "key", keys)} WHERE found.line IN (${joined})
    ) AS needed ORDER BY text`
  return {
    /** A conflict locks the row although the condition changes nothing. SQLite has one writer, and needs no lock. */
    lock: prepare<AskedLines>(
      dialect,
      sql`INSERT INTO ${table("lines")} (name) SELECT text FROM (${locked}) AS given WHERE true ORDER BY text
        ON CONFLICT (name) DO UPDATE SET name = excluded.name WHERE false`
    ),
    runs: prepare<AskedLines, RunRecord>(dialect, sql`SELECT found.* ${byUnique(dialect, "key", needed, forUpdate)}`),
    /** The claimed tasks of the runs that the batch names. */
    attempts: prepare<AskedLines, LockedTaskRecord>(
      dialect,
      sql`SELECT ${sql.csv(Object.keys(Tables.lockedTask).map((name) => `stored.${name}`))}
        FROM (${keys}) AS given CROSS JOIN ${table("tasks")} AS stored
        WHERE stored.run = ${sql.literal(dialect.isServer ? "ANY (ARRAY[given.text])" : "given.text")} AND stored.worker || '' <> ''`
    )
  }
})

const removeLines = remove<string>("lines", Tables.all.lines)

/** The lines that a batch has locked, and what its writes do to them. */
export class LineChanges implements Lines {
  readonly movedRuns = new Set<RunState>()
  readonly #runs = new MemoryLines()
  readonly #named: NamedLines
  /** The named lines, and every other line that the writes have asked about. */
  readonly #asked: Record<keyof NamedLines, Set<string>>

  constructor(named: NamedLines, locked: ReadonlyArray<RunState>) {
    this.#named = named
    this.#asked = { locked: new Set(named.locked), joined: new Set(named.joined) }
    for (const run of locked) if (isInLine(run.row)) this.#runs.moved(run, null)
  }

  /** The lines of some runs, for a plain batch, which assumes that it needs no other run of those lines. */
  static of(runs: ReadonlyArray<RunState>): LineChanges {
    const locked = new Set(runs.flatMap(({ row }) => row.inLine?.line ?? []))
    return new LineChanges({ locked, joined: new Set() }, runs)
  }

  /** Set if a write needed a line that was not read: the lines to lock when the batch is applied again. */
  get needed(): NamedLines | undefined {
    const [{ joined, locked }, named] = [this.#asked, this.#named]
    return locked.size > named.locked.size || joined.size > named.joined.size ? this.#asked : undefined
  }

  first(line: string): RunState | undefined {
    this.#asked.locked.add(line)
    return this.#runs.first(line)
  }

  last(line: string): RunState | undefined {
    this.#asked.locked.add(line)
    this.#asked.joined.add(line)
    return this.#runs.last(line)
  }

  behind(run: RunState): RunState | undefined {
    this.#asked.locked.add(run.row.inLine!.line)
    return this.#runs.behind(run)
  }

  moved(run: RunState, from: number | null): void {
    this.#asked.locked.add(run.row.inLine!.line)
    this.#runs.moved(run, from)
    this.movedRuns.add(run)
  }

  /** Deletes the lock rows of the lines that have become empty. */
  toStatements(dialect: Dialect): Array<Query> {
    const locked = dialect.isServer ? [...this.#named.locked] : []
    const empty = locked.filter((line) => this.#runs.first(line) === undefined)
    return withRows(dialect, removeLines, empty)
  }
}

/** An SQL store's queries about lines. */
export const lineMethods = (dialect: Dialect): StoredLines => {
  const { sql, table } = dialect
  const runsOf = (line: Fragment | string): Fragment =>
    sql`FROM ${table("runs")} WHERE line = ${line} AND line_place IS NOT NULL`
  return {
    line(line, place = 0) {
      const rows = sql<LineRow>`SELECT CAST(count(*) AS integer) AS size,
          CAST(count(*) FILTER (WHERE line_place < ${place}) AS integer) AS ahead,
          (SELECT key ${runsOf(line)} ORDER BY line_place LIMIT 1) AS first,
          (SELECT key ${runsOf(line)} ORDER BY line_place DESC LIMIT 1) AS last
        ${runsOf(line)}`
      return Effect.map(dialect.read({ rows }), ({ rows: [row] }) => (row!.size === 0 ? undefined : { ...row! }))
    },
    firstsAheadOfChildren(limit) {
      const rows = sql<{ id: string }>`SELECT head.id FROM (
          SELECT line, max(line_place) AS place FROM ${table("runs")} WHERE line_place IS NOT NULL AND attached + 0 = 1 GROUP BY line
        ) AS child CROSS JOIN ${table("runs")} AS head
        WHERE head.key = (SELECT key ${runsOf(sql`child.line`)} ORDER BY line_place LIMIT 1)
          AND head.line_place < child.place AND head.ended_at IS NULL AND head.job = 0
        ORDER BY head.key || '' LIMIT ${limit}`
      return Effect.map(dialect.read({ rows }), (found) => found.rows.map(({ id }) => id))
    },
    heldLines(limit) {
      // This repeats `holdsLine`, so that the limit counts only the lines that are held.
      const rows = sql<{ key: string; waiting: number }>`SELECT * FROM (
          SELECT key, (SELECT CAST(count(*) AS integer) - 1 ${runsOf(sql`head.line`)}) AS waiting FROM ${table("runs")} AS head
          WHERE line_place IS NOT NULL AND ended_at IS NOT NULL AND status || '' IN ('failed', 'timedOut') AND dismissed = 0
            AND ${sql.literal(dialect.isServer ? "CAST(CAST(line_terms AS json) ->> 'holdsOnFailure' AS boolean)" : "line_terms ->> 'holdsOnFailure'")}
        ) AS held WHERE waiting > 0 ORDER BY waiting DESC, key LIMIT ${limit}`
      return Effect.map(dialect.read({ rows }), (found) => found.rows.map((row) => ({ ...row })))
    }
  }
}
