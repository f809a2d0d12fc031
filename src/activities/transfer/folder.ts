// Copies the files of a folder, several at once, under one checkpoint.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { callKeyOf } from "../../runtime/supervisor/LiveAttempt.ts"
import { Checkpoint, type Destination, discard } from "./checkpoint.ts"
import { deliver } from "./deliver.ts"
import { filesIn, type FolderListing, isUnchanged, timeForCopy, within } from "./folderFiles.ts"
import { listedSource } from "./sources.ts"
import type { Keeper, OnProgress } from "./Transfer.ts"
import { type FileError, type FileInfo, ifAllowed, parentOf, type Volume } from "./Volume.ts"

/** What a folder's transfer gives: how many files it copied, with how many bytes, and how many were there already. */
export const FolderTransferred = Schema.Struct({ files: Schema.Int, bytes: Schema.Finite, skipped: Schema.Int })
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
  let done = Option.getOrElse(attempt.checkpoint, () => ({ files: 0, bytes: 0, skipped: 0, after: "", open: [] }))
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
  const present = yield* using(
    target,
    Effect.fnUntraced(function* (volume) {
      const found = (yield* ifAllowed(filesIn(volume, { ...listing, path: destination.to }, beat))) ?? new Map()
      return yield* Effect.as(makeFolders(volume, destination.to, names, found, beat), found as typeof files)
    })
  )

  const keeperOf = (name: string): Keeper => ({
    callKey: `${callKeyOf(attempt)}/${name}`,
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
    const delivered = deliver({
      source: listedSource(reachSource, from, info?.size ?? Infinity, own.window),
      target: reachTarget,
      destination: own,
      attempt: keeperOf(name),
      onProgress,
      modifiedAt
    })
    return yield* Effect.catchIf(
      delivered,
      ({ category, path }) => category === "NOT_FOUND" && path === from,
      Effect.fnUntraced(function* () {
        const checkpoint = open.get(name)?.[1]
        if (checkpoint) yield* using(target, (volume) => discard(volume, { destination: own, checkpoint }))
        yield* Effect.logWarning(`${JSON.stringify(from)} is left out, since it was listed but cannot be found.`)
        return "gone" as const
      })
    )
  })

  yield* Stream.fromArray(names).pipe(
    Stream.mapEffect((name) => Effect.map(copy(name), (result) => ({ name, result })), {
      concurrency: destination.window === undefined ? filesAtOnce : 1
    }),
    Stream.runForEach(({ name, result }) => {
      open.delete(name)
      const { bytes, files, skipped } = done
      const counts =
        typeof result === "object"
          ? { files: files + 1, bytes: bytes + result.bytes }
          : { skipped: skipped + Number(result === "skipped") }
      return attempt.heartbeat((done = { ...done, ...counts, after: name, open: [...open.values()] }))
    })
  )
  return { files: done.files, bytes: done.bytes, skipped: done.skipped }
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
