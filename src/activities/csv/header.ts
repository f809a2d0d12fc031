// Finds the header by the Schema's field names, and with it the separator and the place of each column.
import { oneLine, quoted } from "../../internal/text.ts"
import { type Column, normalName, spacing } from "./columns.ts"
import { CsvError } from "./errors.ts"
import { hasOddQuotes, joinLines, type Line } from "./lines.ts"
import { defaultMaxRowLength, isSeparator, type ParseOptions } from "./options.ts"
import { type Cells, cellsOf } from "./records.ts"

export interface Header {
  readonly width: number
  /** The width without the unnamed columns that separators at the end of the line make. */
  readonly namedWidth: number
  /** For each of the Schema's columns, its index in a row, or -1. */
  readonly places: ReadonlyArray<number>
}

/** The header must be among the first lines of a file. */
const maxTitleLines = 100

export const badHeader = (message: string): CsvError => new CsvError({ code: "CSV_BAD_HEADER", message })

const namesOf = (columns: ReadonlyArray<Column>): string => quoted(columns.map(({ name }) => name))

/** The columns whose names are not among some cells. */
const lacking = (columns: ReadonlyArray<Column>, cells: Cells): ReadonlyArray<Column> => {
  const keys = new Set(cells.map(normalName))
  return columns.filter(({ name }) => !keys.has(normalName(name)))
}

/** Reads cells as a header, if they name each required column. It throws if they do, but leave a doubt. */
export const toHeader = (columns: ReadonlyArray<Column>, cells: Cells, line: number): Header | undefined => {
  const missing = lacking(columns, cells)
  if (missing.length === columns.length || missing.some(({ isOptional }) => !isOptional)) return undefined
  const keys = cells.map(normalName)
  const places = columns.map(({ name }) => keys.indexOf(normalName(name)))
  const twice = columns.filter(({ name }, index) => keys.lastIndexOf(normalName(name)) !== places[index])
  if (twice.length > 0)
    throw badHeader(`The header on line ${line} has ${namesOf(twice)} more than once. Rename or remove one column.`)
  const unknown = cells.find((_, index) => keys[index] !== "" && !places.includes(index))
  if (missing.length > 0 && unknown !== undefined)
    throw badHeader(
      `The header on line ${line} lacks the optional ${namesOf(missing)}, but has "${oneLine(unknown, 60)}", which may be ` +
        "another name for it. Name that column in the Schema, as with Schema.encodeKeys, or remove the optional field."
    )
  return { width: cells.length, namedWidth: keys.findLastIndex((key) => key !== "") + 1, places }
}

/** Makes a cheap test of whether a row has two of the columns' names, or the only one, as a later header does. */
export const namesColumns = (columns: ReadonlyArray<Column>): ((cells: Cells) => boolean) => {
  // One pattern is several times faster than `normalName` on every cell of every row.
  const spaced = (key: string) => Array.from(key, (letter) => `\\u{${letter.codePointAt(0)!.toString(16)}}${spacing}*`)
  const spellings = columns.flatMap(({ name }) => [normalName(name), normalName(name).normalize("NFD")])
  const pattern = new RegExp(`^${spacing}*(?:${spellings.map((key) => spaced(key).join("")).join("|")})$`, "iu")
  const needed = Math.min(2, columns.length)
  return (cells) => {
    let names = 0
    for (const cell of cells) if (pattern.test(cell)) names++
    return names >= needed
  }
}

/** Takes the first lines of a file until one is the header. */
export class HeaderSearch {
  /** The lines above the header. */
  readonly title: Array<Line> = []
  readonly #columns: ReadonlyArray<Column>
  readonly #options: ParseOptions
  #separators: ReadonlyArray<string>
  #length = 0
  /** The line that names the most columns, for the error. */
  #nearest: { readonly line: number; readonly missing: ReadonlyArray<Column> } | undefined

  constructor(columns: ReadonlyArray<Column>, options: ParseOptions) {
    this.#columns = columns
    this.#options = options
    this.#separators = options.separator === undefined ? [",", ";", "\t", "|"] : [options.separator]
  }

  push(line: Line): { readonly header: Header; readonly separator: string } | undefined {
    if (line.text.includes("\0")) throw this.#notText()
    const stated = /^"?sep=(.)/i.exec(line.text)?.[1]
    if (stated !== undefined && isSeparator(stated)) {
      this.#separators = [this.#options.separator ?? stated]
      return this.push({ ...line, text: "" })
    }
    // A spreadsheet keeps the line break of a wrapped name, so the header may have begun on an earlier line.
    const opening = hasOddQuotes(line.text) ? this.title.findLastIndex(({ text }) => hasOddQuotes(text)) : -1
    const start = opening === -1 ? this.title.length : opening
    const raw = joinLines([...this.title.slice(start), line])
    const { separator, cells, missing } = this.#separators
      .map((separator) => ({ separator, cells: cellsOf(raw, separator) ?? [] }))
      .map((reading) => ({ ...reading, missing: lacking(this.#columns, reading.cells) }))
      .reduce((best, reading) => (reading.missing.length < best.missing.length ? reading : best))
    const header = toHeader(this.#columns, cells, line.number)
    if (header !== undefined) {
      this.title.length = start
      return { header, separator }
    }
    if (missing.length < (this.#nearest?.missing ?? this.#columns).length)
      this.#nearest = { line: line.number, missing }
    this.title.push(line)
    this.#length += line.text.length
    if (this.title.length >= maxTitleLines || this.#length > defaultMaxRowLength) throw this.notFound()
    return undefined
  }

  /** The error for a file whose lines so far have no header. */
  notFound(): CsvError {
    if (this.title.length < maxTitleLines && this.title.every(({ text }) => text.trim() === ""))
      return new CsvError({ code: "CSV_EMPTY", message: "The file is empty. A file of no rows still has its header." })
    const required = (this.#nearest?.missing ?? this.#columns).filter(({ isOptional }) => !isOptional)
    const names = namesOf(required.length > 0 ? required : this.#columns)
    const problem =
      this.#nearest === undefined
        ? `No line up to line ${this.title.length} is a header with ${names}.`
        : `The header on line ${this.#nearest.line} lacks ${names}.`
    return badHeader(
      this.title.some(({ text }) => text.includes("\uFFFD"))
        ? `${problem} ${notInEncoding("The file", this.#options)}`
        : `${problem} If the file has other names, give them with Schema.encodeKeys. If it has an unusual separator, set separator.`
    )
  }

  #notText(): CsvError {
    const message =
      `The file is not text in ${this.#options.encoding ?? "UTF-8"}: it has NUL bytes. If it is a workbook such as .xlsx, save it ` +
      'as CSV. If it is compressed or encrypted, undo that first. If it is UTF-16, set encoding to "utf-16le".'
    return new CsvError({ code: "CSV_NOT_TEXT", message })
  }
}

/** The sentences for text in which the decoder has put U+FFFD for bytes that it could not read. */
export const notInEncoding = (subject: string, { encoding = "UTF-8" }: ParseOptions): string =>
  `${subject} has bytes that are not text in ${encoding}. Set encoding to the file's, such as "windows-1252".`
