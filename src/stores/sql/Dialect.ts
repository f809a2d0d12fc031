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

/** Statements by name. One that is `false` is not needed, and gives no rows. */
export type Statements = Readonly<Record<string, Query | false>>

type RowsOf<Q> =
  Q extends Effect.Effect<infer Rows, unknown> ? Rows : Q extends Bound<infer Row> ? ReadonlyArray<Row> : never

/** The rows of each statement. */
export type Results<S extends Statements> = {
  readonly [Name in keyof S]: RowsOf<Exclude<S[Name], false>>
}

/** The second half of a transaction: its writes, what it reads last, and its answer. */
export interface Decision<Last extends Statements, A> {
  readonly writes: ReadonlyArray<Query>
  readonly last?: Last
  /** Is called once the transaction is committed. */
  readonly answer: (rows: Results<Last>) => A
}

/** Writes, with the SELECTs that find what would make them wrong. */
export interface Checked {
  readonly checks: ReadonlyArray<Query>
  readonly writes: ReadonlyArray<Query>
  /** How many of the engine's writes they stand for. */
  readonly size: number
}

/** How one statement is run. */
export interface WriteOptions {
  readonly mayBeLost?: boolean
  /** About how many rows it changes. */
  readonly size?: number
}

/** How any number of rows go into a statement whose text stays the same. */
export interface RowSet<Row> {
  /** Each gives one parameter. */
  readonly encoders: ReadonlyArray<(rows: ReadonlyArray<Row>) => unknown>
  /** The rows as a SELECT, given those parameters. */
  readonly select: (parameters: ReadonlyArray<unknown>) => Fragment
}

/** The names of the tables, with those that only earlier formats have. */
export type Table = keyof typeof Tables.all | "gates" | "turns"

/** All that differs between two databases. */
export interface Dialect {
  /** The store, as a message names it. */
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
  /** A quicker way than a `rowSet` to send rows, if the database has one. It gives a SELECT that binds so many of them. */
  readonly values?: (columns: ReadonlyArray<string>, count: number) => Fragment
  /** The time on the clock that judges leases, in milliseconds. */
  readonly now: () => Fragment
  /** The time on the database's own clock, which no test moves. */
  readonly wallClock: Fragment
  /** Whether times follow this process's clock and not `wallClock`, because that clock moves only when it is told to. */
  readonly followsLocalClock: boolean
  /** The clock that judges leases, if it is this process's. */
  readonly clock: Clock.Clock | undefined
  /** The suffix of a SELECT that locks its rows. */
  readonly forUpdate: Fragment
  /** The suffix of a SELECT that locks its rows, and skips those that are locked already. */
  readonly skipLocked: Fragment
  readonly read: <S extends Statements>(statements: S) => Effect.Effect<Results<S>, StoreError>
  /** Reads rows, and writes what `decide` makes of them, in one transaction. It may be tried several times. */
  readonly transact: <First extends Statements, Last extends Statements, A>(
    first: First,
    decide: (rows: Results<First>) => Decision<Last, A>
  ) => Effect.Effect<A, StoreError>
  /**
   * Runs one statement as a transaction. One that `mayBeLost` in a power cut need not wait for the disk. A database
   * server has to be told that in the statement itself, by `unsynced`.
   */
  readonly write: <Row extends object>(
    statement: Query<Row>,
    options?: WriteOptions
  ) => Effect.Effect<ReadonlyArray<Row>, StoreError>
  /** For a file: runs the writes in one transaction unless a check gives a row, and says whether it has. */
  readonly writeUnlessFound?: (batch: Checked) => Effect.Effect<boolean, StoreError>
  /** An expression that keeps the statement which works it out from waiting for the disk. */
  readonly unsynced: Fragment
  /** Whether a statement costs a round trip, and may write to several tables. */
  readonly isServer: boolean
  /** Whether this process encrypts what it writes. An encrypted store takes no value from one that does not. */
  readonly encrypts?: boolean
  readonly eraseRemoved?: Store["eraseRemoved"]
  /** Erases the earlier forms of replaced values by a rewrite, if there are at most so many bytes. If it has not, it says why. */
  readonly eraseReplaced: (maxBytes: number) => Effect.Effect<string | undefined>
  /** Sends the notices of a commit to every `watch`. */
  readonly announce: Listener
  readonly watch: Store["watch"]
}

/**
 * Turns named statements into a list, with a function that gives their results the same names. That function reads from
 * the end of a batch's results, so other statements may come first.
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
