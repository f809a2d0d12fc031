// Keys that name what a call owns outside the engine.
import type { Attempt } from "../model/attempt.ts"
import { type LiveAttempt, outerAttempts } from "./LiveAttempt.ts"

/** A key for what one call owns, such as a temporary file. Calls that share an idempotency key do not share this. */
export const callKeyOf = <Checkpoint>(attempt: Attempt<Checkpoint>): string =>
  (attempt as unknown as LiveAttempt).callKey

/**
 * The call's owner key, followed by the owner keys that it had in the last few attempts of the outermost activity. An
 * inner call has no checkpoint from those attempts, and one of them may still be running on another worker.
 */
export const ownerKeysOf = <Checkpoint>(attempt: Attempt<Checkpoint>): Array<string> => {
  const callKey = callKeyOf(attempt)
  const number = outerAttempts(attempt as unknown as LiveAttempt).at(-1)?.number
  if (number === undefined) return [callKey]
  return Array.from({ length: Math.min(number, 4) }, (_, back) => `${callKey}@${number - back}`)
}
