/** Shows what each encryption key still holds, and moves it to the current key, so that an old key can be dropped. */
import * as Effect from "effect/Effect"
import { checkOptionNames } from "../internal/options.ts"
import { hasNoKeys, type KeyUsage, type Reencryption, type ReencryptOptions } from "./contract/keys.ts"
import { Engine } from "./contract/service.ts"
import type { StoreError } from "./model/WorkflowError.ts"

export type { KeyUsage, Reencryption, ReencryptOptions } from "./contract/keys.ts"

/**
 * How many values each key holds, with the rows of this process's outboxes. The key that this process writes with comes
 * first. Counting needs no key, and reads the start of every value, or on Temporal every history. An engine in memory
 * has no keys.
 */
export const usage: Effect.Effect<ReadonlyArray<KeyUsage>, StoreError, Engine> = Engine.use(
  ({ keys }) => keys?.usage ?? Effect.succeed([])
)

/**
 * Moves every value to the key that this process writes with, plain values and the rows of its outboxes included. It runs
 * beside workers, and may be interrupted and repeated. It refuses while a live worker writes with another key, and on Temporal.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Keys } from "effect-pulse"
 *
 * const mayDropOldKeys = Effect.map(Keys.reencrypt(), ({ left }) => left === 0)
 * ```
 */
export const reencrypt = (options: ReencryptOptions = {}): Effect.Effect<Reencryption, StoreError, Engine> => {
  checkOptionNames("Keys.reencrypt", options, { rewrite: true, skipOutboxes: true })
  return Engine.use(({ cipher, keys }) => {
    if (keys !== undefined) return keys.reencrypt(options)
    return cipher === undefined
      ? hasNoKeys()
      : Effect.succeed({ moved: 0, left: 0, otherOutboxes: [], erased: true, usage: [] })
  })
}
