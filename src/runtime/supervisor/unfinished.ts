// Remembers the keys of unfinished calls that ran with no engine, so that an `Effect.retry` around a call sends the
// same key.
import type * as Context from "effect/Context"
import type { ActivityDefinition } from "../model/definition.ts"
import { fingerprint } from "./fingerprint.ts"
import { type CallKeys, type LocalKeys, newKeys } from "./LiveAttempt.ts"

/** The most unfinished calls that are remembered for one activity. */
const maxCalls = 1000

/** The calls are kept by definition and not by executor, because a retry may build `Activity.layerLocal` again. */
const unfinished = new WeakMap<ActivityDefinition, Array<readonly [fingerprint: string, keys: CallKeys]>>()

/** The keys of an equal call that did not finish, or else new keys. */
export const localKeys = (
  definition: ActivityDefinition,
  payload: unknown,
  context: Context.Context<never>
): LocalKeys => {
  const fresh = newKeys(context)
  const calls = unfinished.get(definition) ?? unfinished.set(definition, []).get(definition)!
  const own = calls.length === 0 ? undefined : fingerprint(definition, payload, fresh)
  const index = calls.findIndex(([each]) => each === own)
  const keys = index === -1 ? fresh : calls.splice(index, 1)[0]![1]
  const end = (hasFinished: boolean): void => {
    if (!hasFinished && calls.push([own ?? fingerprint(definition, payload, fresh), keys]) > maxCalls) calls.shift()
  }
  return { ...keys, isRepeat: index !== -1, end }
}
