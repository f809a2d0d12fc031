// `JSON.stringify` writes many things as `{}` or as a description of themselves, and a server would store that.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"

/** What an object is and what to use in its place, if `written`, its JSON form, would lose its content. */
const problemWith = (given: object, written: unknown): string | undefined => {
  if (Redacted.isRedacted(given))
    return "a Redacted. Pass Redacted.value of it, and in a workflow make the call inside an activity, because history stores a body."
  if (Stream.isStream(given) || Symbol.asyncIterator in given)
    return "a stream, which a retry could not send again. Pass a Uint8Array, or a { file } in the option multipart."
  if (given instanceof FormData) return "a FormData. Use the option multipart."
  if (given instanceof Blob || given instanceof ArrayBuffer || ArrayBuffer.isView(given))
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

function refuseLosses(this: Record<string, unknown>, key: string, written: unknown): unknown {
  const given = this[key]
  const problem = typeof given === "object" && given && !Array.isArray(given) && problemWith(given, written)
  if (problem) throw new TypeError(`${key === "" ? "it" : JSON.stringify(key)} is ${problem}`)
  return written
}

/** Writes JSON, and throws a `TypeError` on anything that JSON cannot hold. */
export const stringify = (body: unknown): string => {
  const text: string | undefined = JSON.stringify(body, refuseLosses)
  if (text === undefined) throw new TypeError(`it is a ${typeof body}. Pass data.`)
  return text
}
