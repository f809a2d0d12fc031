// Decides what each record below the header is: a row, a bad row, another header or the trailer.
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { asSentence, counted, oneLine } from "../../internal/text.ts"
import { absent, cellReader, describeCell } from "./cells.ts"
import type { Column } from "./columns.ts"
import { type BadRow, Problem } from "./errors.ts"
import { badHeader, type Header, namesColumns, notInEncoding, toHeader } from "./header.ts"
import type { ParseOptions } from "./options.ts"
import type { Cells, CsvRecord } from "./records.ts"
import { firstFilled, hasTotalsLabel, TotalsDetector } from "./totals.ts"
import { TrailerCheck } from "./trailer.ts"

/** What `Csv.parse` was given. */
export interface Plan<A> {
  readonly schema: Schema.Decoder<A>
  readonly columns: ReadonlyArray<Column>
  readonly options: ParseOptions
}

const looksLikeTotals = new Problem(
  "The row looks like totals. Describe it in trailer, or set trailer to false if the file has no totals."
)

const aboveHeader = new Problem(
  "The row is above the header. Move it below, or put an empty row under it if it is a title."
)

/** The decoder gives U+FFFD for bytes that are not in the encoding, so only their row is lost. */
const bytesProblem = (raw: string, options: ParseOptions): Problem | undefined => {
  if (raw.includes("\uFFFD")) return new Problem(notInEncoding("The row", options))
  return raw.includes("\0") ? new Problem("The row has a NUL byte, as a damaged or padded file does.") : undefined
}

const widthProblem = (cells: Cells, { width, namedWidth }: Header): Problem | undefined => {
  const isFitting = cells.length >= namedWidth && cells.length <= width
  // A value under no name, or one field too many, is what an unquoted 1,234 leaves. So even a blank extra field is refused.
  if (isFitting && (cells.length === namedWidth || firstFilled(cells.slice(namedWidth)) === "")) return undefined
  const hint = cells.length > namedWidth ? " A field that holds the separator must be in quotes." : ""
  return new Problem(`The row has ${counted(cells.length, "field")}, but the header names ${namedWidth}.${hint}`)
}

export class RowReader<A> {
  readonly #plan: Plan<A>
  readonly #emit: (row: Result.Result<A, BadRow>) => void
  readonly #readers: ReadonlyArray<(cell: string) => unknown>
  readonly #decode: (input: unknown) => Result.Result<A, Schema.SchemaError>
  readonly #namesColumns: (cells: Cells) => boolean
  readonly #trailer: TrailerCheck | undefined
  readonly #totals: TotalsDetector | undefined
  #header: Header
  /** A row whose numbers are the sums of those above it. It is data only if another row follows. */
  #held: { readonly record: CsvRecord; readonly row: Result.Result<A, never> } | undefined

  constructor(plan: Plan<A>, header: Header, emit: (row: Result.Result<A, BadRow>) => void) {
    const { schema, columns, options } = plan
    this.#plan = plan
    this.#header = header
    this.#emit = emit
    this.#readers = columns.map((column) => cellReader(column, options))
    this.#decode = Schema.decodeUnknownResult(schema)
    this.#namesColumns = namesColumns(columns)
    this.#trailer = options.trailer ? new TrailerCheck(options.trailer, columns, options) : undefined
    // A trailer's count or sum proves that no other row is totals.
    const isSettled = options.trailer === false || (options.trailer?.count ?? options.trailer?.sum) !== undefined
    this.#totals = isSettled ? undefined : new TotalsDetector(columns, options)
  }

  /** A line above the header is a title, unless it reads as a row, as in a file that was sorted with its header. */
  pushTitle(records: ReadonlyArray<CsvRecord & { readonly cells: Cells }>): void {
    const { namedWidth, places } = this.#header
    const gap = records.findLastIndex(({ cells }) => firstFilled(cells) === "")
    for (const [at, record] of records.entries()) {
      const { cells } = record
      if (widthProblem(cells, this.#header)) continue
      const filled = this.#plan.columns.filter((_, index) => cells[places[index]!])
      // Any title, such as "Exported,today", also parses as a row of text. So a line with few text cells counts as a
      // row only if it fills all columns or at least three, and no empty row separates it from the header.
      const isLittle = filled.length < 3 && filled.every(({ kind }) => kind === "text")
      if (isLittle && (at <= gap || cells.filter(Boolean).length < Math.min(3, namedWidth))) continue
      if (!(this.#read(cells) instanceof Problem)) this.#reject(record, aboveHeader)
    }
  }

  push(record: CsvRecord): void {
    const { cells, line } = record
    if (!(cells instanceof Problem) && firstFilled(cells) === "") return
    if (this.#trailer?.line !== undefined)
      return this.#reject(record, new Problem(`The row comes after the trailer on line ${this.#trailer.line}.`))
    if (cells instanceof Problem) return this.#rejectUnsplit(record, cells)
    if (this.#trailer?.matches(cells)) return this.#trailer.check(line, cells, this.#header)
    if (this.#namesColumns(cells) && this.#takeHeader(cells, line)) return
    if (this.#totals && hasTotalsLabel(cells)) return this.#reject(record, looksLikeTotals)
    const misfit = widthProblem(cells, this.#header)
    if (misfit !== undefined) return this.#rejectUnsplit(record, misfit)
    this.#trailer?.add(cells, this.#header)
    const row = bytesProblem(record.raw, this.#plan.options) ?? this.#read(cells)
    const verdict = this.#totals?.judge(cells, this.#header)
    if (verdict === "totals") return this.#reject(record, looksLikeTotals)
    if (row instanceof Problem) return this.#reject(record, row)
    if (this.#held !== undefined) this.#emit(this.#held.row)
    this.#held = verdict === "totalsIfLast" && this.#trailer === undefined ? { record, row } : undefined
    if (this.#held === undefined) this.#emit(row)
  }

  end(): void {
    this.#rejectHeld()
    this.#trailer?.end()
  }

  /** Joined files repeat their header, perhaps in another order. The header of another table fails the file. */
  #takeHeader(cells: Cells, line: number): boolean {
    const header = toHeader(this.#plan.columns, cells, line)
    if (header === undefined && !widthProblem(cells, this.#header) && !(this.#read(cells) instanceof Problem))
      return false
    if (header === undefined)
      throw badHeader(`Line ${line} is the header of a table with other columns. Give each table a file of its own.`)
    this.#rejectHeld()
    this.#header = header
    return true
  }

  #read(cells: Cells): Result.Result<A, never> | Problem {
    const { columns } = this.#plan
    const fields: Record<string, unknown> = {}
    for (let index = 0; index < columns.length; index++) {
      const place = this.#header.places[index]!
      if (place === -1) continue
      const value = this.#readers[index]!(cells[place]!)
      if (value instanceof Problem) return new Problem(describeCell(columns[index]!.name, cells[place]!, value))
      if (value !== absent) fields[columns[index]!.name] = value
    }
    const row = this.#decode(fields)
    return Result.isFailure(row) ? new Problem(asSentence(oneLine(row.failure.message))) : Result.succeed(row.success)
  }

  #rejectUnsplit(record: CsvRecord, problem: Problem): void {
    this.#trailer?.add(undefined, this.#header)
    this.#reject(record, problem)
  }

  #rejectHeld(): void {
    const held = this.#held
    this.#held = undefined
    if (held !== undefined) this.#reject(held.record, looksLikeTotals)
  }

  #reject({ line, raw }: CsvRecord, { message }: Problem): void {
    this.#rejectHeld()
    this.#emit(Result.fail({ line, raw, message }))
  }
}
