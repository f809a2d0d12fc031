// JSON's integers have any length, and `JSON.parse` rounds those beyond 2^53 to the nearest double.
import { isUnsafe } from "../../internal/numbers.ts"

/**
 * Matches a number that may be beyond 2^53: 16 digits, or a positive exponent. The match may also be within a string.
 */
const largeNumber = /(?:^|[\s:,[])-?(?:\d{16}|\d[\d.]*[eE]\+?\d)/

/** A larger exponent is refused, because writing out its digits could exhaust memory. */
const maxExponent = 1000

/** Whether a number prints as the exact digits of its integer value. 2^60 and 1e21 do not. */
export const printsExactly = (value: number): boolean => Number.isInteger(value) && `${value}` === `${BigInt(value)}`

/** A JSON number as its digits and the count of zeros that follow them, which is negative for a fraction. */
const partsOf = (source: string): { readonly digits: string; readonly zeros: number } => {
  const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(source)!
  return { digits: whole + fraction, zeros: Number(exponent) - fraction.length }
}

/** The integer that a JSON number stands for, or `undefined` if it has a fraction. */
export const integerOf = (source: string): bigint | undefined => {
  const { digits, zeros } = partsOf(source)
  if (zeros > maxExponent) throw new RangeError(`It has a number with an exponent above ${maxExponent}`)
  if (zeros >= 0) return BigInt(digits + "0".repeat(zeros))
  return /^0+$/.test(digits.slice(zeros)) ? BigInt(digits.slice(0, zeros)) : undefined
}

/** Whether a double gives back every digit that was written, as it does for `6.02e23` and `9007199254740994`. */
export const fitsDouble = (source: string): boolean => {
  const value = Number(source)
  if (!Number.isFinite(value)) return false
  const exact = integerOf(source)
  const { digits, zeros } = partsOf(source)
  const shortest = integerOf(`${value}`)
  if (zeros <= 0) return exact === shortest && exact === BigInt(value)
  return exact === shortest || exact === integerOf(value.toPrecision(Math.min(100, digits.replace(/^-?0*/, "").length)))
}

/** An integer beyond 2^53 as a `bigint`, unless a double keeps it and writes it out the same again. */
export const toExact = (source: string): number | bigint =>
  fitsDouble(source) && (partsOf(source).zeros > 0 || printsExactly(Number(source)))
    ? Number(source)
    : integerOf(source)!

/** Says cheaply whether JSON may have an integer beyond 2^53. A reviver makes parsing several times slower. */
export const mayHaveLargeInteger = (text: string): boolean => largeNumber.test(text)

/** Parses JSON, and gives the text of each integer beyond 2^53 to `revive`. */
export const parseJson = (text: string, revive: (source: string) => unknown = toExact): unknown =>
  mayHaveLargeInteger(text)
    ? JSON.parse(text, (_, value: unknown, context?: { readonly source: string }) =>
        isUnsafe(value) && integerOf(context!.source) !== undefined ? revive(context!.source) : value
      )
    : JSON.parse(text)

/** What a replacer of `JSON.stringify` returns to write a `bigint` as a number. */
export const toJsonNumber = (value: bigint): unknown =>
  (JSON as JSON & { rawJSON(text: string): unknown }).rawJSON(`${value}`)
