import type { Advance } from "../../decider/Advance.ts"
import type { Labels } from "../../model/labels.ts"
import { entryName, type EntryRow } from "./Store.ts"

/** A run's labels as entries. */
export const ofLabels = (labels: Labels = {}): Array<EntryRow> =>
  Object.entries(labels).map(([name, value]) => ({ kind: "label", name, value }))

/** The entries that an advance has led to, unless there are none. */
export const entriesOf = ({ answers, news }: Advance): Array<EntryRow> | undefined => {
  if (news === undefined && answers.length === 0) return undefined
  const entry = (kind: EntryRow["kind"], name: string, value: unknown): EntryRow => ({
    kind,
    name: entryName(name),
    value: JSON.stringify(value)
  })
  return [
    ...ofLabels(news?.labels),
    ...Array.from(news?.states ?? [], ([name, value]) => entry("state", name, { value })),
    ...answers.map(({ key, outcome }) => entry("answer", key, outcome))
  ]
}
