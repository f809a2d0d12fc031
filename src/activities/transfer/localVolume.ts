import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as Option from "effect/Option"
import type { PlatformError } from "effect/PlatformError"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { field } from "../../internal/errors.ts"
import { messageOf } from "../../internal/text.ts"
import { classify } from "../../policy/Classification.ts"
import { checkFree } from "./move.ts"
import { isGarbled } from "./names.ts"
import { FileError, folderOf, ifFound, type OpenFile, type OpenMode, type Stat, type Volume } from "./Volume.ts"

const flags: Record<OpenMode, FileSystem.OpenFlag> = { read: "r", create: "wx", truncate: "w", resume: "r+" }

/**
 * Runs a call on the disk. It is uninterruptible, because its thread cannot be stopped and needs the file to stay open.
 */
const onDisk = <A, R>(path: string, effect: Effect.Effect<A, PlatformError, R>): Effect.Effect<A, FileError, R> =>
  Effect.mapError(Effect.uninterruptible(effect), (error) => {
    const cause = field(error.reason, "cause") ?? error
    const code = String(field(cause, "code") ?? error.reason._tag)
    return new FileError({
      category: classify(error).category,
      code,
      path,
      message: `On the worker's disk: ${messageOf(cause)}`
    })
  })

/** The codes with which a file system says that it cannot sync, or has no hard links. */
const unsupported = ["EINVAL", "ENOSYS", "ENOTSUP", "EOPNOTSUPP", "EPERM", "EISDIR", "EACCES"]

const isUnsupported = ({ code }: FileError): boolean => unsupported.includes(code)

const ifSupported = <R>(effect: Effect.Effect<void, FileError, R>): Effect.Effect<void, FileError, R> =>
  Effect.catchIf(effect, isUnsupported, () => Effect.void)

const toInfo = ({ mode, mtime, size, type }: FileSystem.File.Info): Stat => ({
  type: type === "File" ? "file" : type === "Directory" ? "directory" : type === "SymbolicLink" ? "link" : "other",
  size: ByteSize.toNumberUnsafe(size),
  modifiedAt: Option.getOrUndefined(mtime)?.getTime() ?? 0,
  permissions: mode & 0o777
})

const toOpenFile = (path: string, file: FileSystem.File): OpenFile => {
  const cursor = Semaphore.makeUnsafe(1)
  return {
    read: (into, position) => onDisk(path, file.read(into, { position: BigInt(position) })),
    write: (bytes, position) =>
      cursor.withPermit(onDisk(path, Effect.andThen(file.seek(BigInt(position), "start"), file.writeAll(bytes)))),
    finish(fsync, whole) {
      const sync = fsync === false ? Effect.void : onDisk(path, file.sync)
      return Effect.andThen(whole ? onDisk(path, file.writeAll(whole)) : Effect.void, fsync ? sync : ifSupported(sync))
    },
    close: Effect.void
  }
}

/** On a file system without hard links, this lock makes the check and the rename one step within this process. */
const renameLock = Semaphore.makeUnsafe(1)

/**
 * Renames without replacing, by making a hard link. Of several links to one name only one succeeds, whereas every
 * rename would.
 */
const renameByLink = (fs: FileSystem.FileSystem, from: string, to: string): Effect.Effect<void, FileError> => {
  const inode = (path: string): Effect.Effect<bigint | undefined, FileError> =>
    onDisk(
      path,
      Effect.map(fs.lstat(path), ({ ino }) => Option.getOrUndefined(ino))
    )
  const afterRefusal = Effect.fnUntraced(function* (error: FileError) {
    if (isUnsupported(error))
      return yield* renameLock.withPermit(
        Effect.andThen(checkFree(fromFileSystem(fs), to), onDisk(to, fs.rename(from, to)))
      )
    // A worker that died after its link has left the file under both names.
    const own = error.code === "EEXIST" ? yield* inode(from) : undefined
    if (own === undefined || own !== (yield* inode(to))) return yield* error
  })
  return Effect.catch(onDisk(to, fs.link(from, to)), afterRefusal).pipe(
    Effect.andThen(ifFound(onDisk(from, fs.remove(from)))),
    Effect.uninterruptible
  )
}

