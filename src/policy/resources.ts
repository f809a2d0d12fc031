import * as ByteSize from "effect/ByteSize"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import type { PlatformError } from "effect/PlatformError"
import type { Fields } from "./fields.ts"
import { check, defaultPolicy, type Options, toPolicy } from "./make.ts"
import { type RetryPolicy, RetryPolicyError } from "./policy.ts"

/** The largest policy file, in bytes. A larger file fails with a `RetryPolicyError`. */
const maxBytes = 64 * 1024

const refuse = (source: string, problem: string): RetryPolicyError =>
  new RetryPolicyError({ message: `${source}: ${problem}` })

const tooLarge = (source: string, size: number): RetryPolicyError =>
  refuse(source, `it has ${size} bytes, and a policy may have ${maxBytes} (64 KiB).`)

const unreadable = (source: string) => (error: PlatformError) =>
  Effect.fail(refuse(source, `cannot be read (${error.reason._tag}).`))

const parse = Effect.fnUntraced(function* (text: string, source: string, options?: Options) {
  if (text.length > maxBytes) return yield* tooLarge(source, text.length)
  const fields = yield* Effect.try({
    // `trim` also drops a byte order mark.
    try: (): unknown => JSON.parse(text.trim()),
    catch: (error) => refuse(source, `expected JSON in UTF-8. ${JSON.stringify((error as SyntaxError).message)}`)
  })
  return yield* Effect.fromResult(check(fields, source, options))
})

/** Reads a policy from JSON text, as people write it: `"5s"` for 5000, `503` for `HTTP_503`, any letter case. */
export const fromJson = (text: string, options?: Options): Effect.Effect<RetryPolicy, RetryPolicyError> =>
  parse(text, "Invalid retry policy", options)

/** Reads a policy from a JSON file of at most 64 KiB. */
export const fromFile = (
  path: string,
  options?: Options
): Effect.Effect<RetryPolicy, RetryPolicyError, FileSystem.FileSystem> => {
  const source = `Retry policy ${path}`
  return FileSystem.FileSystem.use(
    Effect.fnUntraced(function* (fs) {
      const { size, type } = yield* fs.stat(path)
      if (type !== "File") return yield* refuse(source, "it is not a file.")
      if (ByteSize.toNumberUnsafe(size) > maxBytes) return yield* tooLarge(source, ByteSize.toNumberUnsafe(size))
      return yield* parse(yield* fs.readFileString(path), source, options)
    })
  ).pipe(Effect.catchTag("PlatformError", unreadable(source)))
}

/** The policies that activities may refer to by name. */
export const NamedPolicies = Context.Reference<ReadonlyMap<string, RetryPolicy>>("effect-pulse/NamedPolicies", {
  defaultValue: () => new Map()
})

/**
 * Loads every `.json` file in a folder, so that an activity can say `retry: "bank"` for `bank.json`. One invalid file
 * fails the Layer.
 */
export const layerDirectory = (
  path: string,
  options?: Options
): Layer.Layer<never, RetryPolicyError, FileSystem.FileSystem> =>
  Layer.effect(
    NamedPolicies,
    Effect.gen(function* () {
      const fs = yield* FileSystem.FileSystem
      const files = yield* Effect.catch(fs.readDirectory(path), unreadable(`Retry policy folder ${path}`))
      const policies = new Map(yield* NamedPolicies)
      for (const file of files.toSorted()) {
        // Editors and macOS leave hidden companions beside a file.
        const name = /^([^.].*)\.json$/i.exec(file)?.[1]
        if (name !== undefined) policies.set(name, yield* fromFile(`${path}/${file}`, options))
      }
      return policies
    })
  )

/** The policy that an activity's `retry` option stands for. Throws a `RetryPolicyError` if there is none. */
export const resolvePolicy = (
  retry: Fields | string | undefined,
  named: ReadonlyMap<string, RetryPolicy>
): RetryPolicy => {
  if (typeof retry !== "string") return retry === undefined ? defaultPolicy : toPolicy(retry)
  const policy = named.get(retry)
  if (policy !== undefined) return policy
  const known =
    named.size === 0
      ? "None is loaded: provide RetryPolicy.layerDirectory(path)."
      : `The known ones are ${[...named.keys()].join(", ")}.`
  throw new RetryPolicyError({ message: `There is no retry policy named "${retry}". ${known}` })
}
