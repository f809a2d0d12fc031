import type * as Clock from "effect/Clock"
import type * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { chainOf } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import type { Listener } from "../../runtime/engine/store/notices.ts"
import type { Store } from "../../runtime/engine/store/Store.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Columns } from "./columns.ts"
import type { Bound, Query } from "./prepared.ts"
import type * as Tables from "./tables.ts"

/** Statements by name. A statement that is `false` is skipped, and returns no rows. */
export type Statements = Readonly<Record<string, Query | false>>

type RowsOf<Q> =
  Q extends Effect.Effect<infer Rows, unknown> ? Rows : Q extends Bound<infer Row> ? ReadonlyArray<Row> : never

/** The rows of each statement. */
export type Results<S extends Statements> = {
  readonly [Name in keyof S]: RowsOf<Exclude<S[Name], false>>
}

/** The second half of a transaction: its writes, its final reads, and its answer. */
export interface Decision<Last extends Statements, A> {
  readonly writes: ReadonlyArray<Query>
  readonly last?: Last
  /** Is called once the transaction is committed. */
  readonly answer: (rows: Results<Last>) => A
}

/** Writes, with the SELECTs that return a row if the writes' assumptions are wrong. */
export interface Checked {
  readonly checks: ReadonlyArray<Query>
  readonly writes: ReadonlyArray<Query>
  /** How many of the engine's writes these statements stand for. */
  readonly size: number
}

/** How one statement is run. */
export interface WriteOptions {
  readonly mayBeLost?: boolean
  /** About how many rows the statement changes. */
  readonly size?: number
}

/** Passes any number of rows to a statement without changing the statement's text. */
export interface RowSet<Row> {
  /** Each encoder makes one parameter from the rows. */
  readonly encoders: ReadonlyArray<(rows: ReadonlyArray<Row>) => unknown>
  /** The rows as a SELECT, given those parameters. */
  readonly select: (parameters: ReadonlyArray<unknown>) => Fragment
}

/** The names of the tables, including the tables that only earlier formats have. */
export type Table = keyof typeof Tables.all | "gates" | "turns"

/** All that differs between two databases. */
export interface Dialect {
  /** The store's name in messages. */
  readonly name: string
  readonly sql: SqlClient
  readonly commitsAtOnce: Store["commitsAtOnce"]
  /** One of the current format's tables. */
  readonly table: (name: Table) => Fragment
  /** A table or a function of the store, by its name in the database. */
  readonly relation: (name: string) => Fragment
  /** The type of text that sorts by its bytes. */
  readonly text: string
  readonly rowSet: <Row>(columns: Columns<Row>) => RowSet<Row>
  /**
   * A faster alternative to `rowSet`, if the database has one. It returns a SELECT with parameters for `count` rows.
   */
  readonly values?: (columns: ReadonlyArray<string>, count: number) => Fragment
  /** The time on the clock that judges leases, in milliseconds. */
  readonly now: () => Fragment
  /** The time on the database's own clock, which no test moves. */
  readonly wallClock: Fragment
  /**
   * Whether times come from this process's clock instead of `wallClock`. That is so for a test clock, which moves only
   * on request.
   */
  readonly followsLocalClock: boolean
  /** The clock that judges leases, if that is this process's clock. */
  readonly clock: Clock.Clock | undefined
  /** The suffix of a SELECT that locks its rows. */
  readonly forUpdate: Fragment
  /** The suffix of a SELECT that locks its rows, and skips the rows that are already locked. */
  readonly skipLocked: Fragment
  readonly read: <S extends Statements>(statements: S) => Effect.Effect<Results<S>, StoreError>
  /**
   * Reads rows, passes them to `decide`, and stores its writes, in one transaction. `decide` may be called several
   * times.
   */
  readonly transact: <First extends Statements, Last extends Statements, A>(
    first: First,
    decide: (rows: Results<First>) => Decision<Last, A>
  ) => Effect.Effect<A, StoreError>
  /**
   * Runs one statement as a transaction. A statement that `mayBeLost` in a power cut need not wait for the disk. On a
   * database server the statement itself must say so, by including `unsynced`.
   */
  readonly write: <Row extends object>(
    statement: Query<Row>,
    options?: WriteOptions
  ) => Effect.Effect<ReadonlyArray<Row>, StoreError>
  /** SQLite only: runs the writes in one transaction unless a check returns a row. Returns whether it ran them. */
  readonly writeUnlessFound?: (batch: Checked) => Effect.Effect<boolean, StoreError>
  /** An SQL expression that lets its statement commit without waiting for the disk. */
  readonly unsynced: Fragment
  /** Whether the database is a server: each statement costs a round trip, and may write to several tables. */
  readonly isServer: boolean
  /** Whether this process encrypts what it writes. An encrypted store refuses values from a process that does not. */
  readonly encrypts?: boolean
  readonly eraseRemoved?: Store["eraseRemoved"]
  /**
   * Rewrites the tables to erase the earlier forms of replaced values, unless they exceed `maxBytes`. If it does not
   * erase them, it returns the reason.
   */
  readonly eraseReplaced: (maxBytes: number) => Effect.Effect<string | undefined>
  /** Sends the notices of a commit to every `watch`. */
  readonly announce: Listener
  readonly watch: Store["watch"]
}

/**
 * Converts named statements into a list, with a function that gives their results the same names. That function reads
 * from the end of a batch's results, so other statements may come first.
 */
export const byName = <S extends Statements>(
  statements: S | undefined
): readonly [Array<Query>, (rows: ReadonlyArray<unknown>) => Results<S>] => {
  const entries = Object.entries(statements ?? {})
  const needed = entries.flatMap(([, statement]) => (statement === false ? [] : [statement]))
  const name = (rows: ReadonlyArray<unknown>): Results<S> => {
    const own = rows.slice(rows.length - needed.length)
    return Object.fromEntries(
      entries.map(([key, statement]) => [key, statement === false ? [] : own.shift()])
    ) as Results<S>
  }
  return [needed, name]
}

/** The database's own message, after the name of the store. It contains no statement, value or password. */
export const toStoreError = (
  store: string,
  error: SqlError | Error,
  { advice, permanent }: { readonly permanent: boolean; readonly advice?: string | undefined }
): StoreError => {
  const message = `${store}: ${messageOf(chainOf(error).at(-1))}`
  return new StoreError({ message: advice ? `${message}. ${advice}` : message, ...(permanent && { permanent }) })
}
