/**
 * A `Base`, from whose argument the compiler also infers `T`. The argument is checked against `Base` alone. A plain `T` would
 * let misspelt options pass, and refuse a function that returns one of two Effects.
 */
export type Inferring<T, Base> = [T] extends [unknown] ? Base : T

/**
 * `Otherwise` if `Found` is `never` or still depends on a type parameter, and else `Found`. The compiler takes an index that it
 * cannot work out for a `string`. With a conditional type it would allow for both branches, and refuse a generic helper.
 */
export type IfCertain<Found, Otherwise> = (Record<string, Otherwise> & { found: Found })[[Found] extends [never]
  ? string
  : "found"]

/** Refuses an argument with the text of its `Mistake`, which no argument fits. It is `unknown` if no mistake is certain. */
export type Refusing<Mistake> = IfCertain<Mistake, unknown>
