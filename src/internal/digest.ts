import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { shortHash } from "./ids.ts"
import { unmarked } from "./secrets.ts"

/** A replacer for `JSON.stringify`, with which neither the order of keys nor a key without a value counts. Stored keys depend on it. */
export const canonical = (_: string, value: unknown): unknown =>
  Predicate.isObject(value)
    ? Object.fromEntries(
        Object.entries(value)
          .filter(([, field]) => field !== null)
          .sort(([a], [b]) => (a < b ? -1 : 1))
      )
    : value

/** Stands for a value where only its equality with another matters. Digests are stored, so this must never change. */
export const digestOfJson = (json: Schema.Json): string => shortHash(JSON.stringify(json, canonical))

/** The digest of a signal's value. An operator's repeat of a signal may have more of it marked as secret. */
export const digestOfSignal = (value: Schema.Json): string => digestOfJson(unmarked(value))
