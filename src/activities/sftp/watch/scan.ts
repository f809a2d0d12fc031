// One look at a watched folder. This runs in an activity.
import * as Effect from "effect/Effect"
import * as Glob from "effect/Glob"
import { byteSize } from "../../../internal/text.ts"
import { type Entry, list } from "../../transfer/list.ts"
import { namedAfter, namesFrom } from "../../transfer/names.ts"
import { type FileError, isRefusal } from "../../transfer/Volume.ts"
import type { Remote } from "../remote.ts"
import { keeping, keyOf, keysOf } from "./memory.ts"
import type { Plan, ReadyFile, Scan, Scanned } from "./model.ts"

/** The files of one scan share a payload with the memory. About 1,000 fit, and the next scan follows at once. */
const roomForFiles = 100_000

/** The files that a plan is about, oldest first, and a test for their markers. */
const listFiles = Effect.fnUntraced(function* (
  remote: Remote,
  { marker, path, pattern }: Plan,
  beat: Effect.Effect<void>
) {
  const listing = { path, sort: "modifiedAt", ...(marker === undefined && { pattern }) } as const
  const entries = (yield* list(remote, listing, beat)).filter(({ type }) => type === "file")
  if (marker === undefined) return { files: entries, isMarked: () => true }
  const [glob, markers] = [Glob.make(pattern), namesFrom(marker)]
  const times = new Map(entries.map(({ modifiedAt, name }) => [name, modifiedAt]))
  return {
    files: entries.filter(({ name }) => Glob.match(glob, name) && !markers.test(name)),
    // An older marker is that of an earlier file with this name.
    isMarked: ({ modifiedAt, name }: Entry) => times.get(namedAfter(marker, name))! >= modifiedAt
  }
})

/** A listing is no snapshot: it may show a file as it was while it grew, and then its marker. */
const confirm = Effect.fnUntraced(function* (remote: Remote, entry: Entry, key: string) {
  const now = yield* Effect.catchIf(remote.stat(entry.path), isRefusal, () => Effect.succeed(entry))
  if (now === undefined) yield* Effect.logWarning(`${JSON.stringify(entry.path)} is listed, but cannot be found.`)
  return now?.size === entry.size ? [{ name: entry.name, size: now.size, modifiedAt: now.modifiedAt, key }] : []
})

/** Finds the files that are ready and have had no run. */
export const scan = Effect.fnUntraced(function* (
  remote: Remote,
  { memory, now, plan }: Scan,
  beat: Effect.Effect<void>
): Effect.fn.Return<Scanned, FileError> {
  const { files, isMarked } = yield* listFiles(remote, plan, beat)
  const present = new Map(files.map((file) => [keyOf(file), file]))
  const taken = new Set(memory.taken.flatMap(keysOf))
  const seenAt = new Map(memory.seen.flatMap((group) => keysOf(group).map((key) => [key, group.at])))
  const isStable = (key: string): boolean => plan.stableFor === 0 || seenAt.get(key)! + plan.stableFor <= now
  const due = [...present].filter(([key, file]) => !taken.has(key) && isStable(key) && isMarked(file))

  let room = roomForFiles
  const batch = due.filter(([, { name }]) => (room -= byteSize(JSON.stringify(name), 0) + 80) >= 0)
  const confirmed = yield* Effect.forEach(batch, ([key, file]) => Effect.tap(confirm(remote, file, key), () => beat), {
    concurrency: remote.window
  })
  const ready: Array<ReadyFile> = confirmed.flat()
  const readyKeys = new Set(ready.map(({ key }) => key))
  const isWaiting = (key: string): boolean => present.has(key) && !taken.has(key) && !readyKeys.has(key)
  return {
    memory: { seen: keeping(memory.seen, isWaiting), taken: keeping(memory.taken, (key) => present.has(key)) },
    newKeys:
      plan.stableFor === 0 ? "" : [...present.keys()].filter((key) => isWaiting(key) && !seenAt.has(key)).join(""),
    ready,
    hasMore: batch.length < due.length && ready.length > 0
  }
})
