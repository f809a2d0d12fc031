import * as Hex from "effect/encoding/Hex"
import { digestOfSignal } from "../../../internal/digest.ts"
import { digestOf } from "../../../internal/ids.ts"
import type { Advance } from "../../decider/Advance.ts"
import type { Answer } from "../../decider/Answers.ts"
import type { SignalMessage } from "../../model/history.ts"
import type { Labels } from "../../model/labels.ts"
import { type Keyed, signalId, type SignalKeys } from "../../model/SignalKeys.ts"
import { type EntryKey, entryName, type EntryRow } from "./Store.ts"

/**
 * A signal's key is kept this long after its run last needed it, so that a repeat is recognized whatever the retention.
 */
export const keyLife = 24 * 60 * 60 * 1000

/** A run's labels as entries. */
export const ofLabels = (labels: Labels = {}): Array<EntryRow> =>
  Object.entries(labels).map(([name, value]) => ({ kind: "label", name, value }))

/**
 * The name of a key's entry. It is the same for all runs that have had the id, because a key is looked up across them.
 */
const keyName = (id: string, signal: string): string => Hex.encode(digestOf(`${id}\t${signal}`))

/** The value of a key that stands for any value of its signal. */
export const anyValue = "{}"

/** The entry that records a signal's key without its value. */
export const bareKeyEntryOf = (id: string, signal: Keyed): EntryRow => ({
  kind: "key",
  name: keyName(id, signalId(signal)),
  value: anyValue
})

/**
 * The entry that records a signal's key and a digest of its value, or the delivery of a signal without a key. A
 * request's entry is released together with its answer. So a caller who finds the entry but no answer knows that the
 * request was answered.
 */
export const keyEntryOf = (id: string, signal: SignalMessage, at: number): EntryRow =>
  signal.keyless
    ? { ...bareKeyEntryOf(id, signal), kind: "delivery", releasedAt: signal.request ? null : at + keyLife }
    : { ...bareKeyEntryOf(id, signal), value: JSON.stringify({ digest: digestOfSignal(signal.value) }) }

/**
 * The entry that records that a step has sent its signal. It belongs to the sender, because the receiver may be
 * replaced or purged before the sender has recorded the step.
 */
export const ofSentSignal = (task: number): EntryRow => ({ kind: "delivery", name: String(task), value: anyValue })

/**
 * An answer as an entry. An answer without a key is released at once, because only its waiting caller can ask for it.
 */
export const ofAnswer = ({ key, keyless, outcome }: Answer, at: number): EntryRow => ({
  kind: "answer",
  name: entryName(key),
  value: JSON.stringify(outcome),
  releasedAt: keyless ? at : null
})

/** The labels, states and answers that an advance has produced, or `undefined` if there are none. */
export const entriesOf = ({ answers, entryChanges }: Advance, at: number): Array<EntryRow> | undefined => {
  if (entryChanges === undefined && answers.length === 0) return undefined
  const states = Array.from(entryChanges?.states ?? [], ([name, value]): EntryRow => ({
    kind: "state",
    name: entryName(name),
    value: JSON.stringify({ value })
  }))
  return [...ofLabels(entryChanges?.labels), ...states, ...answers.map((answer) => ofAnswer(answer, at))]
}

/**
 * The entries that an advance releases to retention, or `undefined` if there are none. `continueAsNew` releases the
 * keys and answers of the history that it drops.
 */
export const releasedBy = (
  id: string,
  { answers, closedSignals, continued }: Advance,
  keys: SignalKeys
): Array<EntryKey> | undefined => {
  if (continued === undefined && answers.length + closedSignals.length === 0) return undefined
  const carried = new Set(continued?.signals.map(signalId))
  const dropped = continued === undefined ? [] : keys.chosen.filter((signal) => !carried.has(signal))
  return [
    ...closedSignals.map(ofSentSignal),
    ...answers.flatMap(({ key, keyless }): Array<EntryKey> =>
      keyless ? [{ kind: "delivery", name: keyName(id, key) }] : []
    ),
    ...dropped.flatMap((signal): Array<EntryKey> => [
      { kind: "key", name: keyName(id, signal) },
      { kind: "answer", name: entryName(signal) }
    ])
  ]
}
