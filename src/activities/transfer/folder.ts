// Copies the files of a folder, several at once, under one checkpoint.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { ownerKeysOf } from "../../runtime/supervisor/LiveAttempt.ts"
import { checkApart, Checkpoint, type Destination, discard } from "./checkpoint.ts"
import { deliver } from "./deliver.ts"
import { filesIn, type FolderListing, isUnchanged, timeForCopy } from "./folderFiles.ts"
import { hasPlace, notFound, within } from "./names.ts"
import { listedSource, type Source } from "./sources.ts"
import type { Keeper, OnProgress } from "./Transfer.ts"
import { FileError, type FileInfo, ifAllowed, parentOf, type Volume } from "./Volume.ts"

/** What a folder's transfer gives. */
export const FolderTransferred = Schema.Struct({
  /** How many files it has copied. */
  files: Schema.Int,
  bytes: Schema.Finite,
  /** How many were there already. */
  skipped: Schema.Int,
  /** How many were listed, but could not be found. */
  missing: Schema.Int
})
export type FolderTransferred = typeof FolderTransferred.Type

/** Files go in the order of their names. All up to `after` are done and counted, and those in `open` have begun. */
export const FolderCheckpoint = Schema.Struct({
  ...FolderTransferred.fields,
  after: Schema.String,
  open: Schema.Array(Schema.Tuple([Schema.String, Checkpoint]))
})
export type FolderCheckpoint = typeof FolderCheckpoint.Type

/** Reaches a volume, for moving so many bytes. `beat` keeps the attempt alive while it waits for that. */
export type Reach = (
  size: number | undefined,
  beat: Effect.Effect<void>
) => Effect.Effect<Volume, FileError, Scope.Scope>

/** One attempt at a folder. */
export interface FolderDelivery {
  readonly listing: FolderListing
  readonly destination: Destination
  readonly source: Reach
  readonly target: Reach
  readonly attempt: Attempt<FolderCheckpoint>
  readonly onProgress: OnProgress | undefined
}

/** Enough to hide a round trip of 100 ms at 150 files a second. */
const filesAtOnce = 64

const destinationOf = (folder: Destination, name: string): Destination => ({
  ...folder,
  to: within(folder.to, name),
  createDirectories: false
})

/** Makes the folders that some files need, and that are not known to exist. A drop box may refuse what is there. */
const makeFolders = (
  volume: Volume,
  to: string,
  names: Iterable<string>,
  present: ReadonlyMap<string, FileInfo>,
  beat: Effect.Effect<void>
): Effect.Effect<void, FileError> => {
  const foldersOf = (all: Iterable<string>): Set<string | undefined> => new Set(Array.from(all, parentOf))
  const known = foldersOf(present.keys())
  return Effect.forEach(
    [...foldersOf(names).add(undefined)].filter((folder) => !known.has(folder)),
    (folder) => Effect.andThen(ifAllowed(volume.makeDirectory(folder ? within(to, folder) : to)), beat),
    { discard: true }
  )
}

