import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { FileEntryWithStats, Stats } from "ssh2"
import { fileExists } from "../../transfer/move.ts"
import {
  FileError,
  type FileInfo,
  folderOf,
  ifAllowed,
  isRefusal,
  type OpenFile,
  type OpenMode
} from "../../transfer/Volume.ts"
import type { Remote } from "../remote.ts"
import { statusOf } from "./errors.ts"
import type { Callback, Session } from "./Session.ts"

const [read, write, create, truncate, exclusive] = [0x01, 0x02, 0x08, 0x10, 0x20]
const flags: Record<OpenMode, number> = {
  read,
  create: write | create | exclusive,
  truncate: write | create | truncate,
  resume: write
}
const endOfFile = 1

/** Enough for 200 MB/s over a round trip of 40 ms. */
const bytesInFlight = 8 * 1024 * 1024

const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)

/** A server may leave out any attribute. */
const toInfo = (stats: Stats): FileInfo => ({
  type: stats.isDirectory()
    ? "directory"
    : stats.isSymbolicLink()
      ? "link"
      : stats.isFile() || !(stats.mode & 0o170000)
        ? "file"
        : "other",
  size: stats.size ?? 0,
  modifiedAt: (stats.mtime ?? 0) * 1000
})

/** ssh2 lets a server send only 2 MiB ahead. The number of reads in flight is the limit that matters here. */
const widenWindow = ({ sftp }: Session): void => {
  const extra = 2 ** 30
  if (sftp.incoming.window > extra / 2) return
  sftp.incoming.window += extra
  sftp._protocol.channelWindowAdjust(sftp.outgoing.id, extra)
}

const openFile = Effect.fnUntraced(function* (
  session: Session,
  path: string,
  mode: OpenMode
): Effect.fn.Return<OpenFile, FileError, Scope.Scope> {
  const { sftp } = session
  const handle = yield* Effect.mapError(
    session.request<Buffer>("open", path, (done) => sftp.open(path, flags[mode], done)),
    (error) => (mode === "create" && error.code === "FAILURE" ? fileExists(path) : error)
  )
  let closed = false
  yield* Effect.addFinalizer(() => Effect.sync(() => closed || session.release(handle)))
  const sync = (): Effect.Effect<void, FileError> =>
    sftp._extensions["fsync@openssh.com"] === "1"
      ? session.request("fsync", path, (done) => sftp.ext_openssh_fsync(handle, done))
      : new FileError({
          category: "UNSUPPORTED",
          code: "OP_UNSUPPORTED",
          path,
          message: "The server does not offer fsync."
        })
  const close = session.request("close", path, (done) => {
    closed = true
    sftp.close(handle, done)
  })
  return {
    read: (into, position) =>
      session.request("read", path, (done: Callback<number>) => {
        widenWindow(session)
        sftp.read(handle, asBuffer(into), 0, into.length, position, done)
      }),
    write: (bytes, position) =>
      session.request("write", path, (done) => sftp.write(handle, asBuffer(bytes), 0, bytes.length, position, done)),
    finish: (fsync) => (fsync ? Effect.andThen(sync(), close) : close)
  }
})

const entries = Effect.fnUntraced(function* (session: Session, path: string) {
  const { sftp } = session
  const handle = yield* session.request<Buffer>("list", path, (done) => sftp.opendir(path, done))
  yield* Effect.addFinalizer(() => Effect.sync(() => session.release(handle)))
  const next = session.request<Array<FileEntryWithStats> | undefined>("list", path, (done) =>
    sftp.readdir(handle, (error, batch) => done(statusOf(error) === endOfFile ? null : error, batch))
  )
  return Stream.paginate(undefined, () =>
    Effect.map(next, (batch) => [
      (batch ?? []).map(({ attrs, filename }) => ({ name: filename, ...toInfo(attrs) })),
      batch === undefined ? Option.none() : Option.some(undefined)
    ])
  )
})

/** A session's server. It uses only the requests that every server has, and extensions where they are announced. */
export const toRemote = (session: Session): Remote => {
  const { sftp } = session
  const requestSize = Math.min(sftp._maxReadLen, sftp._maxWriteLen, 255 * 1024)

  const stat: Remote["stat"] = (path) =>
    session
      .request<Stats>("stat", path, (done) => sftp.stat(path, done))
      .pipe(
        Effect.map(toInfo),
        Effect.catchIf(
          (error) => error.category === "NOT_FOUND",
          () => Effect.undefined
        )
      )

  const rename: Remote["rename"] = (from, to) =>
    session.request(`rename ${JSON.stringify(from)} to`, to, (done) => sftp.rename(from, to, done))

  const makeDirectory: Remote["makeDirectory"] = Effect.fnUntraced(function* (given) {
    const path = given.replace(/(?<=.)\/+$/, "")
    const found = yield* ifAllowed(stat(path))
    if (found?.type === "directory") return
    if (found !== undefined) {
      return yield* new FileError({
        category: "CLIENT_ERROR",
        code: "FILE_EXISTS",
        path,
        message: `${JSON.stringify(path)} is a file.`
      })
    }
    const parent = folderOf(path)
    // Behind a folder that may not be looked at, there may be one that may.
    if (parent.length > 1)
      yield* Effect.catchIf(
        makeDirectory(parent),
        (error) => error.category === "AUTHENTICATION",
        () => Effect.void
      )
    yield* Effect.catchIf(
      session.request("make the folder", path, (done) => sftp.mkdir(path, done)),
      isRefusal,
      (error) => Effect.flatMap(stat(path), (made) => (made?.type === "directory" ? Effect.void : Effect.fail(error)))
    )
  })

  return {
    requestSize,
    window: Math.min(64, Math.round(bytesInFlight / requestSize)),
    stat,
    open: (path, mode) => openFile(session, path, mode),
    rename,
    replace: (from, to) =>
      sftp._extensions["posix-rename@openssh.com"] === "1"
        ? session.request(`rename ${JSON.stringify(from)} to`, to, (done) => sftp.ext_openssh_rename(from, to, done))
        : rename(from, to),
    remove: (path) => session.request("remove", path, (done) => sftp.unlink(path, done)),
    removeDirectory: (path) =>
      Effect.mapError(
        session.request("remove the folder", path, (done) => sftp.rmdir(path, done)),
        (error) =>
          error.code === "FAILURE"
            ? new FileError({
                category: "CLIENT_ERROR",
                code: "NOT_EMPTY",
                path,
                message: `${error.message}. Is it empty?`
              })
            : error
      ),
    makeDirectory,
    entries: (path) => Stream.unwrap(entries(session, path))
  }
}
