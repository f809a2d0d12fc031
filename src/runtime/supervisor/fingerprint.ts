import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import { canonical } from "../../internal/digest.ts"
import { unlessOverflow } from "../../internal/errors.ts"
import { shortHash } from "../../internal/ids.ts"
import { sizeLimit } from "../model/bounds.ts"
import type { ActivityDefinition } from "../model/definition.ts"
import type { CallKeys } from "./LiveAttempt.ts"

/** Maps the bytes in plain data, at any depth. */
const mapBytes = (value: unknown, f: (bytes: Uint8Array) => unknown): unknown => {
  if (value instanceof Uint8Array) return f(value)
  if (Array.isArray(value)) return value.map((item) => mapBytes(item, f))
  const isPlain = Predicate.isObject(value) && Object.getPrototypeOf(value) === Object.prototype
  return isPlain ? Record.map(value as Record<string, unknown>, (field) => mapBytes(field, f)) : value
}

const countBytes = (value: unknown): number => {
  let count = 0
  unlessOverflow(
    () => mapBytes(value, (bytes) => (count += bytes.length)),
    () => (count = 0)
  )
  return count
}

/**
 * A hash that tells inner calls apart by their activity and payload, and not by their order. After a retry that resumes
 * from a checkpoint, page 7 is the first call, and it must not get the key of page 1. A key that the outer call chose
 * may outlive a change of Schema, so its JSON is put in canonical form. Under a generated key the JSON keeps the form
 * that attempts in flight have used.
 */
export const fingerprint = ({ name, payload }: ActivityDefinition, value: unknown, outer: CallKeys): string => {
  // Turning this many bytes into text would cost far more than sending them.
  if (countBytes(value) > sizeLimit) return shortHash(Formatter.format([name, mapBytes(value, shortHash)]))
  const json = Result.getOrUndefined(payload.encodeUnchecked(value))
  if (json === undefined) return shortHash(Formatter.format([name, value]))
  return shortHash(JSON.stringify([name, json], outer.idempotencyKey === outer.callKey ? undefined : canonical))
}
