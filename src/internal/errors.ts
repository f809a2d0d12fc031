// Reads thrown values, which may be anything.
import * as Predicate from "effect/Predicate"

/** What `read` gives, or `undefined` if a getter or a proxy on a foreign value makes it throw. */
export const safely = <A>(read: () => A): A | undefined => {
  try {
    return read()
  } catch {
    return undefined
  }
}

/**
 * What `work` gives, or what `otherwise` gives if `work` overflows the stack, as a recursive Schema does on a deep
 * value.
 */
export const unlessOverflow = <A>(work: () => A, otherwise: () => A): A => {
  try {
    return work()
  } catch (error) {
    const below = (link: unknown): Array<unknown> => [
      ...causesOf(link),
      field(link, "defect"),
      ...[field(link, "reasons")].flat()
    ]
    const isOverflow = (link: unknown): boolean => link instanceof RangeError && link.message.includes("call stack")
    if (chainOf(error, below).some(isOverflow)) return otherwise()
    throw error
  }
}

/** A property of anything. */
export const field = (value: unknown, key: string): unknown =>
  Predicate.isObjectKeyword(value) ? safely(() => Reflect.get(value, key)) : undefined

/** A property of anything, if it is a string. */
export const textField = (value: unknown, key: string): string | undefined =>
  [field(value, key)].find(Predicate.isString)

/** What an error holds in `reason`, `cause` and `errors`. */
export const causesOf = (error: unknown): ReadonlyArray<unknown> =>
  ["reason", "cause", "errors"].flatMap((key) => safely(() => [field(error, key)].flat()) ?? [])

/** An error and everything below it, outermost first. */
export const chainOf = (error: unknown, below = causesOf): ReadonlyArray<unknown> => {
  const chain = new Set([error])
  for (const link of chain) {
    if (chain.size > 100) break
    for (const next of below(link)) {
      if (Predicate.isObjectKeyword(next)) chain.add(next)
    }
  }
  return [...chain]
}

/** What `Effect.try` or `Effect.tryPromise` has caught, or else the error itself. */
export const unwrapped = (error: unknown): unknown =>
  field(error, "_tag") === "UnknownError" ? (field(error, "cause") ?? error) : error
