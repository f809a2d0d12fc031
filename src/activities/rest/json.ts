// `JSON.stringify` writes many things as `null`, as `{}` or as a description of themselves, and a server would store that.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"
import { mayBeRounded } from "../../internal/numbers.ts"
import { toJsonNumber } from "./integers.ts"
import { type Caller, isOpaque, roundedNumber } from "./values.ts"

/** Describes an object and what to pass instead, if its JSON form `written` would lose its content. */
const problemWith = (given: object, written: unknown): string | undefined => {
  if (Redacted.isRedacted(given))
    return "a Redacted. Pass Redacted.value of it, and in a workflow make the call inside an activity, because history stores a body."
  if (Stream.isStream(given) || Symbol.asyncIterator in given)
    return "a stream, which a retry could not send again. Pass a Uint8Array, or a { file } in the option multipart."
  // Temporal's sandbox has no FormData and no Blob.
  const tag = Reflect.get(given, Symbol.toStringTag)
  if (tag === "FormData") return "a FormData. Use the option multipart."
  if (tag === "Blob" || tag === "File" || given instanceof ArrayBuffer || ArrayBuffer.isView(given))
    return "binary data. Pass a Uint8Array as the whole body, or put it in JSON as base64."
  if (Predicate.isPromiseLike(given)) return "a Promise. Pass its result."
  // Effect's own types describe themselves for logs, under `_id`.
  const isDescribed = written !== given && "pipe" in given && Predicate.hasProperty(written, "_id")
  if (isDescribed || (written === given && Effect.isEffect(given)))
    return "one of Effect's own types. Pass plain data, such as what Schema.toCodecJson encodes."
  return written === given && Symbol.iterator in given
    ? "a Set, a Map or the like. Pass Array.from or Object.fromEntries of it."
    : undefined
}

/** Describes a value that JSON would write as `null` or `{}`. */
const problemWithValue = (given: unknown, written: unknown, isInList: boolean): string | undefined => {
  if (given instanceof Date && written === null) return "an invalid Date. Pass a valid one, or null."
  // What a `toJSON` gives is written without a second call of the replacer.
  const inJsonForm = written !== given && Predicate.isObject(written) ? problemWith(written, written) : undefined
  if (inJsonForm !== undefined) return inJsonForm
  if (isOpaque(written)) return "an Error, a RegExp or the like, which would be written as {}. Pass its text."
  if (Predicate.isNumber(written) && !Number.isFinite(written)) return `${written}. Pass a finite number, or null.`
  const isLeftOut = written === undefined || Predicate.isFunction(written) || Predicate.isSymbol(written)
  return isInList && isLeftOut
    ? `${written === undefined ? "" : "a "}${typeof written} in a list. Leave it out, or pass null.`
    : undefined
}

const nameOf = (key: string): string => (key === "" ? "it" : JSON.stringify(key))

/** Writes JSON, with a `bigint` as a number, and throws a `TypeError` on anything that JSON cannot hold. */
export const stringify = (body: unknown, caller: Caller): string => {
  function replace(this: Record<string, unknown>, key: string, written: unknown): unknown {
    const given = this[key]
    const problem = Predicate.isObject(given) ? problemWith(given, written) : undefined
    const loss = problem ?? problemWithValue(given, written, Array.isArray(this))
    if (problem || (loss && !caller.allowsInexact())) throw new TypeError(`${nameOf(key)} is ${loss}`)
    if (caller.checksRequests && mayBeRounded(written)) throw new TypeError(`${nameOf(key)} is ${roundedNumber}`)
    if (caller.checksRequests && (Predicate.isFunction(written) || Predicate.isSymbol(written)))
      throw new TypeError(`${nameOf(key)} is a ${typeof written}, which would be left out. Pass data.`)
    return Predicate.isBigInt(written) ? toJsonNumber(written) : written
  }
  const text: string | undefined = JSON.stringify(body, replace)
  if (text === undefined) throw new TypeError(`it is a ${typeof body}. Pass data.`)
  return text
}
