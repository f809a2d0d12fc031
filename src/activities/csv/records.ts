// Lines to records. csv-parse reads the fields, but cannot go on after a stray quote, so it is given whole records only.
// package.json maps this name to the library's build without Node for bundlers, so a module of workflows may import Csv on Temporal.
import { CsvError as ParserError, parse } from "#csv-parse"
import { Problem } from "./errors.ts"
import { hasOddQuotes, joinLines, type Line, rowTooLarge } from "./lines.ts"

export type Cells = ReadonlyArray<string>

export interface CsvRecord {
  readonly line: number
  readonly raw: string
  readonly cells: Cells | Problem
}

const parseRecords = (text: string, delimiter: string): Array<Cells> | undefined => {
  try {
    return parse(text, { delimiter, record_delimiter: "\n", trim: true, relax_column_count: true })
  } catch (error) {
    if (error instanceof ParserError) return undefined
    throw error
  }
}

/** The cells of one record, unless it has a quote in the wrong place. */
export const cellsOf = (raw: string, separator: string): Cells | undefined => parseRecords(raw, separator)?.[0]

const strayQuote = new Problem(
  "The row has a stray quote. A field that holds a quote must be in quotes, with that quote written twice."
)

export interface Layout {
  readonly separator: string
  /** The number of fields in the header. */
  readonly width: number
  readonly multiline: boolean
  readonly maxRowLength: number
}

/** Gives each line to exactly one record, in order. Only blank lines are dropped. */
export class RecordSplitter {
  readonly #layout: Layout
  readonly #onRecord: (record: CsvRecord) => void
  /** Lines that are a record each. They are parsed together, since one call of csv-parse costs as much as many rows. */
  #batch: Array<Line> = []
  /** The lines so far of a record whose quoted field is open. */
  #open: Array<Line> = []
  #openLength = 0

  constructor(layout: Layout, onRecord: (record: CsvRecord) => void) {
    this.#layout = layout
    this.#onRecord = onRecord
  }

  push(line: Line): void {
    if (this.#open.length > 0) return this.#continue(line)
    if (!hasOddQuotes(line.text)) return void (line.text.trim() !== "" && this.#batch.push(line))
    this.flush()
    if (cellsOf(`${line.text}"`, this.#layout.separator) === undefined) return this.#emit(line, strayQuote)
    this.#open = [line]
    this.#openLength = line.text.length + line.end.length
  }

  /** Gives out the records that are complete. */
  flush(): void {
    if (this.#batch.length > 0) this.#parse(this.#batch.splice(0))
  }

  end(): void {
    while (this.#open.length > 0) this.#abandon()
    this.flush()
  }

  #emit(line: Line, cells: Cells | Problem, raw = line.text): void {
    this.#onRecord({ line: line.number, raw, cells })
  }

  /** A batch that has a stray quote is halved until that line is alone. */
  #parse(lines: ReadonlyArray<Line>): void {
    const { separator, width } = this.#layout
    // csv-parse builds an error for each record that is not as wide as its first, so an empty row of the right width leads.
    let text = `""${separator.repeat(width - 1)}`
    for (const line of lines) text += `\n${line.text}`
    const records = parseRecords(text, separator)
    if (records?.length === lines.length + 1) return lines.forEach((line, at) => this.#emit(line, records[at + 1]!))
    if (lines.length === 1) return this.#emit(lines[0]!, strayQuote)
    this.#parse(lines.slice(0, lines.length >> 1))
    this.#parse(lines.slice(lines.length >> 1))
  }

  #looksLikeRow({ text }: Line): boolean {
    const { multiline, separator, width } = this.#layout
    return !multiline && text.split(separator, width).length === width
  }

  #continue(line: Line): void {
    const [lines, first] = [this.#open, this.#open[0]!]
    lines.push(line)
    if (this.#openLength + line.text.length > this.#layout.maxRowLength) {
      if (this.#looksLikeRow(first) && !hasOddQuotes(line.text)) return this.#abandon()
      throw rowTooLarge(first.number, this.#layout.maxRowLength)
    }
    this.#openLength += line.text.length + line.end.length
    if (!hasOddQuotes(line.text)) return
    const raw = joinLines(lines)
    const cells = cellsOf(raw, this.#layout.separator)
    if (cells === undefined) return this.#abandon()
    this.#open = []
    if (!this.#looksLikeRow(first) || !this.#looksLikeRow(line)) return this.#emit(first, cells, raw)
    const message =
      `Lines ${first.number} to ${line.number} are one row with a line break in quotes, or rows between two stray quotes. ` +
      "Remove the quotes, or set multiline to true."
    this.#emit(first, new Problem(message), raw)
  }

  /**
   * Treats the open quote as stray: its line is a bad row, and the later lines are read again. Only the last of those
   * lines can open a field.
   */
  #abandon(): void {
    const lines = this.#open.splice(0)
    this.#emit(lines.shift()!, strayQuote)
    for (const line of lines) this.push(line)
  }
}
