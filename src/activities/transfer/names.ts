// Patterns such as "{name}.done", which name a file after another.
import * as RegularExpression from "effect/RegExp"
import * as Schema from "effect/Schema"
import { folderOf } from "./Volume.ts"

const place = /\{(name|stem)\}/g

/** The last part of a path. */
export const nameOf = (path: string): string => path.slice(folderOf(path).length)

export { within } from "../../internal/paths.ts"

/** Whether a listed name was not in UTF-8, so that the file cannot be opened by it. */
export const isGarbled = (name: string): boolean => name.includes("\ufffd")

/** A name without its last extension. */
export const stemOf = (name: string): string => name.replace(/(?<=.)\.[^.]*$/, "")

/** The path that a pattern gives for a file. Unless it starts with a slash, it is in that file's folder. */
export const namedAfter = (pattern: string, path: string): string => {
  const name = nameOf(path)
  const filled = pattern.replace(place, (_, part) => (part === "name" ? name : stemOf(name)))
  return pattern.startsWith("/") ? filled : folderOf(path) + filled
}

/** Matches every name that a pattern can give. */
export const namesFrom = (pattern: string): RegExp =>
  new RegExp(`^${pattern.replace(place, "\0").split("\0").map(RegularExpression.escape).join(".+")}$`, "s")

/** Whether what a pattern gives depends on the file. */
export const hasPlace = (pattern: string): boolean => pattern.replace(place, "") !== pattern

/** A pattern with no unknown placeholder. */
export const NamePattern = Schema.String.check(
  Schema.makeFilter(
    (pattern) =>
      (!/[{}\0]|^$|\/$/.test(pattern.replace(place, "x")) && pattern !== "{name}") ||
      'Expected a pattern such as "{name}.part", with {name}, or {stem} for the name without its extension'
  )
)
