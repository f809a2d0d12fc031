// Recognises a totals row that no `trailer` describes, so that it is not taken for one more payment.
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
/** The cell has such a word, as `Acme Total` has, but so has the name of a firm. */
const mention = new RegExp(`(?:^|\\s)(?:${words})(?:$|[\\s:])`, "i")

export const firstFilled = (cells: Cells): string => cells.find((cell) => cell.trim() !== "") ?? ""

export const hasTotalsLabel = (cells: Cells): boolean => label.test(firstFilled(cells))

/** With fewer rows above it, a row is too often their sum by chance: 10, 20, 30. */
const leastRowsForSum = 3

/** Keeps the sums of the numeric columns. They are floats, since they only raise a suspicion. */
export class TotalsDetector {
  readonly #decimal: ParseOptions["decimal"]
  readonly #numeric: ReadonlyArray<{ readonly index: number; sum: number }>
  readonly #textual: ReadonlyArray<{ readonly index: number; isAlwaysFilled: boolean }>
  #rows = 0

  constructor(columns: ReadonlyArray<Column>, { decimal }: ParseOptions) {
    const indexes = [...columns.keys()]
    this.#decimal = decimal
    this.#numeric = indexes.filter((index) => isNumeric(columns[index]!)).map((index) => ({ index, sum: 0 }))
    this.#textual = indexes
      .filter((index) => !isNumeric(columns[index]!))
      .map((index) => ({ index, isAlwaysFilled: true }))
  }

  /**
   * Judges a row that the Schema accepts. It is totals if it leaves a cell blank that every row above has filled, and has a sum
   * or a word for one. If all its numbers are sums, it is totals only as the last row.
   */
  judge(cells: Cells, { places }: Header): "data" | "totals" | "totalsIfLast" {
    let [numbers, sums, hasGap] = [0, 0, false]
    for (const column of this.#numeric) {
      const number = readNumber(cells[places[column.index]!] || "0", this.#decimal)
      const value = typeof number === "string" ? Number(number) : 0
      if (value === 0) continue
      numbers++
      if (Math.abs(value - column.sum) <= Math.abs(value) * 1e-9) sums++
      column.sum += value
    }
    for (const column of this.#textual) hasGap ||= column.isAlwaysFilled && !cells[places[column.index]!]
    if (hasGap && this.#rows > 0 && (sums > 0 || cells.some((cell) => mention.test(cell)))) return "totals"
    if (hasGap) for (const column of this.#textual) column.isAlwaysFilled &&= Boolean(cells[places[column.index]!])
    return this.#rows++ >= leastRowsForSum && sums > 0 && sums === numbers ? "totalsIfLast" : "data"
  }
}
