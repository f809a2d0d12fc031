// How stored JSON says which of its parts came from a `Redacted`, so that a reader with no Schema can hide them.
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type * as Schema from "effect/Schema"

/** The keys that lead to a part of a value. */
export type Path = ReadonlyArray<string>

/** A value's JSON, with the paths of its secrets. It is stored, so its keys can never change. */
export type Marked = {
  readonly $redacted: ReadonlyArray<Path>
  readonly value: Schema.Json
  /** Set in an export, where stand-ins have taken the place of the secrets. */
  readonly withheld?: true
}

/** Whether JSON has the form of a marked value. */
export const isMarked = (json: unknown): json is Marked =>
  Predicate.hasProperty(json, "$redacted") && Array.isArray(json.$redacted) && "value" in json

/** Whether the JSON of a value has a secret. */
export const holdsSecret = (json: unknown): boolean => isMarked(json) && json.$redacted.length > 0

/** JSON with the paths of its secrets, if it has any. JSON that only looks marked is marked too, so that it reads back whole. */
export const mark = (value: Schema.Json, paths: ReadonlyArray<Path>): Schema.Json =>
  paths.length > 0 || isMarked(value) ? { $redacted: paths, value } : value

/** The JSON of a value, without the paths of its secrets. */
export const unmarked = (json: Schema.Json): Schema.Json => (isMarked(json) ? json.value : json)

const placeholder = "<redacted>"

type Replace = (part: unknown, key: string) => unknown

const mapParts = (json: object, replace: Replace): unknown =>
  Array.isArray(json)
    ? json.map((item, index) => replace(item, String(index)))
    : Record.map(json as Record<string, unknown>, replace)

const replaceAt = (json: unknown, paths: ReadonlyArray<Path>, replace: (secret: unknown) => unknown): unknown => {
  if (paths.some((path) => path.length === 0)) return replace(json)
  if (paths.length === 0 || !Predicate.isObjectKeyword(json)) return json
  const byKey = Map.groupBy(paths, ([key]) => key)
  return mapParts(json, (part, key) => replaceAt(part, byKey.get(key)?.map((path) => path.slice(1)) ?? [], replace))
}

/**
 * No event, description or error keeps a value deeper than this. The deepest is a child's failed attempt, at depth 8.
 */
const deepestValue = 12

/** Copies only the parts that lead to a marked value. */
const mapMarked = (json: unknown, replace: (marked: Marked) => unknown, depth = 0): unknown => {
  if (isMarked(json)) return replace(json)
  if (!Predicate.isObjectKeyword(json) || depth > deepestValue) return json
  const changed = new Map<string, unknown>()
  for (const [key, part] of Object.entries(json)) {
    const replaced = mapMarked(part, replace, depth + 1)
    if (!Object.is(replaced, part)) changed.set(key, replaced)
  }
  return changed.size === 0 ? json : mapParts(json, (part, key) => (changed.has(key) ? changed.get(key) : part))
}

/** Stored data as people may see it, with `"<redacted>"` in place of each secret. */
export const hideSecrets = <A>(stored: A): A =>
  mapMarked(stored, ({ $redacted, value }) => replaceAt(value, $redacted, () => placeholder)) as A

/** JSON of the same shape as a secret, so that the secret's Schema can decode it. */
const standIn = (secret: unknown): unknown => {
  if (Predicate.isObjectKeyword(secret)) return mapParts(secret, standIn)
  if (Predicate.isString(secret)) return placeholder
  return Predicate.isNumber(secret) ? 0 : secret && false
}

/** Stored data for an export: it has a stand-in for each secret, and still replays. */
export const withholdSecrets = <A>(stored: A): A =>
  mapMarked(stored, (marked) =>
    holdsSecret(marked)
      ? { ...marked, value: replaceAt(marked.value, marked.$redacted, standIn), withheld: true }
      : marked
  ) as A