/** Syncs a file's folder. Requests that arrive while a sync is under way share the next sync. */
const makeSyncName = (fs: FileSystem.FileSystem): NonNullable<Volume["syncName"]> => {
  const folders = new Map<string, { asked: number; synced: number; readonly lock: Semaphore.Semaphore }>()
  return Effect.fnUntraced(function* (path) {
    const folder = folderOf(path) || "."
    const state = folders.get(folder) ?? { asked: 0, synced: 0, lock: Semaphore.makeUnsafe(1) }
    folders.set(folder, state)
    const own = ++state.asked
    const sync = Effect.gen(function* () {
      const { asked, synced } = state
      if (synced >= own) return
      yield* ifSupported(onDisk(folder, Effect.scoped(Effect.flatMap(fs.open(folder), (open) => open.sync))))
      state.synced = asked
    })
    yield* state.lock.withPermit(sync)
  })
}

const fromFileSystem = (fs: FileSystem.FileSystem): Volume => {
  const entry = (folder: string, name: string): Effect.Effect<(Stat & { name: string }) | undefined, FileError> =>
    Effect.map(ifFound(onDisk(folder, fs.lstat(`${folder}/${name}`))), (info) => {
      if (info !== undefined) return { name, ...toInfo(info) }
      // Any other file that cannot be found has just been removed.
      return isGarbled(name) ? { name, type: "file", size: 0, modifiedAt: 0 } : undefined
    })
  return {
    isRemote: false,
    replacesAnything: false,
    requestSize: 256 * 1024,
    window: 2,
    stat: (path) => ifFound(onDisk(path, Effect.map(fs.stat(path), toInfo))),
    open: Effect.fnUntraced(function* (path, mode, permissions) {
      // Nothing has to wait for a file that was only read to be closed.
      const scope = yield* Effect.acquireRelease(Scope.make(), (own, exit) =>
        mode === "read" ? Effect.forkDetach(Scope.close(own, exit), { startImmediately: true }) : Scope.close(own, exit)
      )
      return toOpenFile(
        path,
        yield* onDisk(path, Scope.provide(fs.open(path, { flag: flags[mode], mode: permissions }), scope))
      )
    }),
    rename: (from, to) => renameByLink(fs, from, to),
    replace: (from, to) => onDisk(to, fs.rename(from, to)),
    syncName: makeSyncName(fs),
    realPath: (path) => onDisk(path, fs.realPath(path)),
    setPermissions: (path, permissions) => onDisk(path, fs.chmod(path, permissions)),
    remove: (path) => onDisk(path, fs.remove(path)),
    setModifiedAt: (path, time) => onDisk(path, fs.utimes(path, new Date(time), new Date(time))),
    entries: (folder) =>
      Stream.fromArrayEffect(onDisk(folder, fs.readDirectory(folder))).pipe(
        Stream.rechunk(1000),
        Stream.mapArrayEffect((names) => Effect.forEach(names, (name) => entry(folder, name), { concurrency: 16 })),
        Stream.filter(Predicate.isNotUndefined)
      ),
    makeDirectory: (path, mode) => onDisk(path, fs.makeDirectory(path, { recursive: true, mode })),
    disconnect: Effect.void
  }
}

/** The worker's own disk. Only calls that touch it need a `FileSystem`, so it is looked up when one does. */
export const localVolume: Effect.Effect<Volume> = Effect.flatMap(
  Effect.serviceOption(FileSystem.FileSystem),
  Option.match({
    onSome: (fs) => Effect.succeed(fromFileSystem(fs)),
    onNone: () =>
      Effect.die(
        new Error("This call uses a local file. Provide a FileSystem, such as NodeServices.layer, to its handler.")
      )
  })
)
