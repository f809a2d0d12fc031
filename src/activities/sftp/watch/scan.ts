// One look at a watched folder. This runs in an activity.
import * as Effect from "effect/Effect"
import * as Glob from "effect/Glob"
import { byteSize } from "../../../internal/text.ts"
import { type Entry, list } from "../../transfer/list.ts"
import { namedAfter, namesFrom, notFound } from "../../transfer/names.ts"
import { type FileError, isRefusal, versionOf } from "../../transfer/Volume.ts"
import type { Remote } from "../remote.ts"
import { keeping, keyOf, keysOf } from "./memory.ts"
import type { Plan, ReadyFile, Scan, Scanned } from "./model.ts"

/** The files of one scan share a payload with the memory. About 1,000 fit, and the next scan follows at once. */
const roomForFiles = 100_000

/** Tells which of a folder's files a plan is about, and how their markers stand. */
const rulesOf = ({ marker, pattern }: Plan, files: ReadonlyArray<Entry>) => {
  const [glob, markers] = [Glob.make(pattern), marker === undefined ? undefined : namesFrom(marker)]
  const times = new Map(markers && files.map(({ modifiedAt, name }) => [name, modifiedAt]))
  return {
    matches: ({ name }: Entry): boolean => Glob.match(glob, name) && !markers?.test(name),
    /** How much later than a file its marker was made, or `NaN`. An older one is that of an earlier file with this name. */
    markedAfter: ({ modifiedAt, name }: Entry): number =>
      marker === undefined ? 0 : times.get(namedAfter(marker, name))! - modifiedAt
  }
}

/** A listing is no snapshot: it may show a file as it was while it grew, and then its marker. */
const confirm = Effect.fnUntraced(function* (remote: Remote, entry: Entry, key: string) {
  const now = yield* Effect.catchIf(remote.stat(entry.path), isRefusal, () => Effect.succeed(entry))
  if (versionOf(now) === versionOf(entry))
    return [{ name: entry.name, size: entry.size, modifiedAt: entry.modifiedAt, key }]
  const differs = `${JSON.stringify(entry.path)} has another size or time than it is listed with, so it waits.`
  return yield* Effect.as(Effect.logWarning(now === undefined ? notFound(entry.path) : differs), [])
})

/** Notes which files have their marker in common with another, as `a.csv` and `a.xml` have with `"{stem}.done"`. */
const withSharing = (ready: Array<ReadyFile>, all: ReadonlyArray<Entry>, { marker }: Plan): Array<ReadyFile> => {
  if (marker === undefined || ready.length === 0) return ready
  const byMarker = Map.groupBy(all, ({ name }) => namedAfter(marker, name))
  return ready.map((file) =>
    byMarker.get(namedAfter(marker, file.name))!.length > 1 ? { ...file, sharesMarker: true } : file
  )
}

/** Finds the files that are ready and have had no run. */
export const scan = Effect.fnUntraced(function* (
  remote: Remote,
  { memory, now, plan }: Scan,
  beat: Effect.Effect<void>
): Effect.fn.Return<Scanned, FileError> {
  const files = (yield* list(remote, { path: plan.path, sort: "modifiedAt" }, beat)).filter(
    ({ type }) => type === "file"
  )
  const { markedAfter, matches } = rulesOf(plan, files)
  // A file that has had its run is remembered while it is there, even if the pattern has changed.
  const inFolder = new Map(files.map((file) => [keyOf(file), file]))
  const present = new Map([...inFolder].filter(([, file]) => matches(file)))
  const taken = new Set(memory.taken.flatMap(keysOf))
  const seenAt = new Map(memory.seen.flatMap((group) => keysOf(group).map((key) => [key, group.at])))
  const isStable = (key: string): boolean => plan.stableFor === 0 || seenAt.get(key)! + plan.stableFor <= now
  const stable = [...present].filter(([key]) => !taken.has(key) && isStable(key))
  const due = stable.filter(([, file]) => markedAfter(file) >= 0)
  const [, late] = stable.find(([, file]) => markedAfter(file) < 0) ?? []
  if (late) yield* Effect.logWarning(`${JSON.stringify(late.path)} is newer than its marker, so it waits for another.`)

  let room = roomForFiles
  const batch = due.filter(([, { name }]) => (room -= byteSize(JSON.stringify(name), 0) + 80) >= 0)
  const confirmed = yield* Effect.forEach(batch, ([key, file]) => Effect.tap(confirm(remote, file, key), () => beat), {
    concurrency: remote.window
  })
  const ready = withSharing(confirmed.flat(), [...present.values()], plan)
  const readyKeys = new Set(ready.map(({ key }) => key))
  const isWaiting = (key: string): boolean => present.has(key) && !taken.has(key) && !readyKeys.has(key)
  return {
    memory: { seen: keeping(memory.seen, isWaiting), taken: keeping(memory.taken, (key) => inFolder.has(key)) },
    newKeys:
      plan.stableFor === 0 ? "" : [...present.keys()].filter((key) => isWaiting(key) && !seenAt.has(key)).join(""),
    ready,
    hasMore: batch.length < due.length && ready.length > 0
  }
})
