/**
 * Reads and writes CSV as stages of a Stream. It needs the optional peers `csv-parse` and `csv-stringify`.
 */
// oxlint-disable-next-line typescript/triple-slash-reference -- Lets tsc name every public type from any entry point.
/// <reference path="../../index.ts" preserve="true" />
import type * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import { columnsOf } from "./columns.ts"
import type { BadRow, CsvError } from "./errors.ts"
import { formatStream } from "./format.ts"
import { checkFormatOptions, checkParseOptions, type FormatOptions, type ParseOptions } from "./options.ts"
import { failOnBadRow, parseChecked, parseStream } from "./parse.ts"
import type { Plan } from "./rows.ts"
import { checkTrailer } from "./trailer.ts"

export { BadRow, CsvError } from "./errors.ts"
export type { FormatOptions, ParseOptions, Position, Trailer } from "./options.ts"

const toPlan = <A>(schema: Schema.Decoder<A>, options: ParseOptions): Plan<A> => {
  checkParseOptions(options)
  const columns = columnsOf(schema.ast)
  if (options.trailer) checkTrailer(options.trailer, columns)
  return { schema, columns, options }
}

/**
 * Gives a `Result` for each row of a file: the decoded row, or a `BadRow`. It finds the header by the Schema's field
 * names, in any order, case or spacing, below any title, and takes the separator from it. What is ambiguous is a bad
 * row that names the option to set. It fails with a `CsvError` only if the file as a whole is wrong, and with the
 * errors of its input as they are. With a `trailer`, it gives no row until that has been checked. That takes twice the
 * time, and the file waits in `spoolFolder` meanwhile.
 *
 * - For a header with other names, use `Schema.encodeKeys`. Other columns, empty rows and repeats of the header are
 *   skipped.
 * - A field is a string, number, `BigInt`, `BigDecimal`, boolean, `Date`, `DateTimeUtc` or literal, or decodes from
 *   one. Give an id `Schema.String`, which keeps leading zeros, and money `Schema.BigDecimal`.
 * - Spaces around a field that is not in quotes are dropped.
 * - A blank is `null` or absent if the field allows that, and `""` for a string. Any other blank is a bad row.
 *
 * @example
 * ```ts
 * import { Effect, Schema, Stream } from "effect"
 * import * as Csv from "effect-pulse/Csv"
 *
 * const Payment = Schema.Struct({ id: Schema.String, amount: Schema.BigDecimal })
 * const bytes = Stream.encodeText(Stream.make("ID;Amount\n007;1.234,50\n"))
 *
 * await Effect.runPromise(bytes.pipe(Csv.parse(Payment, { decimal: "," }), Stream.runCollect))
 * ```
 */
export const parse = <A>(
  schema: Schema.Decoder<A>,
  options: ParseOptions = {}
): (<E, R>(bytes: Stream.Stream<Uint8Array, E, R>) => Stream.Stream<Result.Result<A, BadRow>, E | CsvError, R>) => {
  const plan = toPlan(schema, options)
  return (bytes) => (options.trailer ? parseChecked(plan, bytes, (rows) => rows) : parseStream(plan, bytes))
}

/** Reads as `parse` does, for a file that is taken whole or not at all. A bad row fails it before any row is given. */
export const parseWhole = <A>(
  schema: Schema.Decoder<A>,
  options: ParseOptions = {}
): (<E, R>(bytes: Stream.Stream<Uint8Array, E, R>) => Stream.Stream<A, E | CsvError, R>) => {
  const plan = toPlan(schema, options)
  return (bytes) => parseChecked(plan, bytes, failOnBadRow<A>)
}

/**
 * Writes a header and the rows in UTF-8, in the order of the Schema's fields. `null`, an absent key and `""` are all
 * written as a blank. Text that a spreadsheet would run as a formula gets a `'` before it, which `parse` takes away
 * again. Negative numbers stay as they are.
 *
 * A row that the Schema refuses fails the Stream with a `CsvError`. So does a row of only blanks, which a reader would
 * skip.
 */
export const format = <A>(
  schema: Schema.Codec<A, unknown, unknown>,
  options: FormatOptions = {}
): (<E, R>(rows: Stream.Stream<A, E, R>) => Stream.Stream<Uint8Array, E | CsvError, R>) => {
  checkFormatOptions(options)
  const columns = columnsOf(schema.ast)
  return (rows) => formatStream(schema, columns, options, rows)
}
