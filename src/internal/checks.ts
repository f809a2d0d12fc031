/** What is wrong with a name or an id, if anything is. */
export const nameProblem = (name: string): string | undefined => {
  if (typeof name !== "string" || name === "") return "must be a string that is not empty"
  if (name.length > 1000) return `has ${name.length} characters, above the limit of 1000`
  return /[\p{Cc}\p{Cs}]/u.test(name) ? "must not contain control characters" : undefined
}

/** Gives back a valid name, and throws a `RangeError` on an invalid name. */
export const checkName = (what: string, name: string): string => {
  const problem = nameProblem(name)
  if (problem !== undefined) throw new RangeError(`${what} ${problem}.`)
  return name
}

/** An option that was read from the environment may be the text of a number. */
const asWritten = (value: unknown): string => (typeof value === "string" ? JSON.stringify(value) : String(value))

/** Gives back a whole number from 1 to `max`, and throws a `RangeError` that names the option on any other value. */
export const checkCount = (option: string, count: number, max = Infinity): number => {
  if (Number.isInteger(count) && count >= 1 && count <= max) return count
  const range = max === Infinity ? "of 1 or more" : `from 1 to ${max}`
  throw new RangeError(`${option} must be a whole number ${range}, but is ${asWritten(count)}.`)
}

/** Gives back a rate above zero, and throws a `RangeError` that names the option on any other value. */
export const checkRate = (option: string, rate: number): number => {
  // A rate that is too near zero would give a wait that no number can hold.
  if (rate > 0 && 1000 / rate < Infinity) return rate
  throw new RangeError(`${option} must be above zero, but is ${asWritten(rate)}.`)
}
