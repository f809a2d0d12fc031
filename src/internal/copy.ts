import * as Predicate from "effect/Predicate"
import { unlessOverflow } from "./errors.ts"

const copy = (value: unknown): unknown => {
  if (!Predicate.isObjectKeyword(value)) return value
  switch (Object.getPrototypeOf(value)) {
    case Array.prototype:
      return (value as Array<unknown>).map(copy)
    case Object.prototype: {
      const fields: Record<string, unknown> = { ...value }
      for (const key in fields) fields[key] = copy(fields[key])
      return fields
    }
    case Set.prototype:
      return new Set(Array.from(value as Set<unknown>, copy))
    case Map.prototype:
      return new Map(Array.from(value as Map<unknown, unknown>, ([key, item]) => [key, copy(item)]))
    case Date.prototype:
      return new Date(value as Date)
    default:
      return value instanceof Uint8Array ? Uint8Array.prototype.slice.call(value) : value
  }
}

/**
 * Copies a value, so that later changes to the original do not reach the copy. Instances of classes are shared, and so
 * is a value that is too deep to be stored.
 */
export const copyData = <A>(value: A): A =>
  Predicate.isObjectKeyword(value)
    ? unlessOverflow(
        () => copy(value) as A,
        () => value
      )
    : value
