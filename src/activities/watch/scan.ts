// One scan of a watched folder. This runs in an activity.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { defined } from "../../internal/options.ts"
import { byteSize } from "../../internal/text.ts"
import { sizeLimit } from "../../runtime/model/bounds.ts"
import { type Entry, list } from "../transfer/list.ts"
import { isGarbled, namedAfter } from "../transfer/names.ts"
import { FileError, isRefusal, type Volume } from "../transfer/Volume.ts"
import { Markers } from "./markers.ts"
import { fileKeyOf } from "./fileKey.ts"
import { checkFolder, folderOf } from "./folder.ts"
import { inPlanOrder, matcherOf, toLeft } from "./selection.ts"
import { findUnordered } from "./unordered.ts"
import { isLongName } from "../../runtime/watches/ids.ts"
import { afterListing, keeping, keysOf, takenKeys, toKey } from "../../runtime/watches/memory.ts"
import type { Plan, ReadyFile, Scan, Scanned, WaitingFile } from "../../runtime/watches/model.ts"

/**
 * The bytes of a scan's result that ready files may take, beside the watch's memory. About 1,000 files fit, and if more
 * are ready the next scan follows at once.
 */
const roomForFiles = 100_000

/**
 * The bytes that the watch's next payload needs beside a scan's result, for its plan and the keys of the ready files.
 */
const roomForPlan = 40_000

/**
 * A listed file as a `stat` shows it, which is how its run will check it. A file whose name is not UTF-8 cannot be
 * found, but still gets a run, so that an operator sees the failure.
 */
const asStated = (volume: Volume, entry: Entry): Effect.Effect<Entry | undefined, FileError> =>
  Effect.map(
    Effect.catchIf(volume.stat(entry.path), isRefusal, () => Effect.succeed(entry)),
    (found) => (found ? { ...entry, ...found } : isGarbled(entry.name) ? entry : undefined)
  )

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
  volume: Volume,
  request: Scan,
  beat: Effect.Effect<void>
): Effect.fn.Return<Scanned, FileError> {
  const { memory, now, plan, watch = "" } = request
  const unordered = yield* findUnordered(request)
  const files = (yield* list(volume, { path: plan.path, sort: "modifiedAt" }, beat)).filter(
    ({ type }) => type === "file"
  )
  const [taken, matches] = [takenKeys(memory), matcherOf(plan)]
  const markers = new Markers(plan, files, taken)
  const keyed = files.map((file) => ({ file, key: fileKeyOf(file) }))
  // A file that has had its run is remembered while it is there, even if the pattern has changed.
  const listed = new Set(keyed.map(({ key }) => key))
  const matching = keyed
    .filter(({ file }) => matches(file) && !markers.isMarker(file))
    .map(({ file, key }) => ({ file, key, ...markers.markingOf(file, key) }))
  yield* checkFolder(plan, memory, matching.find(({ key }) => taken.has(key))?.file.name)
  const untaken = inPlanOrder(
    matching.filter(({ key }) => !taken.has(key)),
    plan
  )
  const waiting = new Set(plan.stableFor === 0 ? [] : untaken.map(({ key }) => key))
  const seenAt = new Map(memory.seen.flatMap((group) => keysOf(group).map((key) => [key, group.at])))
  const hasLasted = (key: string): boolean => seenAt.get(key)! + plan.stableFor <= now
  const isStable = (key: string): boolean => plan.stableFor === 0 || hasLasted(key)
  const unmarked = untaken.find(({ isStale, key }) => isStale && isStable(key))?.file.path
  if (unmarked)
    yield* Effect.logInfo(`${JSON.stringify(unmarked)} has the marker of an earlier file, so it waits for its own.`)

  const ready: Array<ReadyFile> = []
  const unready: Array<WaitingFile> = unordered === undefined ? [] : [{ name: unordered, waitsFor: "unorderedRun" }]
  let room = roomForFiles
  yield* Stream.fromArray(untaken).pipe(
    Stream.mapEffect(
      (due) => {
        // Only a `stat` may reveal that a file has had its run, and such a file must not hold up later files.
        const needsStat = plan.inOrder !== undefined || (due.isMarked && isStable(due.key))
        return Effect.map(needsStat ? asStated(volume, due.file) : Effect.succeed(due.file), (stated) => ({
          ...due,
          stated
        }))
      },
      { concurrency: volume.window }
    ),
    Stream.runForEachWhile(({ isMarked, key: listedKey, markerName, stated, usedKeys }) => {
      if (stated === undefined) return Effect.as(beat, true)
      const { etag, modifiedAt, name, size } = stated
      const key = fileKeyOf(stated)
      // The keys differ if the file has just changed, or if the server's listing and `stat` disagree. Then both keys
      // must stay unchanged for `stableFor`.
      const waitingKey = key === listedKey ? key : toKey(listedKey + key)
      listed.add(key)
      if (taken.has(key)) return Effect.as(beat, true)
      if (key !== listedKey) waiting.add(waitingKey)
      if (!isMarked) unready.push({ name, waitsFor: "marker" })
      else if (!isStable(listedKey) || (key !== listedKey && !hasLasted(waitingKey)))
        unready.push({ name, waitsFor: "stability" })
      else if (plan.inOrder !== undefined && unready.length > 0) unready.push({ name, waitsFor: "earlierFile" })
      else {
        waiting.delete(waitingKey)
        const hasLongName = isLongName(watch, name) || undefined
        ready.push(defined({ name, size, modifiedAt, etag, key, markerKey: usedKeys, markerName, hasLongName }))
        room -= byteSize(JSON.stringify([name, markerName]), 0) + (etag === undefined ? 110 : 140)
      }
      return Effect.as(beat, room > 0)
    })
  )
  const matchesAnyCase = matcherOf({ ...plan, ignoreCase: true })
  const wrongCase = keyed.filter(
    ({ file, key }) => !matches(file) && matchesAnyCase(file) && !markers.isMarker(file) && !taken.has(key)
  )

  const hasNoTimes = files.length === 0 ? memory.hasNoTimes : files.every(({ modifiedAt }) => modifiedAt === 0)
  // A marker's key moves to the group of its file, to be forgotten with it. The next marker may have the same time.
  const used = new Set(ready.flatMap(({ markerKey = "" }) => keysOf({ keys: markerKey })))
  const kept = {
    ...memory,
    folder: folderOf(plan),
    isInOrder: plan.inOrder !== undefined && unordered === undefined,
    seen: keeping(memory.seen, (key) => waiting.has(key)),
    taken: used.size === 0 ? memory.taken : keeping(memory.taken, (key) => !used.has(key)),
    hasNoTimes: hasNoTimes ?? false
  }
  const scanned: Scanned = {
    memory: afterListing(kept, (key) => listed.has(key) || markers.listedKeys.has(key), yield* Clock.currentTimeMillis),
    newKeys: [...waiting].filter((key) => !seenAt.has(key)).join(""),
    markerKeys: markers.newKeys.filter((key) => !used.has(key)).join(""),
    ready: withSharing(
      ready,
      matching.map(({ file }) => file),
      plan
    ),
    hasMore: room <= 0,
    ...toLeft(
      unready,
      wrongCase.map(({ file }) => file.name)
    )
  }
  // A result that cannot be stored would not be retried, and so the watch would not show as failing.
  if (byteSize(JSON.stringify(scanned), 0) <= sizeLimit - roomForPlan) return scanned
  const message = `It has ${files.length} files, which is more than a watch can remember. Move old files out of it.`
  return yield* new FileError({ category: "VALIDATION", code: "TOO_LARGE", path: plan.path, message })
})
