// An API key that may change while the process runs.
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { messageOf } from "../../internal/text.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"

type Secret = Redacted.Redacted<string> | string

/** The key that connections send. */
export interface ApiKey {
  readonly current: SubscriptionRef.SubscriptionRef<string>
  /** Reads the key again. If the read fails, it logs why and keeps the current key. */
  readonly refresh: Effect.Effect<void>
}

/** How often a key is read, and how long a reading may take. */
const [readInterval, readTimeout] = ["5 seconds", "10 seconds"] as const

const unusable = (problem: string): StoreError => new StoreError({ message: `Temporal's apiKey ${problem}` })

/** Refuses a key that is not one line of ASCII. gRPC would refuse such a key too, but would print it in its error. */
const check = (secret: Secret): Effect.Effect<string, StoreError> => {
  const key = Redacted.isRedacted(secret) ? Redacted.value(secret) : secret
  return typeof key === "string" && /^[ -~]*$/.test(key.trim())
    ? Effect.succeed(key.trim())
    : unusable("must be one line of ASCII text.")
}

/** Reads a key. A key that comes from an Effect is read again regularly, until the Scope closes. */
export const makeApiKey = Effect.fnUntraced(function* (
  source: Secret | Effect.Effect<Secret, unknown>
): Effect.fn.Return<ApiKey, StoreError, Scope.Scope> {
  if (!Effect.isEffect(source))
    return { current: yield* SubscriptionRef.make(yield* check(source)), refresh: Effect.void }
  const read = source.pipe(
    Effect.timeout(readTimeout),
    Effect.catchDefect(Effect.fail),
    Effect.mapError((error) => unusable(`cannot be read: ${messageOf(error)}`)),
    Effect.flatMap(check),
    // A file is empty for a moment while it is being rewritten.
    Effect.filterOrFail(
      (key) => key !== "",
      () => unusable("is empty.")
    ),
    Effect.provideContext(yield* Effect.context<never>())
  )
  const current = yield* SubscriptionRef.make(yield* read)
  const update = Effect.matchEffect(read, {
    onSuccess: (key) => SubscriptionRef.set(current, key),
    onFailure: ({ message }) => Effect.logWarning(`The last key stays in use. ${message}`)
  })
  // Readings go one at a time, so that a slow reading cannot bring an old key back. All callers that wait for the lock
  // share the next reading.
  const lock = yield* Semaphore.make(1)
  let readings = 0
  const refresh = Effect.suspend(() => {
    const before = readings
    return lock.withPermit(Effect.suspend(() => (readings > before ? Effect.void : (readings++, update))))
  })
  yield* Effect.forkScoped(Effect.forever(Effect.delay(refresh, readInterval)))
  return { current, refresh }
})
