// Copies the files of a folder, several at once, under one checkpoint.
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { ownerKeysOf } from "../../runtime/supervisor/ownerKeys.ts"
import type { Audit } from "./audit.ts"
import { checkApart, type Destination, discard, type Leftovers } from "./checkpoint.ts"
import { hasSameBytes } from "./compare.ts"
import { deliver } from "./deliver.ts"
import { fileSource } from "./fileSource.ts"
import { contentsOf, type FolderListing, hasSameTime, makeFolders, notAllCopied, timeForCopy } from "./folderFiles.ts"
import { FolderCheckpoint, FolderProgress, FolderTransferred } from "./folderProgress.ts"
import { hasPlace, isGarbled, within } from "./names.ts"
import type { CheckpointHolder, OnProgress } from "./Transfer.ts"
import { FileError, ifAllowed, isMissing, isRefusal, type Stat, type Volume } from "./Volume.ts"

export { FolderCheckpoint, FolderTransferred }

/** Connects to a volume for a file of `size` bytes. `beat` keeps the attempt alive while it waits for a connection. */
export type Reach = (
  size: number | undefined,
  beat: Effect.Effect<void>
) => Effect.Effect<Volume, FileError, Scope.Scope>

/** One attempt at a folder. */
export interface FolderDelivery {
  readonly listing: FolderListing
  readonly destination: Destination
  readonly isUpload: boolean
  readonly source: Reach
  readonly target: Reach
  readonly attempt: Attempt<FolderCheckpoint>
  readonly onProgress: OnProgress | undefined
  readonly audit: Audit | undefined
}

/** The most files in flight, which is enough for 150 files a second over a round trip of 100 ms. */
const filesAtOnce = 64

/** An attempt stops once this many files have been refused, because its checkpoint names each refused file. */
const mostRefused = 1000

/** Ends the transfer of a file whose copy has turned out to be there already. */
class Unchanged extends Data.TaggedError("Unchanged") {}

const destinationOf = (folder: Destination, name: string): Destination => ({
  ...folder,
  to: within(folder.to, name),
  createDirectories: false
})

/**
 * Copies each file as `deliver` does, so a retry resumes the files that had begun and delivers no file twice. It copies
 * every file that it can, and then fails for the rest.
 */
