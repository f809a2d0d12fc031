// One cell to the value that a field's Schema takes, and back.
import * as BigDecimal from "effect/BigDecimal"
import * as DateTime from "effect/DateTime"
import { oneLine, quoted } from "../../internal/text.ts"
import { type Column, isNumeric } from "./columns.ts"
import { readDate } from "./dates.ts"
import { Problem } from "./errors.ts"
import { readNumber, shortened, unlessFractional, unlessRounded, writeNumber } from "./numbers.ts"
import type { FormatOptions, ParseOptions } from "./options.ts"

/** What a blank cell gives for an optional field, whose key is then left out. */
export const absent = Symbol("absent")

/** A number or a date with more characters than this is refused unread. The plain form of 1e308 has 309. */
export const maxValueLength = 400

const booleans = new Map([
  ..."true t yes y 1 wahr ja vrai oui verdadero".split(" ").map((word) => [word, true] as const),
  ..."false f no n 0 falsch nein faux non falso".split(" ").map((word) => [word, false] as const)
])

/** Text that a spreadsheet would run. Apostrophes may come before it, so that taking one away again is never ambiguous. */
const formula = /^'*(?:[\t\r]|\s*[-=+@＝＋－＠])/
const signedNumber = /^[-+]\d[\d.,]*$/

/** Puts an apostrophe before text that a spreadsheet would run. A signed number is no formula. */
export const escapeFormula = (text: string): string =>
  formula.test(text) && !signedNumber.test(text) ? `'${text}` : text

const readText = (cell: string): string | Problem => {
  if (cell[0] === "'" && formula.test(cell)) return cell.slice(1)
  return /^\d[.,]\d{1,5}E\+\d\d$/.test(cell) ? shortened : cell
}

const andThen = <A, B>(value: A | Problem, next: (value: A) => B): B | Problem =>
  value instanceof Problem ? value : next(value)

const valueReader = ({ kind, isString }: Column, options: ParseOptions): ((text: string) => unknown) => {
  const { decimal } = options
  const numeric =
    (check: (number: string) => string | Problem, make: (number: string) => unknown) => (text: string) => {
      const number = andThen(readNumber(text, decimal), check)
      return isString ? number : andThen(number, make)
    }
  const dated = (make: (millis: number) => unknown) => (text: string) =>
    andThen(readDate(text, options), isString ? (millis) => new Date(millis).toISOString() : make)
  if (kind === "number") return numeric(unlessRounded, Number)
  if (kind === "bigint") return numeric(unlessFractional, BigInt)
  if (kind === "decimal") return numeric((number) => number, BigDecimal.fromStringUnsafe)
  if (kind === "date") return dated((millis) => new Date(millis))
  if (kind === "dateTime") return dated(DateTime.makeUnsafe)
  return (text) => booleans.get(text.toLowerCase()) ?? new Problem("is not true or false, yes or no, 1 or 0.")
}

const folded = (text: string): string => text.normalize("NFKC").trim().toLowerCase()

/** Finds a literal as it is written, or else in another case if only one literal fits. */
const literalReader = (literals: ReadonlyArray<unknown>): ((cell: string) => unknown) => {
  const exact = new Map(literals.map((literal) => [String(literal), literal]))
  const loose = Map.groupBy(literals, (literal) => folded(String(literal)))
  return (cell) => {
    if (exact.has(cell)) return exact.get(cell)
    const fitting = loose.get(folded(cell.replace(/^'/, "")))
    return fitting?.length === 1 ? fitting[0] : undefined
  }
}

const blankOf = ({ kind, isOptional, literals }: Column): unknown => {
  if (literals.includes(null)) return null
  if (isOptional) return absent
  if (literals.includes(undefined)) return undefined
  if (kind === "text" || literals.includes("")) return ""
  return new Problem("is blank. If it may be, give its field Schema.optionalKey or Schema.NullOr.")
}

/** Makes the function that gives a cell's value, `absent` or a `Problem`. */
export const cellReader = (column: Column, options: ParseOptions): ((cell: string) => unknown) => {
  const blank = blankOf(column)
  if (column.kind === "text") return (cell) => (cell === "" ? blank : readText(cell))
  if (column.kind === "custom") return (cell) => (cell.trim() === "" ? blank : readText(cell))
  const literals = column.literals.filter((literal) => literal !== null && literal !== undefined)
  const readLiteral = literals.length === 0 ? undefined : literalReader(literals)
  const noLiteral = new Problem(`is not one of ${quoted(literals.map(String))}.`)
  const readValue = column.kind === undefined ? () => noLiteral : valueReader(column, options)
  return (cell) => {
    const text = cell.trim()
    if (text === "") return blank
    if (text.length > maxValueLength)
      return new Problem(`has ${text.length} characters, above the limit of ${maxValueLength} for all but text.`)
    return readLiteral?.(text) ?? readValue(text)
  }
}

/** Says what is wrong with a cell, as a sentence that names its column and its value. */
export const describeCell = (name: string, cell: string, { message }: Problem): string =>
  cell.trim() === "" ? `"${name}" ${message}` : `"${name}" is "${oneLine(cell, 60)}", which ${message}`

/** Gives the cell for a field's encoded value. */
export const writeCell = (column: Column, value: unknown, options: FormatOptions): string | Problem => {
  if (value === null || value === undefined) return ""
  if (value instanceof Date) return value.toISOString()
  if (DateTime.isDateTime(value)) return DateTime.formatIso(value)
  const text = BigDecimal.isBigDecimal(value) ? `${value.value}e${-value.scale}` : String(value)
  if (isNumeric(column) && !column.literals.includes(value)) return writeNumber(text, options.decimal)
  return options.escapeFormulas === false ? text : escapeFormula(text)
}
