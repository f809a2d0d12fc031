// Which rows must reach the engine in order: those of one run, and the starts of one `inOrder` key, which is called a line.
import type { SqlClient } from "effect/sql/SqlClient"
import type { Fragment } from "effect/sql/Statement"
import type { Ordered } from "./rows.ts"
import { indexed } from "./schema.ts"

const keysOf = ({ line, run }: Ordered): ReadonlyArray<string> =>
  line ? [`run ${run}`, `line ${line}`] : [`run ${run}`]

/** Splits rows into sequences that share no run and no line, and so may be relayed side by side. Each keeps its order. */
export const toSequences = <Row extends Ordered>(rows: ReadonlyArray<Row>): Array<Array<Row>> => {
  const mergedInto = new Map<string, string>()
  const rootOf = (key: string): string => (mergedInto.has(key) ? rootOf(mergedInto.get(key)!) : key)
  for (const row of rows) {
    const [ofRun, ofLine = ofRun] = keysOf(row).map(rootOf)
    if (ofRun !== ofLine) mergedInto.set(ofRun!, ofLine!)
  }
  return [...Map.groupBy(rows, (row) => rootOf(keysOf(row)[0]!)).values()]
}

/**
 * The `later` rows that must follow the row `first`, directly or through other rows. No relay sends them before `first`
 * is accepted.
 */
export const followersOf = <Row extends Ordered>(first: Ordered, later: ReadonlyArray<Row>): Array<Row> => {
  const waiting = new Set(keysOf(first))
  return later.filter((row) => {
    const follows = keysOf(row).some((key) => waiting.has(key))
    if (follows) for (const key of keysOf(row)) waiting.add(key)
    return follows
  })
}

/** The same rules as SQL conditions on the row that a statement calls `own`. */
export interface Conditions {
  readonly isOfRun: (run: string) => Fragment
  /** Whether the row's run has a refused row, called `other`, that meets a condition. */
  readonly hasRefused: (condition: Fragment) => Fragment
  /** Whether an earlier row of the same line is refused or held. */
  readonly waitsInLine: Fragment
  /**
   * Whether the row must be held. A start overtakes the signals that have missed their run, and the signals behind
   * them.
   */
  readonly mustWait: Fragment
}

/** The conditions for the table with this name. */
export const conditionsOn = (sql: SqlClient, name: string): Conditions => {
  const has = (condition: Fragment): Fragment =>
    sql`(SELECT 1 FROM ${sql.literal(name)} AS other WHERE ${condition} LIMIT 1) IS NOT NULL`
  const ofSameRun = sql.literal(`${indexed("other.run")} = ${indexed("own.run")} AND other.run = own.run`)
  const hasRefused = (condition: Fragment): Fragment =>
    has(sql`${ofSameRun} AND other.reason IS NOT NULL AND ${condition}`)
  const isEarlier = sql.literal("other.number < own.number")
  const waitsInLine = sql`own.line IS NOT NULL AND ${has(
    sql`other.line = own.line AND ${isEarlier} AND (other.reason IS NOT NULL OR other.held = 1)`
  )}`
  const followsRefused = hasRefused(sql`${isEarlier} AND (coalesce(own.starts, 0) = 0 OR other.missed IS NULL)`)
  const followsHeldStart = has(sql`${ofSameRun} AND other.held = 1 AND other.starts = 1 AND ${isEarlier}`)
  return {
    isOfRun: (run) => sql`${sql.literal(indexed("own.run"))} = substr(${run}, 1, 200) AND own.run = ${run}`,
    hasRefused,
    waitsInLine,
    mustWait: sql`(${followsRefused} OR ${followsHeldStart} OR (${waitsInLine}))`
  }
}