export const deliverFolder = Effect.fnUntraced(function* (
  delivery: FolderDelivery
): Effect.fn.Return<FolderTransferred, FileError> {
  const { attempt, audit, destination, isUpload, listing, onProgress } = delivery
  const beat = attempt.heartbeat()
  if (destination.doneFile !== undefined && !hasPlace(destination.doneFile)) {
    const message =
      'In a folder, each file has its own doneFile, such as "{name}.done". For one marker, call write afterwards.'
    return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path: destination.to, message })
  }
  let done: FolderCheckpoint = Option.getOrElse(attempt.checkpoint, () => ({
    files: 0,
    bytes: 0,
    skipped: 0,
    missing: 0,
    after: "",
    open: []
  }))
  // The entries keep their stored form, because each file writes several checkpoints.
  const open = new Map(done.open.map((entry) => [entry[0], entry]))

  // A file that waits for a connection sends heartbeats only while no file has one. Otherwise its heartbeats would hide
  // the stall of a connected file.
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
  const contents = yield* using(source, (volume) => contentsOf(volume, listing, beat))
  const { files, folders, leftOut } = contents
  const root = within(listing.path, "")
  const progress = new FolderProgress(
    done,
    leftOut.map(({ path }) => path!.slice(root.length))
  )
  done = { ...done, ...progress.stored }
  yield* checkApart(Iterable.map(files.keys(), (name) => destinationOf(destination, name)))
  const { doubts, names, present } = yield* using(
    target,
    Effect.fnUntraced(function* (volume) {
      const found = yield* ifAllowed(contentsOf(volume, { ...listing, path: destination.to }, beat))
      const doubts = progress.findRenamed(listing.path, contents, found?.files, done.files + done.skipped)
      const names = [...new Set([...files.keys(), ...open.keys()])].filter((name) => progress.isDue(name)).sort()
      yield* makeFolders(volume, destination.to, { names, permissions: folders, present: found?.folders }, beat)
      return { doubts, names, present: found?.files }
    })
  )

  const ownerKeys = ownerKeysOf(attempt)
  const holderOf = (name: string): CheckpointHolder => ({
    ownerKeys: ownerKeys.map((key) => `${key}/${name}`),
    checkpoint: Option.fromUndefinedOr(open.get(name)?.[1]),
    heartbeat: (checkpoint, options) =>
      checkpoint === undefined
        ? beat
        : Effect.suspend(() =>
            attempt.heartbeat({ ...done, open: [...open.set(name, [name, checkpoint]).values()] }, options)
          )
  })

  /**
   * Whether the destination already has a local file's bytes. If so, the destination gets `time`, so that the next
   * transfer skips it without reading it.
   */
  const isThere = Effect.fnUntraced(function* (path: string, own: Destination, info: Stat, time: number) {
    const volume = yield* target(info.size)
    const disk = isUpload ? yield* source(0) : volume
    if (!(yield* ifAllowed(hasSameBytes([disk, path], [volume, own.to], own.window, beat)))) return false
    return yield* Effect.as(ifAllowed(volume.setModifiedAt(own.to, time)), true)
  }, Effect.scoped)

  const copy = Effect.fnUntraced(function* (name: string) {
    const [from, own] = [within(listing.path, name), destinationOf(destination, name)]
    const [info, old] = [files.get(name), present?.get(name)]
    const modifiedAt = info && timeForCopy(info, listedAt)
    const mayBeThere = info !== undefined && info.size === old?.size
    if (
      mayBeThere &&
      !open.has(name) &&
      (hasSameTime(info, old) || (isUpload && (yield* isThere(from, own, info, modifiedAt!))))
    )
      return yield* new Unchanged()
    // A file on a server is compared only after it is downloaded, because a mailbox server removes a file once it is
    // read.
    const inspect = Effect.fnUntraced(function* (path: string) {
      if (!(yield* isThere(path, own, info!, modifiedAt!))) return
      yield* using(target, (disk) => disk.remove(path))
      return yield* new Unchanged()
    })
    return yield* deliver<FileError | Unchanged>({
      source: fileSource(source(info?.size), from, { known: info, window: own.window }),
      isSourceLocal: isUpload,
      target: target(info?.size),
      destination: own,
      attempt: holderOf(name),
      inspect: mayBeThere && !isUpload && own.temporaryName !== false ? inspect : undefined,
      onProgress,
      reporter: isUpload ? audit?.("upload", own.to) : audit?.("download", from),
      modifiedAt
    })
  })

  /** Forgets a missing file, so that it does not fail a later attempt whose listing lacks it. */
  const afterRefusal = Effect.fnUntraced(function* (name: string, refusal: FileError) {
    const checkpoint = open.get(name)?.[1]
    if (!isMissing(refusal)) return refusal
    if (checkpoint)
      yield* using(target, (volume) => discard(volume, { destination: destinationOf(destination, name), checkpoint }))
    open.delete(name)
    if (!isGarbled(name)) return refusal
    const path = within(listing.path, name)
    const message = `${JSON.stringify(path)} cannot be opened, since its name is not in UTF-8.`
    return new FileError({ category: refusal.category, code: refusal.code, path, message })
  })

  const refusals: Array<FileError> = []
  yield* Stream.fromArray(names).pipe(
    Stream.mapEffect(
      (name) =>
        copy(name).pipe(
          Effect.catchTag("Unchanged", Effect.succeed),
          // An error with no path, such as a refused login, ends the attempt. Trying the login again for each file
          // could lock the account.
          Effect.catchIf(
            (error) => isRefusal(error) && error.path !== undefined,
            (refusal) => afterRefusal(name, refusal)
          ),
          Effect.map((result) => ({ name, result }))
        ),
      { concurrency: destination.window === undefined ? filesAtOnce : 1 }
    ),
    Stream.runForEachWhile(({ name, result }) => {
      let { bytes, files, skipped } = done
      progress.record(name, result instanceof FileError)
      if (result instanceof FileError) refusals.push(result)
      else {
        open.delete(name)
        if (result instanceof Unchanged) skipped++
        else [files, bytes] = [files + 1, bytes + result.bytes]
      }
      done = { ...done, files, bytes, skipped, ...progress.stored, open: [...open.values()] }
      return Effect.as(attempt.heartbeat(done), refusals.length < mostRefused)
    })
  )
  const problems = [...refusals, ...leftOut, ...doubts]
  if (problems.length > 0) return yield* notAllCopied(listing.path, done.files + done.skipped, problems)
  return { files: done.files, bytes: done.bytes, skipped: done.skipped, missing: done.missing }
})

interface FolderLeftovers {
  readonly destination: Destination
  readonly checkpoint: FolderCheckpoint
}

/** The files that a folder's failed transfer has begun. */
export const begunIn = ({
  checkpoint,
  destination
}: FolderLeftovers): Array<typeof Leftovers.Type & { name: string }> =>
  checkpoint.open.map(([name, own]) => ({ name, destination: destinationOf(destination, name), checkpoint: own }))

/** Removes what a folder's failed transfer has left behind. */
export const discardFolder = (volume: Volume, leftovers: FolderLeftovers): Effect.Effect<void, FileError> =>
  Effect.forEach(begunIn(leftovers), (file) => discard(volume, file), {
    concurrency: leftovers.destination.window ?? filesAtOnce,
    discard: true
  })
