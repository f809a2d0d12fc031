// Writes a call's values as text. Each function throws a `RestError` on a value that would arrive as something else.
import * as Predicate from "effect/Predicate"
import { isUnsafe, mayBeRounded } from "../../internal/numbers.ts"
import { printsExactly } from "./integers.ts"
import { invalid } from "./invalid.ts"
import type { Fields, Value } from "./options.ts"

/** Where a call is made. */
export interface Caller {
  /** Whether the request goes into a run's history. */
  readonly isStored: boolean
  /** `false` only in a run of format 1 or 2, which sent secrets, rounded numbers and unknown options. */
  readonly checksRequests: boolean
  /** Whether the caller is replaying a call of format 1, which sent values that are now refused. */
  readonly allowsInexact: () => boolean
}

/** Why a number for which `mayBeRounded` holds is refused. */
export const roundedNumber =
  "a number beyond 2^53, so its last digits may have been rounded. Pass a bigint or a string."

const refuseRounded = (code: string, what: string, value: unknown, caller: Caller): void => {
  if (caller.checksRequests && mayBeRounded(value)) throw invalid(code, `${what} is ${roundedNumber}`)
}

/** UTF-8 has no form for half a surrogate pair, and an encoder would put U+FFFD in its place. */
export const wellFormed = (code: string, what: string, text: string, caller: Caller): string => {
  if (text.isWellFormed()) return text
  if (caller.allowsInexact()) return text.toWellFormed()
  throw invalid(code, `${what} has half of a surrogate pair, which UTF-8 cannot hold. Cut text between characters.`)
}

/** A value in a query, a form or a multipart body. */
export const toText = (name: string, value: Value, caller: Caller): string => {
  const what = `The value of "${name}"`
  if (Predicate.isString(value)) return wellFormed("INVALID_REQUEST", what, value, caller)
  if (value instanceof Date && Number.isFinite(value.getTime())) return value.toISOString()
  refuseRounded("INVALID_REQUEST", what, value, caller)
  if (Number.isFinite(value) || Predicate.isBigInt(value) || Predicate.isBoolean(value)) return String(value)
  if (Predicate.isNumber(value) && caller.allowsInexact()) return String(value)
  throw invalid("INVALID_REQUEST", `${what} must be a string, a finite number, a bigint, a boolean or a valid Date.`)
}

/** A value in a path. Even a large float is refused here, because it would name another resource. */
export const toPathText = (name: string, value: Value, caller: Caller): string => {
  if (!isUnsafe(value) || !Number.isFinite(value) || printsExactly(value) || caller.allowsInexact())
    return toText(name, value, caller)
  throw invalid(
    "INVALID_REQUEST",
    `The value of "${name}" is a number beyond 2^53, which would be sent rounded. Pass a bigint or a string.`
  )
}

/** A header's value. Types allow only text, but a number, a URL or the like has a text of its own. */
export const toHeaderText = (name: string, value: unknown, caller: Caller): string => {
  const what = `The header "${name}"`
  const hasText = Predicate.isObject(value)
    ? ![undefined, Object.prototype.toString].includes(value.toString) && !(value instanceof Date && !value.toJSON())
    : ["string", "bigint", "boolean"].includes(typeof value) || Number.isFinite(value)
  if (!hasText && !caller.allowsInexact())
    throw invalid("INVALID_HEADER", `${what} must be a string. Pass undefined to leave it out.`)
  refuseRounded("INVALID_HEADER", what, value, caller)
  return String(value)
}

/** Whether an object has only hidden state and no enumerable fields, as a Promise or a `Response` does. */
export const isOpaque = (value: unknown): boolean =>
  Predicate.isObject(value) &&
  !/ (Object|Module|String|Number|Boolean)\]$/.test(Object.prototype.toString.call(value)) &&
  Object.keys(value).length === 0

/** The names and values of some fields. A list repeats its name, and `undefined` leaves it out. */
export const pairsOf = <A>(
  fields: Readonly<Record<string, A | ReadonlyArray<A> | undefined>>,
  caller: Caller
): Array<[string, A]> => {
  if (!Predicate.isObject(fields) || Symbol.iterator in fields || (isOpaque(fields) && !caller.allowsInexact())) {
    throw invalid(
      "INVALID_REQUEST",
      "query, headers, form and multipart must be plain objects. Convert a Map or the like with Object.fromEntries."
    )
  }
  return Object.entries(fields).flatMap(([given, values]) => {
    const name = wellFormed("INVALID_REQUEST", "A field's name", given, caller)
    const list = Array.isArray(values) ? values : values === undefined ? [] : [values]
    return Array.from(list, (value): [string, A] => [name, value])
  })
}

/** Fields in URL encoding. */
export const encodeFields = (fields: Fields, caller: Caller): string =>
  pairsOf(fields, caller)
    .map(([name, value]) => `${encodeURIComponent(name)}=${encodeURIComponent(toText(name, value, caller))}`)
    .join("&")
