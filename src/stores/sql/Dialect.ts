import type * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment, Statement } from "effect/sql/Statement"
import { chainOf } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import type { Store } from "../../runtime/engine/store/Store.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type * as Tables from "./tables.ts"

/** Statements by name. One that is `false` is not needed, and gives no rows. */
export type Statements = Readonly<Record<string, Statement<object> | false>>

/** The rows of each statement. */
export type Results<S extends Statements> = {
  readonly [Name in keyof S]: Effect.Success<Exclude<S[Name], false>>
}

/** The second half of a transaction: its writes, what it reads last, and its answer. */
export interface Decision<Last extends Statements, A> {
  readonly writes: ReadonlyArray<Statement<object>>
  /** Whether to tell other processes that there is something new for them. */
  readonly notify?: boolean
  readonly last?: Last
  readonly answer: (rows: Results<Last>) => A
}

/** The names of the tables. */
export type Table = keyof typeof Tables.all | "pulse_migrations"

/** All that differs between two databases. */
export interface Dialect {
  readonly sql: SqlClient
  readonly lanes: Store["lanes"]
  readonly table: (name: Table | "digest_limit") => Fragment
  /** The type of text that sorts by its bytes. */
  readonly text: string
  /** The elements of a JSON array, as a table with the column `value`. */
  readonly elements: (json: string) => Fragment
  /** A quicker way than JSON to send rows, if the database has one. It gives one SELECT for each chunk of them. */
  readonly values?: (columns: ReadonlyArray<string>, rows: ReadonlyArray<ReadonlyArray<unknown>>) => Array<Fragment>
  /** The time on the clock that judges leases, in milliseconds. */
  readonly now: () => Fragment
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
  /** Runs the parts of a WITH clause as one statement, and gives the column `ok` of the part `guard`. */
  readonly inOneStatement?: (parts: ReadonlyArray<Fragment>, notify: boolean) => Effect.Effect<boolean, StoreError>
  readonly watch: Store["watch"]
}

/**
 * Turns named statements into a list, with a function that gives their results the same names. That function reads from
 * the end of a batch's results, so other statements may come first.
 */
export const byName = <S extends Statements>(
  statements: S | undefined
): readonly [Array<Statement<object>>, (rows: ReadonlyArray<unknown>) => Results<S>] => {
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