/** Copies each file as `deliver` does, so a retry resumes those that had begun and delivers none twice. */
export const deliverFolder = Effect.fnUntraced(function* (
  delivery: FolderDelivery
): Effect.fn.Return<FolderTransferred, FileError> {
  const { attempt, destination, listing, onProgress } = delivery
  const beat = attempt.heartbeat()
  if (destination.doneFile !== undefined && !hasPlace(destination.doneFile)) {
    const message =
      'In a folder, each file has its own doneFile, such as "{name}.done". For one marker, call write afterwards.'
    return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path: destination.to, message })
  }
  let done = Option.getOrElse(attempt.checkpoint, () => ({
    files: 0,
    bytes: 0,
    skipped: 0,
    missing: 0,
    after: "",
    open: []
  }))
  // The entries are kept as the checkpoint has them, because each file makes several.
  const open = new Map(done.open.map((entry) => [entry[0], entry]))

  // A file that waits for its turn must not hide the stall of one that has a connection.
  let connected = 0
  const waiting = Effect.suspend(() => (connected === 0 ? beat : Effect.void))
  const counted = (reach: Reach) => (size: number | undefined) =>
    Effect.tap(reach(size, waiting), ({ isRemote }) =>
      isRemote
        ? Effect.addFinalizer(() => Effect.sync(() => connected--)).pipe(Effect.map(() => connected++))
        : Effect.void
    )
  const [source, target] = [counted(delivery.source), counted(delivery.target)]
  const using = <A>(reach: typeof source, work: (volume: Volume) => Effect.Effect<A, FileError>) =>
    Effect.scoped(Effect.flatMap(reach(0), work))

  const listedAt = yield* Clock.currentTimeMillis
  const files = yield* using(source, (volume) => filesIn(volume, listing, beat))
  const names = [...new Set([...files.keys(), ...open.keys()])].filter((name) => name > done.after).sort()
  yield* checkApart(Iterable.map(files.keys(), (name) => destinationOf(destination, name)))
  const present = yield* using(
    target,
    Effect.fnUntraced(function* (volume) {
      const found = (yield* ifAllowed(filesIn(volume, { ...listing, path: destination.to }, beat))) ?? new Map()
      return yield* Effect.as(makeFolders(volume, destination.to, names, found, beat), found as typeof files)
    })
  )

  const ownerKeys = ownerKeysOf(attempt)
  const keeperOf = (name: string): Keeper => ({
    ownerKeys: ownerKeys.map((key) => `${key}/${name}`),
    checkpoint: Option.fromUndefinedOr(open.get(name)?.[1]),
    heartbeat: (checkpoint, options) =>
      checkpoint === undefined
        ? beat
        : Effect.suspend(() =>
            attempt.heartbeat({ ...done, open: [...open.set(name, [name, checkpoint]).values()] }, options)
          )
  })

  /** Gives the bytes that it has copied, or why there were none. */
  const copy = Effect.fnUntraced(function* (name: string) {
    const [from, own] = [within(listing.path, name), destinationOf(destination, name)]
    const [info, old] = [files.get(name), open.has(name) ? undefined : present.get(name)]
    const [reachSource, reachTarget] = [source(info?.size), target(info?.size)]
    const modifiedAt = info && timeForCopy(info, listedAt)
    if (info && old) {
      const pair = { from, to: own.to, source: reachSource, target: reachTarget, window: own.window, beat }
      if (yield* isUnchanged(pair, info, old, modifiedAt!)) return "skipped" as const
    }
    let isMissing = false
    const listed = listedSource(reachSource, from, info?.size ?? Infinity, own.window)
    const found: Source<FileError> = (...request) =>
      Effect.tapError(listed(...request), ({ category }) => Effect.sync(() => (isMissing = category === "NOT_FOUND")))
    const delivered = deliver({
      source: found,
      target: reachTarget,
      destination: own,
      attempt: keeperOf(name),
      onProgress,
      modifiedAt
    })
    return yield* Effect.catchIf(
      delivered,
      () => isMissing,
      Effect.fnUntraced(function* () {
        const checkpoint = open.get(name)?.[1]
        if (checkpoint) yield* using(target, (volume) => discard(volume, { destination: own, checkpoint }))
        yield* Effect.logWarning(`${notFound(from)} It is left out.`)
        return "missing" as const
      })
    )
  })

  yield* Stream.fromArray(names).pipe(
    Stream.mapEffect((name) => Effect.map(copy(name), (result) => ({ name, result })), {
      concurrency: destination.window === undefined ? filesAtOnce : 1
    }),
    Stream.runForEach(({ name, result }) => {
      open.delete(name)
      const { bytes, files } = done
      const counts =
        typeof result === "object" ? { files: files + 1, bytes: bytes + result.bytes } : { [result]: done[result] + 1 }
      return attempt.heartbeat((done = { ...done, ...counts, after: name, open: [...open.values()] }))
    })
  )
  return { files: done.files, bytes: done.bytes, skipped: done.skipped, missing: done.missing }
})

/** Removes what a folder's failed transfer has left behind. */
export const discardFolder = (
  volume: Volume,
  { checkpoint, destination }: { readonly destination: Destination; readonly checkpoint: FolderCheckpoint }
): Effect.Effect<void, FileError> =>
  Effect.forEach(
    checkpoint.open,
    ([name, own]) => discard(volume, { destination: destinationOf(destination, name), checkpoint: own }),
    { concurrency: destination.window ?? filesAtOnce, discard: true }
  )
