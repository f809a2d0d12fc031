import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import { checkCount } from "../../internal/checks.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import { quoted, shown } from "../../internal/text.ts"

/** A cell of the trailer: the name of the column that it is under, or its place in the row, from 1. */
export type Position = string | number

/** The last row of a file, which holds its totals. A file that ends without it fails with `CSV_TRUNCATED`. */
export interface Trailer {
  /** The text of the trailer's first cell that is not blank, in any case, or a test of a row's cells. */
  readonly when: string | ((cells: ReadonlyArray<string>) => boolean)
  /** Where the trailer states the number of rows. Bad rows count, and the header and the trailer do not. */
  readonly count?: Position | undefined
  /** The column whose exact sum the trailer states under it. `{ amount: 3 }` names columns whose sums stand elsewhere. */
  readonly sum?: string | Readonly<Record<string, Position>> | undefined
}

/** How `Csv.parse` reads a file. */
export interface ParseOptions {
  /** A label that `TextDecoder` knows, such as `"windows-1252"` or `"utf-16le"`. The default is UTF-8. */
  readonly encoding?: string | undefined
  /** By default it is the one that the header has: a comma, a semicolon, a tab, `|`, or what a `sep=` line names. */
  readonly separator?: string | undefined
  /** The decimal mark. Without it, `12,5` and `1,234.50` are read, and `1,234` and `1.234` are bad rows. */
  readonly decimal?: "." | "," | undefined
  /** The order of day and month before a year. Without it, `31/01/2026` is read, and `01/02/2026` is a bad row. */
  readonly dateOrder?: "DMY" | "MDY" | undefined
  /** The zone of times that state none, which are bad rows without it. A date with no time is always midnight in UTC. */
  readonly timeZone?: string | undefined
  /**
   * Tells the file's totals row apart, and checks it before any row is given. By default a row that looks like totals is a bad row. `false` says that
   * the file has no totals, so that a customer named Total is data.
   * A trailer with `count` or `sum` also makes every other row data.
   */
  readonly trailer?: Trailer | false | undefined
  /**
   * A quoted field may always have line breaks. But if its lines each have all columns, they may be rows between two stray
   * quotes, and are one bad row. `true` reads them as one field.
   */
  readonly multiline?: boolean | undefined
  /** The most characters in a row, and so in a field. A longer row fails the file. The default is 1,048,576. */
  readonly maxRowLength?: number | undefined
  /** Where a file past 1 MiB waits while it is checked. By default the system's temporary folder, which may be in memory. */
  readonly spoolFolder?: string | undefined
}

/** How `Csv.format` writes a file. */
export interface FormatOptions {
  /** The default is a comma. */
  readonly separator?: string | undefined
  /** The decimal mark. Without it the mark is a point, and 1.234 is written as `1.2340`, which no reader takes for 1234. */
  readonly decimal?: "." | "," | undefined
  /** The default is `"\r\n"`, as in RFC 4180. */
  readonly newline?: "\r\n" | "\n" | undefined
  /** Whether the names of the columns come first, as they do by default. */
  readonly header?: boolean | undefined
  /** Whether to begin with a byte order mark, by which Excel knows UTF-8. The default is not to. */
  readonly bom?: boolean | undefined
  /** `false` leaves out the `'` before text such as `=1+1`. It is for a file that no one opens in a spreadsheet. */
  readonly escapeFormulas?: boolean | undefined
}

export const defaultMaxRowLength = 2 ** 20

const parseNames: OptionNames<ParseOptions> = {
  encoding: true,
  separator: true,
  decimal: true,
  dateOrder: true,
  timeZone: true,
  trailer: true,
  multiline: true,
  maxRowLength: true,
  spoolFolder: true
}
const trailerNames: OptionNames<Trailer> = { when: true, count: true, sum: true }
const formatNames: OptionNames<FormatOptions> = {
  separator: true,
  decimal: true,
  newline: true,
  header: true,
  bom: true,
  escapeFormulas: true
}

const checkChoice = (option: string, value: string | undefined, choices: ReadonlyArray<string>): void => {
  if (value !== undefined && !choices.includes(value))
    throw new RangeError(`${option} must be one of ${JSON.stringify(choices)}, but is ${shown(value)}.`)
}

/** Whether a text can stand between fields. */
export const isSeparator = (text: string): boolean => /^[^"\r\n\p{L}\p{N}]$/u.test(text)

const checkMarks = ({ separator, decimal }: ParseOptions | FormatOptions): void => {
  checkChoice("decimal", decimal, [".", ","])
  if (separator !== undefined && !isSeparator(separator))
    throw new RangeError(
      `separator must be one character other than a letter, digit, quote or line break, but is ${shown(separator)}.`
    )
}

/** Throws a `RangeError` that names the first option of `Csv.parse` that is wrong. */
export const checkParseOptions = (options: ParseOptions): void => {
  checkOptionNames("Csv.parse", options, parseNames)
  checkMarks(options)
  checkChoice("dateOrder", options.dateOrder, ["DMY", "MDY"])
  checkCount("maxRowLength", options.maxRowLength ?? defaultMaxRowLength, 2 ** 26)
  const { encoding, timeZone, trailer } = options
  // The constructor throws a `RangeError` that names an unknown encoding.
  if (encoding !== undefined) void new TextDecoder(encoding)
  if (timeZone !== undefined && Option.isNone(DateTime.zoneFromString(timeZone)))
    throw new RangeError(`timeZone must be a zone such as "Europe/Berlin", but is ${quoted([timeZone])}.`)
  if (!trailer) return
  checkOptionNames("A trailer", trailer, trailerNames)
  if (!trailer.when) throw new RangeError('A trailer needs "when": the text of its first cell, or a test of its cells.')
}

/** Throws a `RangeError` that names the first option of `Csv.format` that is wrong. */
export const checkFormatOptions = (options: FormatOptions): void => {
  checkOptionNames("Csv.format", options, formatNames)
  checkMarks(options)
  checkChoice("newline", options.newline, ["\r\n", "\n"])
}
