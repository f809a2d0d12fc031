// Text that comes in pieces, as numbered lines of a bounded length.
import { CsvError } from "./errors.ts"

export interface Line {
  readonly number: number
  readonly text: string
  /** The line break after the text, which a quoted field keeps. */
  readonly end: string
}

export const rowTooLarge = (line: number, limit: number): CsvError =>
  new CsvError({
    code: "CSV_ROW_TOO_LARGE",
    message: `The row on line ${line} has more than ${limit} characters. Look for a quote that is not closed, or raise maxRowLength.`
  })

/** Whether a line leaves a quoted field open, or closes one that was open. An escaped quote is two quotes, so it changes nothing. */
export const hasOddQuotes = (text: string): boolean => {
  let isOdd = false
  for (let at = text.indexOf('"'); at !== -1; at = text.indexOf('"', at + 1)) isOdd = !isOdd
  return isOdd
}

/** The text of the lines of one row, without the last line break. */
export const joinLines = (lines: ReadonlyArray<Line>): string =>
  lines.map(({ text, end }, index) => (index === lines.length - 1 ? text : text + end)).join("")

/** Splits at CRLF, LF and CR. `Stream.splitLines` would hold a line of any length, and drop the line breaks of a quoted field. */
export class LineSplitter {
  readonly #limit: number
  readonly #onLine: (line: Line) => void
  #number = 1
  #unfinished = ""
  /** A CR at the end of a piece waits here, since the next piece may begin with its LF. */
  #carried = ""

  constructor(limit: number, onLine: (line: Line) => void) {
    this.#limit = limit
    this.#onLine = onLine
  }

  push(piece: string, isLast: boolean): void {
    let text = this.#carried + piece
    this.#carried = !isLast && text.endsWith("\r") ? "\r" : ""
    if (this.#carried !== "") text = text.slice(0, -1)
    const parts = text.split(/(\r\n|\n|\r)/)
    for (let index = 0; index < parts.length; index += 2) {
      this.#unfinished += parts[index]
      if (this.#unfinished.length > this.#limit) throw rowTooLarge(this.#number, this.#limit)
      const end = parts[index + 1]
      if (end === undefined && !isLast) return
      this.#onLine({ number: this.#number++, text: this.#unfinished, end: end ?? "" })
      this.#unfinished = ""
    }
  }
}
