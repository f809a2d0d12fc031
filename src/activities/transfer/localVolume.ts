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
import { FileError, type FileInfo, ifFound, type OpenFile, type OpenMode, type Volume } from "./Volume.ts"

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

const toInfo = ({ mtime, size, type }: FileSystem.File.Info): FileInfo => ({
  type: type === "File" ? "file" : type === "Directory" ? "directory" : type === "SymbolicLink" ? "link" : "other",
  size: ByteSize.toNumberUnsafe(size),
  modifiedAt: Option.getOrUndefined(mtime)?.getTime() ?? 0
})

const toOpenFile = (path: string, file: FileSystem.File): OpenFile => {
  const cursor = Semaphore.makeUnsafe(1)
  return {
    read: (into, position) => onDisk(path, file.read(into, { position: BigInt(position) })),
    write: (bytes, position) =>
      cursor.withPermit(onDisk(path, Effect.andThen(file.seek(BigInt(position), "start"), file.writeAll(bytes)))),
    finish: (fsync, whole) =>
      onDisk(path, Effect.andThen(whole ? file.writeAll(whole) : Effect.void, fsync ? file.sync : Effect.void))
  }
}

const fromFileSystem = (fs: FileSystem.FileSystem): Volume => {
  const rename: Volume["rename"] = (from, to) => onDisk(to, fs.rename(from, to))
  const entry = (folder: string, name: string): Effect.Effect<(FileInfo & { name: string }) | undefined, FileError> =>
    ifFound(
      onDisk(
        folder,
        Effect.map(fs.lstat(`${folder}/${name}`), (info) => ({ name, ...toInfo(info) }))
      )
    )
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
    rename,
    replace: rename,
    remove: (path) => onDisk(path, fs.remove(path)),
    setModifiedAt: (path, time) => onDisk(path, fs.utimes(path, new Date(time), new Date(time))),
    entries: (folder) =>
      Stream.fromArrayEffect(onDisk(folder, fs.readDirectory(folder))).pipe(
        Stream.rechunk(1000),
        Stream.mapArrayEffect((names) => Effect.forEach(names, (name) => entry(folder, name), { concurrency: 16 })),
        Stream.filter(Predicate.isNotUndefined)
      ),
    makeDirectory: (path) => onDisk(path, fs.makeDirectory(path, { recursive: true })),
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
