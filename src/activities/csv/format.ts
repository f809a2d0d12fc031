// Rows to the bytes of a CSV file in UTF-8.
import { stringify } from "#csv-stringify"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Effect from "effect/Effect"
import { asSentence, oneLine } from "../../internal/text.ts"
import { describeCell, escapeFormula, writeCell } from "./cells.ts"
import type { Column } from "./columns.ts"
import { CsvError, Problem } from "./errors.ts"
import type { FormatOptions } from "./options.ts"

/** Readers trim a field that is not in quotes, and a spreadsheet may split at another separator than the file's. */
const needsQuotes = /^\s|\s$|[,;\t\r\n]/

const onlyBlanks = new Problem(
  "It has only blanks, so a reader would skip it. Leave it out, or add a column with an id."
)

export const formatStream = <A, E, R>(
  schema: Schema.Encoder<unknown>,
  columns: ReadonlyArray<Column>,
  options: FormatOptions,
  rows: Stream.Stream<A, E, R>
): Stream.Stream<Uint8Array, E | CsvError, R> => {
  const { separator = ",", newline = "\r\n", header = true, bom = false } = options
  const encode = Schema.encodeUnknownResult(schema)
  const toText = (records: Array<Array<string>>) =>
    stringify(records, { delimiter: separator, record_delimiter: newline, quoted_match: needsQuotes })

  const toCells = (row: A): Array<string> | Problem => {
    const encoded = encode(row)
    if (Result.isFailure(encoded)) return new Problem(asSentence(oneLine(encoded.failure.message)))
    const cells: Array<string> = []
    for (const column of columns) {
      const value = (encoded.success as Record<string, unknown>)[column.name]
      const cell = writeCell(column, value, options)
      if (cell instanceof Problem) return new Problem(describeCell(column.name, String(value), cell))
      cells.push(cell)
    }
    return cells.some((cell) => cell.trim() !== "") ? cells : onlyBlanks
  }

  return Stream.suspend(() => {
    let count = 0
    const body = Stream.mapArrayEffect(rows, (chunk) => {
      const records: Array<Array<string>> = []
      for (const row of chunk) {
        const cells = toCells(row)
        count++
        if (cells instanceof Problem) {
          const message = `Row ${count} cannot be written: ${cells.message}`
          return Effect.fail(new CsvError({ code: "CSV_INVALID_ROW", message }))
        }
        records.push(cells)
      }
      return Effect.succeed([toText(records)] as const)
    })
    const start = (bom ? "\uFEFF" : "") + (header ? toText([columns.map(({ name }) => escapeFormula(name))]) : "")
    return Stream.encodeText(start === "" ? body : Stream.concat(Stream.succeed(start), body))
  })
}
