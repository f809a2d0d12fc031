// The list of all formats, and the proof that they create the tables that tables.ts declares.
import type { UnionToIntersection } from "effect/Types"
import type { Column } from "./columns.ts"
import type { Table } from "./Dialect.ts"
import type { Format } from "./Format.ts"
import { releasedFormats } from "./releasedFormats.ts"
import type * as Tables from "./tables.ts"

/** Every format, oldest first. The next format is declared in this file, and ends this list, until its release. */
export const formats = [...releasedFormats] as const

/** The name in the database of one of a format's tables. */
export const nameIn = (format: Format, table: Table): string => format.tablePrefix + table

/** The name that a table has today. */
export const currentName = (table: Table): string => nameIn(formats.at(-1)!, table)

/** The definitions that suit a declared column: those of its type, with `NOT NULL` unless its value may be null. */
type DefinitionOf<C> =
  C extends Column<never, infer Value, infer Type>
    ? null extends Value
      ? Type
      : `${Type} ${"NOT NULL" | "PRIMARY KEY"}${string}`
    : never

type Declared = {
  [Name in keyof typeof Tables.all]: {
    [C in keyof (typeof Tables.all)[Name]]: DefinitionOf<(typeof Tables.all)[Name][C]>
  }
}
type Added = UnionToIntersection<(typeof formats)[number]["columns"]>
type Drops = Extract<(typeof formats)[number], { readonly drops: unknown }>["drops"]
type DroppedFrom<Name, Each = Drops> = Each extends unknown ? (Name extends keyof Each ? Each[Name] : never) : never
type Created = {
  [Name in keyof Added as "table" extends DroppedFrom<Name> ? never : Name]: Omit<
    Added[Name],
    Extract<DroppedFrom<Name>, ReadonlyArray<string>>[number]
  >
}
type Names<T> = { [Name in keyof T]: `${Name & string}.${keyof T[Name] & string}` }[keyof T]
type Extends<A extends B, B> = A

/** Compiles only if the formats create exactly the columns that tables.ts declares, with the same types. */
export type FormatsMatchTables = [Extends<Created, Declared>, Extends<Names<Created>, Names<Declared>>]
