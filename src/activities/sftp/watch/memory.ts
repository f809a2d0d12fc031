// A watch remembers files itself, because their runs may be purged. It keeps only a short key for each file that is in
// the folder now, so that those of 200,000 fit into one payload.
import * as Base64 from "effect/encoding/Base64"
import { digestOf } from "../../../internal/ids.ts"
import type { Entry } from "../../transfer/list.ts"
import { versionOf } from "../../transfer/Volume.ts"
import type { Group, Memory, Scanned, State } from "./model.ts"

/** With 54 bits, a new file in a folder of 200,000 is mistaken for a known one, and left there, once in 10^11 times. */
const keyLength = 9

/** A file that is put away finds its key by the time of its group. Older groups than this many are joined. */
const mostGroups = 1000

/** Stands for one version of a file. */
export const keyOf = (file: Entry): string =>
  Base64.encode(digestOf(`${versionOf(file)} ${file.name}`)).slice(0, keyLength)

/** The keys in a group. */
export const keysOf = ({ keys }: Group): Array<string> =>
  Array.from({ length: keys.length / keyLength }, (_, index) => keys.slice(index * keyLength, (index + 1) * keyLength))

const withoutEmpty = (groups: ReadonlyArray<Group>): Array<Group> => groups.filter(({ keys }) => keys !== "")

/** Groups with only some of their keys. */
export const keeping = (groups: ReadonlyArray<Group>, keeps: (key: string) => boolean): Array<Group> =>
  withoutEmpty(groups.map((group) => ({ at: group.at, keys: keysOf(group).filter(keeps).join("") })))

/** Makes one group, with the time 0, of those that are old. */
const joining = (groups: ReadonlyArray<Group>, isOld: (group: Group, index: number) => boolean): Array<Group> =>
  withoutEmpty([
    { at: 0, keys: groups.filter(isOld).reduce((all, { keys }) => all + keys, "") },
    ...groups.filter((group, index) => !isOld(group, index))
  ])

/** Forgets files that have been put away, so that one which comes with the same name, size and time counts as new. */
export const forgetting = (memory: Memory, gone: ReadonlyArray<{ at: number; key: string }>): Memory => {
  const taken = memory.taken.flatMap((group) => {
    const keys = new Set(gone.filter(({ at }) => at === group.at).map(({ key }) => key))
    return keys.size === 0 ? [group] : keeping([group], (key) => !keys.has(key))
  })
  return { ...memory, taken }
}

/** The state after a scan that began at `began` and has ended by `now`. */
export const afterScan = (state: State, scanned: Scanned, began: number, now: number): State => {
  const { plan } = state
  const { hasMore, memory, newKeys, ready } = scanned
  // It is part of the ids of the runs, so no two scans may share it.
  const at = Math.max(now, state.at + 1)
  const seen = joining([...memory.seen, { at: now, keys: newKeys }], (group) => group.at + plan.stableFor < began)
  const taken = [...memory.taken, { at, keys: ready.map(({ key }) => key).join("") }]
  const stableAt = seen.map((group) => group.at + plan.stableFor)
  const nextScanAt = hasMore ? now : Math.min(now + plan.every, ...stableAt.filter((time) => time > began))
  return {
    plan,
    memory: { seen, taken: joining(taken, (_, index) => index < taken.length - mostGroups) },
    ready,
    at,
    nextScanAt
  }
}
