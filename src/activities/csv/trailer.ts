// Tells a file's trailer apart, and checks it against the rows above it.
import * as BigDecimal from "effect/BigDecimal"
import { counted, oneLine, shown } from "../../internal/text.ts"
import { describeCell, maxValueLength } from "./cells.ts"
import type { Column } from "./columns.ts"
import { CsvError, Problem } from "./errors.ts"
import type { Header } from "./header.ts"
import { readNumber } from "./numbers.ts"
import type { ParseOptions, Position, Trailer } from "./options.ts"
import type { Cells } from "./records.ts"
import { firstFilled } from "./totals.ts"

const zero = BigDecimal.fromBigInt(0n)

/** The columns that a trailer sums, each with the position of its sum. */
const sumsOf = ({ sum = {} }: Trailer): ReadonlyArray<readonly [string, Position]> =>
  typeof sum === "string" ? [[sum, sum]] : Object.entries(sum)

/** Throws a `RangeError` if a trailer names a column that the Schema lacks. */
export const checkTrailer = (trailer: Trailer, columns: ReadonlyArray<Column>): void => {
  for (const position of [...sumsOf(trailer).flat(), trailer.count ?? 1]) {
    if (columns.some(({ name }) => name === position) || (Number.isInteger(position) && Number(position) >= 1)) continue
    throw new RangeError(`The trailer names ${shown(position)}, which is no column of the Schema and no place from 1.`)
  }
}

export class TrailerCheck {
  /** The line of the trailer, once it has come. */
  line: number | undefined
  readonly #trailer: Trailer
  readonly #names: ReadonlyArray<string>
  readonly #decimal: ParseOptions["decimal"]
  readonly #sums: ReadonlyArray<{ name: string; position: Position; sum: BigDecimal.BigDecimal; unread: number }>
  #rows = 0

  constructor(trailer: Trailer, columns: ReadonlyArray<Column>, { decimal }: ParseOptions) {
    this.#trailer = trailer
    this.#names = columns.map(({ name }) => name)
    this.#decimal = decimal
    this.#sums = sumsOf(trailer).map(([name, position]) => ({ name, position, sum: zero, unread: 0 }))
  }

  matches(cells: Cells): boolean {
    const { when } = this.#trailer
    return typeof when === "string" ? firstFilled(cells).trim().toLowerCase() === when.toLowerCase() : when(cells)
  }

  /** Counts a row, good or bad. `cells` is `undefined` for a row that could not be split into cells. */
  add(cells: Cells | undefined, header: Header): void {
    this.#rows++
    for (const total of this.#sums) {
      const value = cells && this.#read(this.#cellAt(total.name, cells, header) || "0")
      if (value === undefined || value instanceof Problem) total.unread++
      else total.sum = BigDecimal.sum(total.sum, value)
    }
  }

  /** Throws if the trailer states other totals than the rows have. */
  check(line: number, cells: Cells, header: Header): void {
    this.line = line
    const compare = (what: string, position: Position, actual: BigDecimal.BigDecimal, note = "") => {
      const cell = this.#cellAt(position, cells, header)
      const stated = cell === "" ? new Problem("is blank.") : this.#read(cell)
      if (!(stated instanceof Problem) && BigDecimal.equals(stated, actual)) return
      const message =
        stated instanceof Problem
          ? `The trailer on line ${line} does not state ${what}: ${describeCell(String(position), cell, stated)}`
          : `The trailer on line ${line} states ${oneLine(cell)} as ${what}, but the rows give ${BigDecimal.format(actual)}${note}. ` +
            "Ask the sender for a corrected file."
      throw new CsvError({ code: "CSV_TRAILER_MISMATCH", message })
    }
    const { count } = this.#trailer
    if (count !== undefined) compare("the number of rows", count, BigDecimal.fromBigInt(BigInt(this.#rows)))
    for (const { name, position, sum, unread } of this.#sums)
      compare(`the sum of "${name}"`, position, sum, unread === 0 ? "" : `, without ${counted(unread, "bad row")}`)
  }

  /** Throws if the file has ended without its trailer. */
  end(): void {
    if (this.line !== undefined) return
    const message = `The file ends after ${counted(this.#rows, "row")} without its trailer, so it may be cut short. Ask the sender for it again.`
    throw new CsvError({ code: "CSV_TRUNCATED", message })
  }

  #cellAt(position: Position, cells: Cells, { places }: Header): string {
    return cells[typeof position === "number" ? position - 1 : places[this.#names.indexOf(position)]!]?.trim() ?? ""
  }

  #read(cell: string): BigDecimal.BigDecimal | Problem {
    const number = cell.length > maxValueLength ? new Problem("is too long.") : readNumber(cell, this.#decimal)
    return number instanceof Problem ? number : BigDecimal.fromStringUnsafe(number)
  }
}
