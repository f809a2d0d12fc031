// What a run tells clients through its memo. It is stored: add optional keys, and change none.
// Every listing carries a run's whole memo. So a large value is written and at once replaced, which leaves it in history alone.
import type * as Schema from "effect/Schema"
import type { Answer } from "../../runtime/decider/Answers.ts"
import type { EventOf } from "../../runtime/model/history.ts"

/** Begins each of our keys in a memo. */
export const memoPrefix = "pulse/"

/** Tells our runs from other applications' runs in a namespace. Runs of formats 1 and 2 lack it. */
export const ownKey = "pulse/own"

/** Holds the `Answer` to a request for the length of one event. */
export const answerKey = "pulse/answer"

/** Holds a keyed signal that a body has sent to its own run, for the length of one event. */
export const ownSignalKey = "pulse/own-signal"

/** In the memo of an ended run: how many of its unread signals a job passes on to the next run with its id. */
export const passedOnKey = "pulse/passed-on"

/** In the memo of a run whose failure did not come from an activity: the failure's `ownCode`. */
export const ownCodeKey = "pulse/own-code"

/** The `Awaited` of a run that waits for a signal or a request. */
export const awaitedKey = "pulse/awaited"

/** The earlier runs of a chain whose histories have the keys of signals that `continueAsNew` had no room for. */
export const keyHoldersKey = "pulse/key-holders"

/** An answer as history has it. */
export type StoredAnswer = Pick<Answer, "key" | "outcome" | "signal">

/** The names that a run waits for. */
export type Awaited = Pick<EventOf<"SignalsAwaited">, "signals" | "updates" | "secrets">

/** A state's value, or the number of the advance that has written a large value to history. */
export type StoredState = { readonly value: Schema.Json } | { readonly inHistory: number }

/** One of the runs under `keyHoldersKey`, and when it continued as new. */
export interface KeyHolder {
  readonly runId: string
  readonly at: number
}

/** As on our own engine, a signal's key is sure to be known for this many milliseconds after `continueAsNew`. */
const keysLast = 24 * 3_600_000

type Memo = Readonly<Record<string, unknown>> | undefined

/** The runs under `keyHoldersKey`. */
export const keyHoldersIn = (memo: Memo): ReadonlyArray<KeyHolder> => {
  const holders = memo?.[keyHoldersKey]
  return Array.isArray(holders) ? holders : []
}

/** Adds a key holder to a memo, and drops the holders that are too old. */
export const withKeyHolder = (memo: Memo, holder: KeyHolder): Record<string, unknown> => ({
  ...memo,
  [keyHoldersKey]: [holder, ...keyHoldersIn(memo).filter(({ at }) => at > holder.at - keysLast)]
})
