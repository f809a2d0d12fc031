// Numbers as people and spreadsheets write them. They stay text on the way to their plain form, such as -1234.5, so none is rounded.
import * as BigDecimal from "effect/BigDecimal"
import { Problem } from "./errors.ts"

type Mark = "." | ","

const plain = /^-?\d+(?:\.\d+)?$/
/** One mark before three digits may be a decimal mark or stand between thousands. */
const ambiguous = /^-?[1-9]\d{0,2}[.,]\d{3}$/
const exponential = /^(-?)(\d+)(?:[.,](\d+))?e([+-]?\d{1,3})$/i

/** Groups have three digits, or two before the last three, as in India. */
const grammar = (mark: Mark, other: Mark): RegExp =>
  new RegExp(
    `^(?<whole>\\d*|[1-9]\\d{0,2}(?<group>[${other} '’])(?:\\d{3}\\k<group>)*\\d{3}|[1-9]\\d?(?:[${other}]\\d{2})+[${other}]\\d{3})` +
      `(?:[${mark}](?<fraction>\\d+))?$`
  )
const grammars = { ".": grammar(".", ","), ",": grammar(",", ".") }

const withMark = (digits: string, mark: Mark): string | undefined => {
  const parts = grammars[mark].exec(digits)?.groups
  if (parts === undefined || digits === "") return undefined
  const whole = parts.whole!.replace(/\D/g, "") || "0"
  return parts.fraction === undefined ? whole : `${whole}.${parts.fraction}`
}

/** Writes a number such as `1.5e-7` without its exponent. */
const withoutExponent = (text: string): string => {
  const [, sign, whole, fraction = "", exponent] = exponential.exec(text) ?? []
  if (whole === undefined) return text
  const [digits, point] = [whole + fraction, whole.length + Number(exponent)]
  if (point <= 0) return `${sign}0.${"0".repeat(-point)}${digits}`
  return (
    sign + (point >= digits.length ? digits.padEnd(point, "0") : `${digits.slice(0, point)}.${digits.slice(point)}`)
  )
}

/** A spreadsheet saves 123456789012 as 1.23457E+11, and the other digits are gone. */
export const shortened = new Problem(
  "has lost digits, as when a spreadsheet shortens a long number. Export it with all its digits."
)

/** Gives the plain form of a number. */
export const readNumber = (cell: string, decimal: Mark | undefined): string | Problem => {
  if (decimal !== "," && plain.test(cell) && (decimal === "." || !ambiguous.test(cell))) return cell
  const text = cell.replace(/\s/g, " ").replace(/[−–]/g, "-")
  const scientific = exponential.exec(text)
  if (scientific !== null)
    return Number(scientific[4]) > (scientific[3]?.length ?? 0) ? shortened : withoutExponent(text)
  const negative = /^(?:-(.+)|(.+)-|\((.+)\))$/.exec(text)
  const digits = (negative === null ? text.replace(/^\+/, "") : (negative[1] ?? negative[2] ?? negative[3]!)).trim()
  if (decimal === undefined && ambiguous.test(digits))
    return new Problem('is ambiguous: its mark may be decimal or stand between thousands. Set decimal to "." or ",".')
  const number = decimal === undefined ? (withMark(digits, ".") ?? withMark(digits, ",")) : withMark(digits, decimal)
  if (number === undefined)
    return new Problem(`is not a number${decimal === undefined ? "" : ` with decimal set to "${decimal}"`}.`)
  return negative === null ? number : `-${number}`
}

/** A JavaScript number holds any decimal of this many digits. */
const exactDigits = 15

/** Gives a plain number back if a JavaScript number can hold it. */
export const unlessRounded = (number: string): string | Problem => {
  if (number.length <= exactDigits) return number
  const held = Number(number)
  return Number.isFinite(held) &&
    BigDecimal.equals(BigDecimal.fromStringUnsafe(number), BigDecimal.fromStringUnsafe(String(held)))
    ? number
    : new Problem("has more digits than a number holds. Give its field Schema.BigDecimal, BigInt or String.")
}

/** Gives a plain number without its fraction, if that is zero. */
export const unlessFractional = (number: string): string | Problem => {
  const whole = number.replace(/\.0+$/, "")
  return whole.includes(".") ? new Problem("is not a whole number.") : whole
}

/** Writes the text of a number so that `readNumber` gives it back under the same `decimal`. */
export const writeNumber = (text: string, decimal: Mark | undefined): string | Problem => {
  const number = withoutExponent(text)
  if (!plain.test(number)) return new Problem("is not a finite number.")
  if (decimal !== undefined) return number.replace(".", decimal)
  return ambiguous.test(number) ? `${number}0` : number
}
