// Recognises a totals row that no `trailer` describes, so that it is not taken for one more payment.
import { maxValueLength } from "./cells.ts"
import { type Column, isNumeric } from "./columns.ts"
import type { Header } from "./header.ts"
import { readNumber } from "./numbers.ts"
import type { ParseOptions } from "./options.ts"
import type { Cells } from "./records.ts"

const words =
  "(?:grand |sub[ -]?)?totals?|totale|totaal|totalt|sum|summe|summa|suma|somme|gesamt(?:summe|betrag)?|zwischensumme|razem|" +
  "итого|всего|合计|总计|合計|합계|trailer"
/** The whole cell is a label, as `Total:` and `Total (3 rows)` are. */
const label = new RegExp(`^\\s*(?:${words})\\s*(?:$|[:(])`, "i")
/** Matches a cell that merely contains a word for totals. `Acme Total` may be a label, or the name of a firm. */
const mention = new RegExp(`(?:^|\\s)(?:${words})(?:$|[\\s:])`, "i")

export const firstFilled = (cells: Cells): string => cells.find((cell) => cell.trim() !== "") ?? ""

export const hasTotalsLabel = (cells: Cells): boolean => label.test(firstFilled(cells))

const mayBeNumber = /^[^a-z]/i

/**
 * The fewest rows for which a matching sum is unlikely to be a coincidence. A round number needs more rows, as 10, 20,
 * 30 shows.
 */
const leastRowsForSum = (value: number): number => (Number(value.toPrecision(2)) === value ? 3 : 2)

const digit = /\d/

/** Keeps the sums of the numeric columns. They are floats, since they only raise a suspicion. */
export class TotalsDetector {
  readonly #decimal: ParseOptions["decimal"]
  readonly #summed: ReadonlyArray<{ readonly index: number; sum: number }>
  /** The columns of text that the Schema requires, and that no row so far has left blank. */
  #alwaysFilled: ReadonlyArray<number>
  /** The columns of text that have had a digit in every row so far, as ids have. */
  #alwaysNumbered: ReadonlyArray<number>
  #rows = 0

  constructor(columns: ReadonlyArray<Column>, { decimal }: ParseOptions) {
    const indexesOf = (test: (column: Column) => boolean) => [...columns.keys()].filter((at) => test(columns[at]!))
    // A Schema with no numbers has its amounts as text.
    const summed = indexesOf(columns.some(isNumeric) ? isNumeric : ({ kind }) => kind === "text" || kind === "custom")
    this.#decimal = decimal
    this.#summed = summed.map((index) => ({ index, sum: 0 }))
    this.#alwaysFilled = indexesOf((it) => it.kind === "text" && !it.isOptional && it.literals.length === 0)
    this.#alwaysNumbered = this.#alwaysFilled
  }

  /**
   * Judges a row by three signs: a number that is the sum of the numbers above it, a word for totals, and a blank where
   * every earlier row has text. A row with two signs is totals. A row with only sums is totals if it is the last row,
   * and either follows enough rows or has a word where the other rows have an id.
   */
  judge(cells: Cells, { places }: Header): "data" | "totals" | "totalsIfLast" {
    let numbers = 0
    let sums = 0
    let leastRows = Infinity
    for (const column of this.#summed) {
      const cell = cells[places[column.index]!]
      if (!cell || cell.length > maxValueLength || !mayBeNumber.test(cell)) continue
      const number = readNumber(cell, this.#decimal)
      const value = typeof number === "string" ? Number(number) : 0
      if (value === 0) continue
      numbers++
      if (Math.abs(value - column.sum) <= Math.abs(value) * 1e-9) {
        sums++
        leastRows = Math.min(leastRows, leastRowsForSum(value))
      }
      column.sum += value
    }
    const isFilled = (index: number) => cells[places[index]!] !== ""
    const hasGap = !this.#alwaysFilled.every(isFilled)
    if (hasGap || sums > 0) {
      // The second row often repeats the first row's amount, so there a single blank is not enough evidence.
      const isSumWithGap = hasGap && sums > 0 && (this.#rows > 1 || !this.#alwaysFilled.some(isFilled))
      if (isSumWithGap || (this.#rows > 0 && cells.some((cell) => mention.test(cell)))) return "totals"
      this.#alwaysFilled = this.#alwaysFilled.filter(isFilled)
    }
    const isWord = (index: number) => isFilled(index) && !digit.test(cells[places[index]!]!)
    const hasLabel = this.#alwaysNumbered.some(isWord)
    if (hasLabel) this.#alwaysNumbered = this.#alwaysNumbered.filter((index) => !isWord(index))
    const hasOnlySums = this.#rows++ >= leastRows && sums === numbers
    return hasOnlySums || (hasLabel && sums > 0) ? "totalsIfLast" : "data"
  }
}
