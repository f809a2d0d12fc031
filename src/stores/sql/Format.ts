import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { SqlType } from "./columns.ts"
import type { Dialect, Table } from "./Dialect.ts"

/** The changes that a format makes to the previous format. */
export interface Format {
  /**
   * The prefix of the format's table names. A migration renames all tables, so that no statement of an earlier release
   * finds a table afterwards, even a statement that a paused process has prepared. This fence costs nothing at run
   * time.
   */
  readonly tablePrefix: string
  /** The definitions of new columns, by table. A table that no earlier format names is created. */
  readonly columns: { readonly [Name in Table]?: Readonly<Record<string, `${SqlType}${string}`>> }
  /** The primary keys of new tables, where they have several columns. */
  readonly primaryKeys?: { readonly [Name in Table]?: string }
  /** Runs once the new columns exist, for example to create indexes. */
  readonly statements?: (dialect: Dialect) => ReadonlyArray<Effect.Effect<unknown, SqlError>>
  /** The columns and whole tables that are dropped after `statements`. */
  readonly drops?: { readonly [Name in Table]?: ReadonlyArray<string> | "table" }
}

/** A later format. A new column of an existing table must allow null or have a default, for the existing rows. */
export type After<Earlier extends Format> = Format & {
  readonly columns: {
    readonly [Name in keyof Earlier["columns"]]?: Record<string, SqlType | `${SqlType} NOT NULL DEFAULT ${string}`>
  }
}
