/**
 * Gives every failure a category and a code. It looks at values and never at classes, so an error is classified the
 * same after it has crossed a Schema, a process or a second copy of a library.
 */
import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { Category, type Classification } from "./internal/category.ts"
import { chainOf, field, fromStatusOrCode, fromTag, unwrapped } from "./internal/knownErrors.ts"

export { categories, Category, type Classification } from "./internal/category.ts"
export { fromStatus } from "./internal/knownErrors.ts"

const isCategory = Schema.is(Category)

const ownCode = (error: unknown): string | undefined => {
  const code = field(error, "code")
  return Predicate.isString(code) || Predicate.isNumber(code) ? String(code) : undefined
}

const tagOf = (error: unknown): string | undefined => [field(error, "_tag")].find(Predicate.isString)

const fromOwnFields = (error: unknown): Classification | undefined => {
  const category = field(error, "category")
  if (!isCategory(category)) return undefined
  const noEffect = field(error, "noEffect") === true
  return { category, code: ownCode(error) ?? tagOf(error) ?? category, ...(noEffect && { noEffect }) }
}

const recognise = (chain: ReadonlyArray<unknown>): Classification | undefined => {
  for (const recogniser of [fromOwnFields, fromStatusOrCode, fromTag]) {
    for (const link of chain) {
      const found = recogniser(link)
      if (found !== undefined) return found
    }
  }
  return undefined
}

const askedWait = (error: unknown): Duration.Input | undefined => {
  const wait = field(error, "retryAfter") as Duration.Input
  return Duration.fromInput(wait)._tag === "Some" ? wait : undefined
}

/**
 * Classifies a failure by its own `category` and `code`, else as a known error (an HTTP status, a Node system code or
 * one of Effect's errors, anywhere down its `cause`), else as `UNKNOWN` with its `_tag` as the code. A `retryAfter`
 * duration on the error is passed on.
 */
export const classify = (error: unknown): Classification => {
  const chain = chainOf(error)
  const inner = unwrapped(error)
  const found = recognise(chain) ?? { category: "UNKNOWN", code: tagOf(inner) ?? ownCode(inner) ?? "UNKNOWN" }
  const retryAfter = chain.map(askedWait).find(Predicate.isNotUndefined)
  return retryAfter === undefined ? found : { ...found, retryAfter }
}
