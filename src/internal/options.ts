// An unknown option is refused, because it may be a misspelt safeguard. Types miss one that comes from data or a spread.
import * as Predicate from "effect/Predicate"
import { oneLine, similarity } from "./text.ts"

/** The names of an interface's options. An object of this type must name each of them, so it cannot fall behind. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>

type Known = Readonly<Record<string, true>>

/** The name of the first option that is not known. */
export const unknownOption = (given: object, known: Known): string | undefined =>
  Object.keys(given).find((name) => !Object.hasOwn(known, name))

/** Two names that are less alike than this are not taken for spellings of the same name. */
const leastSimilarity = 0.4

/** Says what is wrong with the names in some options, if anything is. `owner` begins the sentence, as `"A worker"` does. */
export const optionsProblem = (owner: string, given: unknown, known: Known): string | undefined => {
  if (given === undefined) return undefined
  if (!Predicate.isObject(given))
    return `${owner} takes its options as an object, which may have ${Object.keys(known).join(", ")}.`
  const unknown = unknownOption(given, known)
  if (unknown === undefined) return undefined
  const names = Object.keys(known)
  const [nearest] = names
    .filter((name) => similarity(name, unknown) >= leastSimilarity)
    .sort((a, b) => similarity(b, unknown) - similarity(a, unknown))
  const hint = nearest === undefined ? "" : ` Did you mean "${nearest}"?`
  return `${owner} has no option "${oneLine(unknown, 80)}".${hint} It has ${names.join(", ")}.`
}

/** Throws a `RangeError` that names an unknown option, and the nearest known name. */
export const checkOptionNames = (owner: string, given: unknown, known: Known): void => {
  const problem = optionsProblem(owner, given, known)
  if (problem !== undefined) throw new RangeError(problem)
}

/** An object without its `undefined` values, which JSON cannot hold. */
export const defined = <const A extends object>(fields: A): { [Key in keyof A]: Exclude<A[Key], undefined> } => {
  const kept: Record<string, unknown> = {}
  for (const key in fields) if (fields[key] !== undefined) kept[key] = fields[key]
  return kept as never
}
