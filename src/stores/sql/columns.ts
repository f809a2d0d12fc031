// How a column is declared. Record types, inserts, updates and the lists of a SELECT all follow from the declaration.
import type { Fragment } from "effect/sql/Statement"

/** The SQL types in use. */
export type SqlType = "text" | "integer" | "double precision"

/** A column: its SQL type, and how to get its value from the `Input` that is being stored. */
export interface Column<in Input, out Value, out Type extends SqlType = SqlType> {
  readonly type: Type
  readonly from: (input: Input) => Value
}

/** Columns by their names in SQL. */
export type Columns<Input, Value = string | number | null> = Readonly<Record<string, Column<Input, Value>>>

/** Columns of any input, where only their names and types matter. */
export type AnyColumns = Columns<never, unknown>

/** The record that a SELECT of some columns returns. A `Fragment` is a time that the database computes. */
export type RecordOf<C extends AnyColumns> = {
  readonly [Name in keyof C]: ReturnType<C[Name]["from"]> extends Fragment ? number : ReturnType<C[Name]["from"]>
}

const ofType =
  <Type extends SqlType, Allowed>(type: Type) =>
  <Input, Value extends Allowed | null>(from: (input: Input) => Value): Column<Input, Value, Type> => ({
    type,
    from
  })

/** Declares a column of text. */
export const text = ofType<"text", string>("text")

/** Declares a column of 32-bit integers. A boolean is stored as 0 or 1. */
export const integer = ofType<"integer", number>("integer")

/** Declares a column of milliseconds: a time or a duration. */
export const millis = ofType<"double precision", number | Fragment>("double precision")

/** Declares a column of numbers that 32 bits cannot hold. */
export const float = ofType<"double precision", number>("double precision")
