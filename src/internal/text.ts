import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import { field, unlessOverflow, unwrapped } from "./errors.ts"
import { hideSecrets, isMarked, type Path } from "./secrets.ts"

/** Text from outside, made safe for a log or a terminal: one line, no control characters, at most `limit` long. */
export const oneLine = (text: string, limit = 1000): string => {
  const line = text
    .slice(0, limit)
    .replace(/[\p{Cc}\s]+/gu, " ")
    .trim()
    .toWellFormed()
  return text.length > limit ? `${line}…` : line
}

/** Any value as one line. */
export const shown = (value: unknown, limit?: number): string =>
  oneLine(
    unlessOverflow(
      () => Formatter.format(isMarked(value) ? hideSecrets(value) : value),
      () => "a value that is too deep to show"
    ),
    limit
  )

/** What an error says about itself, whatever was thrown or failed with. */
export const messageOf = (failure: unknown): string => {
  const error = isMarked(failure) ? hideSecrets(failure) : unwrapped(failure)
  const message = Predicate.isString(error) ? error : field(error, "message")
  if (Predicate.isString(message) && message !== "") return oneLine(message)
  // Tagged errors often have fields in place of a message.
  return shown(Predicate.isError(error) ? { ...error } : error)
}

/** Text that any database can hold: U+FFFD stands in for NUL and for half a surrogate pair. */
export const storable = (text: string): string => text.toWellFormed().replaceAll("\0", "\uFFFD")

/** The stack of a defect, or its message if it has none. */
export const stackOf = (defect: unknown): string => {
  const stack = field(defect, "stack")
  return Predicate.isString(stack) ? stack.slice(0, 8000) : messageOf(defect)
}

/** Where a part of a value is, for the middle of a sentence. It is empty for the whole value. */
export const atPath = (path: Path): string =>
  path.length === 0 ? "" : ` at ${oneLine(path.map((key) => `[${JSON.stringify(key)}]`).join(""), 300)}`

/** A message that ends with a full stop, so that a sentence can follow it. */
export const asSentence = (message: string): string => message.replace(/\.?$/, ".")

/** `1 worker`, `2 workers`. */
export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${count} ${count === 1 ? noun : plural}`

/** Names in quotes, and how many more there are. */
export const quoted = (names: ReadonlyArray<string>, most = 10): string =>
  names
    .slice(0, most)
    .map((name) => `"${name}"`)
    .join(", ") + (names.length > most ? ` and ${names.length - most} more` : "")

/** The bytes of a text. The bytes are only counted if there could be more than `limit`. */
export const byteSize = (text: string, limit: number): number =>
  text.length * 3 <= limit ? text.length : new TextEncoder().encode(text).length

const pairsOf = (name: string): Array<string> =>
  Array.from(` ${name.toLowerCase()} `, (_, index) => ` ${name.toLowerCase()} `.slice(index, index + 2)).slice(0, -1)

/** From 0 to 1: the share of pairs of letters that two names have in common. */
export const similarity = (a: string, b: string): number => {
  const [first, second] = [new Set(pairsOf(a)), new Set(pairsOf(b))]
  return (2 * [...first].filter((pair) => second.has(pair)).length) / (first.size + second.size)
}
