// JSON's numbers have any length, and `JSON.parse` rounds each to the nearest double. A rounded id names another record.
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { Path } from "./secrets.ts"

/** The digits of a written number, without its sign, point, exponent and the zeros at either end. */
const digitsOf = (written: string): string => written.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "")

/**
 * From this size on JavaScript writes an exponent, and no 64-bit id is so large. Such a number is taken for a
 * measurement.
 */
const measurementsFrom = 1e21

/**
 * A number with at most this many significant digits, such as 5e18, is taken as intended. Only one rounded 64-bit id in
 * 500,000 has so few digits.
 */
const roundDigits = 10

/** Whether a number is so large that doubles no longer tell it from the next integer. */
export const isUnsafe = (value: unknown): value is number =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER

/** The rule for a payload, whose Schema has declared the value a number. */
const looksRounded = (value: unknown): boolean =>
  isUnsafe(value) && Math.abs(value) < measurementsFrom && digitsOf(String(value)).length > roundDigits

/**
 * The stricter rule for a REST request, which has no Schema, and whose server reads the digits as they are written. Only
 * a measurement with few digits, such as 6.02e23, passes.
 */
export const mayBeRounded = (value: unknown): boolean =>
  isUnsafe(value) && (Math.abs(value) < measurementsFrom || Number(value.toPrecision(12)) !== value)

/** The path of the first integer beyond 2^53 that looks like an id whose last digits have been lost. */
export const findRounded = (json: unknown): Path | undefined => {
  if (!Predicate.isObjectKeyword(json)) return looksRounded(json) ? [] : undefined
  const keys = Array.isArray(json) ? json.keys() : Object.keys(json)
  for (const key of keys) {
    const path = findRounded(Reflect.get(json, key))
    if (path !== undefined) return [String(key), ...path]
  }
  return undefined
}

/** Whether a double keeps what was written. An integer in plain digits must also differ from its neighbours. */
const isKept = (written: string, value: number): boolean => {
  if (/^-?\d+$/.test(written)) return Number.isSafeInteger(value)
  const digits = digitsOf(written)
  const spellings = [String(value), value.toPrecision(Math.min(Math.max(digits.length, 1), 100))]
  return Number.isFinite(value) && spellings.some((spelling) => digitsOf(spelling) === digits)
}

/** Parses JSON that a person has written. Throws a `RangeError` on a number that would be rounded. */
export const parseExactJson = (text: string): Schema.Json =>
  JSON.parse(text, (_, value: unknown, context?: { readonly source: string }) => {
    if (!Predicate.isNumber(value) || isKept(context!.source, value)) return value
    throw new RangeError(
      `the number ${context!.source.slice(0, 60)} would be rounded to ${value}. Write it in quotes, for a Schema.BigInt or a Schema.String`
    )
  })
