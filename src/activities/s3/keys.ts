// A path is a key, with or without a leading slash.
import * as Effect from "effect/Effect"
import { FileError } from "../transfer/Volume.ts"

/** In bytes, as S3 counts. A longer key fails with `INVALID_PATH`. */
const longestKey = 1024

const problemOf = (key: string): string | undefined => {
  if (!key.isWellFormed()) return "is not valid Unicode"
  const size = new TextEncoder().encode(key).length
  if (size > longestKey) return `has ${size} bytes, and a key can have ${longestKey}`
  // Servers and proxies resolve such parts, which could lead to another key or another bucket.
  return key.split("/").some((part) => /^\.{0,2}$/.test(part))
    ? 'has an empty part, "." or "..". Give a key such as "in/orders.csv"'
    : undefined
}

/** The key that a path stands for. */
export const objectKeyOf = (path: string): Effect.Effect<string, FileError> => {
  const key = path.replace(/^\.?\//, "")
  const problem = problemOf(key)
  if (problem === undefined) return Effect.succeed(key)
  const message = `${JSON.stringify(path.slice(0, longestKey))} ${problem}.`
  return Effect.fail(new FileError({ category: "VALIDATION", code: "INVALID_PATH", path, message, noEffect: true }))
}

/** The prefix of the keys in a folder. */
export const prefixOf = (folder: string): Effect.Effect<string, FileError> =>
  /^\.?\/?$/.test(folder) ? Effect.succeed("") : Effect.map(objectKeyOf(folder.replace(/\/$/, "")), (key) => `${key}/`)
