// A watch remembers files itself, because their runs may be purged. It keeps only a short key for each file that is in
// the folder or has lately been, so that the keys of 200,000 files fit into one payload.
import * as Base64 from "effect/encoding/Base64"
import { sumAll } from "effect/Number"
import { digestOf } from "../../internal/ids.ts"
import type { Group, Memory, Scanned, State } from "./model.ts"

/**
 * With 54 bits, a new file in a folder of 200,000 is mistaken for a known file, and left there, once in 10^11 times.
 */
const keyLength = 9

/**
 * The most groups in a memory. Older groups are joined. A file that is put away finds its key by the time of its group.
 */
const mostGroups = 1000

/** The most keys that a memory has room for. */
const mostKeys = 200_000

const hour = 3_600_000

/** The time of the group whose files have been absent, and are back. */
const returned = -1

/** A key for any text. */
export const toKey = (text: string): string => Base64.encode(digestOf(text)).slice(0, keyLength)

/** The keys in a group. */
export const keysOf = ({ keys }: Pick<Group, "keys">): Array<string> =>
  Array.from({ length: keys.length / keyLength }, (_, index) => keys.slice(index * keyLength, (index + 1) * keyLength))

const withoutEmpty = (groups: ReadonlyArray<Group>): Array<Group> => groups.filter(({ keys }) => keys !== "")

/** Groups with only some of their keys. */
export const keeping = (groups: ReadonlyArray<Group>, keeps: (key: string) => boolean): Array<Group> =>
  withoutEmpty(groups.map((group) => ({ at: group.at, keys: keysOf(group).filter(keeps).join("") })))

/** Joins the old groups into one group, with the time 0. */
const joining = (groups: ReadonlyArray<Group>, isOld: (group: Group, index: number) => boolean): Array<Group> =>
  withoutEmpty([
    { at: 0, keys: groups.filter(isOld).reduce((all, { keys }) => all + keys, "") },
    ...groups.filter((group, index) => !isOld(group, index))
  ])

/**
 * Forgets files that have been put away, so that a file which comes with the same name, size and time counts as new.
 */
export const forgetting = (memory: Memory, gone: ReadonlyArray<{ at: number; key: string }>): Memory => {
  const without = (group: Group, isAnywhere: boolean): Array<Group> => {
    const keys = new Set(gone.flatMap(({ at, key }) => (isAnywhere || at === group.at ? keysOf({ keys: key }) : [])))
    return keys.size === 0 ? [group] : keeping([group], (key) => !keys.has(key))
  }
  const { absent, taken } = memory
  return {
    ...memory,
    taken: taken.flatMap((group) => without(group, group.at === returned)),
    ...(absent && { absent: absent.flatMap((group) => without(group, true)) })
  }
}

/** Every key of a file that has had its run. */
export const takenKeys = ({ absent = [], taken }: Memory): Set<string> => new Set([...taken, ...absent].flatMap(keysOf))

/**
 * The memory after a listing that has shown some keys. A server may list a folder as empty because of an error, so a
 * file is forgotten only after a day's absence, or where keys have no time in them, after ten minutes.
 */
export const afterListing = (memory: Memory, isListed: (key: string) => boolean, now: number): Memory => {
  const { absent: before = [], hasNoTimes } = memory
  const keptFor = hasNoTimes ? hour / 6 : 24 * hour
  const add = (groups: ReadonlyArray<Group>, at: number, keys: ReadonlyArray<string>): Array<Group> => {
    const own = groups.find((group) => group.at === at)
    return withoutEmpty([...groups.filter((group) => group !== own), { at, keys: (own?.keys ?? "") + keys.join("") }])
  }
  const taken = add(keeping(memory.taken, isListed), returned, before.flatMap(keysOf).filter(isListed))
  const stillAbsent = keeping(before, (key) => !isListed(key)).filter(({ at }) => at + keptFor > now)
  // The time is rounded up, so that there are few groups.
  const step = keptFor / 24
  const missing = memory.taken.flatMap(keysOf).filter((key) => !isListed(key))
  let room = mostKeys * keyLength - sumAll([...taken, ...memory.seen].map(({ keys }) => keys.length))
  const absent = add(stillAbsent, Math.ceil(now / step) * step, missing)
    .toReversed()
    .map(({ at, keys }) => ({ at, keys: keys.slice(0, Math.max(0, (room -= keys.length) + keys.length)) }))
  return { ...memory, taken, absent: withoutEmpty(absent).reverse() }
}

/** The state after a scan that began at `began` and has ended by `now`. */
export const afterScan = (state: State, scanned: Scanned, began: number, now: number): State => {
  const { heldSince = now, left: leftBefore, ...kept } = state
  const { plan } = state
  const { hasMore, left, markerKeys = "", memory, newKeys, ready } = scanned
  // This time is part of the ids of the runs, so no two scans may share it.
  const at = Math.max(now, state.at + 1)
  const seen = joining([...memory.seen, { at: now, keys: newKeys }], (group) => group.at + plan.stableFor < began)
  const taken = [
    ...memory.taken,
    { at, keys: ready.map(({ key, markerKey = "" }) => key + markerKey).join("") + markerKeys }
  ]
  const stableAt = plan.stableFor === 0 ? [] : seen.map((group) => group.at + plan.stableFor)
  const nextScanAt = hasMore ? now : Math.min(now + plan.every, ...stableAt.filter((time) => time > began))
  return {
    ...kept,
    ...(left && { left }),
    ...(left?.heldBy !== undefined && { heldSince: left.heldBy === leftBefore?.heldBy ? heldSince : now }),
    memory: { ...memory, seen, taken: joining(taken, (_, index) => index < taken.length - mostGroups) },
    ready,
    at,
    nextScanAt
  }
}
