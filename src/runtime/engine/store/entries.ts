import * as Hex from "effect/encoding/Hex"
import { digestOfSignal } from "../../../internal/digest.ts"
import { digestOf } from "../../../internal/ids.ts"
import type { Advance } from "../../decider/Advance.ts"
import type { Answer } from "../../decider/Answers.ts"
import type { SignalMessage } from "../../model/history.ts"
import type { Labels } from "../../model/labels.ts"
import { type Keyed, signalId, type SignalKeys } from "../../model/SignalKeys.ts"
import { type EntryKey, entryName, type EntryRow } from "./Store.ts"

/** A key is released this long after its run has last needed it, so that it outlasts a repeat whatever the retention is. */
export const keyLife = 24 * 60 * 60 * 1000

/** A run's labels as entries. */
export const ofLabels = (labels: Labels = {}): Array<EntryRow> =>
  Object.entries(labels).map(([name, value]) => ({ kind: "label", name, value }))

/** It is the same for all runs that have had the id, because a key is looked for among them all. */
const keyName = (id: string, signal: string): string => Hex.encode(digestOf(`${id}\t${signal}`))

/** The value of a key that stands for any value of its signal. */
export const anyValue = "{}"

/** The entry that remembers a key, but not what came with it. */
export const bareKeyEntryOf = (id: string, signal: Keyed): EntryRow => ({
  kind: "key",
  name: keyName(id, signalId(signal)),
  value: anyValue
})

/**
 * The entry that remembers the key of a signal with a digest of its value, or else its delivery. That of a request is
 * released with its answer, which tells a caller who finds no answer that there has been one.
 */
export const keyEntryOf = (id: string, signal: SignalMessage, at: number): EntryRow =>
  signal.keyless
    ? { ...bareKeyEntryOf(id, signal), kind: "delivery", releasedAt: signal.request ? null : at + keyLife }
    : { ...bareKeyEntryOf(id, signal), value: JSON.stringify({ digest: digestOfSignal(signal.value) }) }

/**
 * The entry that tells a run that its step has sent a signal. It is the sender's, because the receiver may be replaced or
 * purged before the sender has recorded the step.
 */
export const ofSentSignal = (task: number): EntryRow => ({ kind: "delivery", name: String(task), value: anyValue })

/** An answer as an entry. Only the caller who is waiting can ask for one that has no key. */
export const ofAnswer = ({ key, keyless, outcome }: Answer, at: number): EntryRow => ({
  kind: "answer",
  name: entryName(key),
  value: JSON.stringify(outcome),
  releasedAt: keyless ? at : null
})

/** The entries that an advance has led to, unless there are none. */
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
 * The entries that an advance leaves to retention, unless there are none. `continueAsNew` does so with the keys and the
 * answers of the history that it drops, as an ending does with the whole run.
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
