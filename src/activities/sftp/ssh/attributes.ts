// What a server says of its files. It may leave out any attribute, in a listing or in a `stat`.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import ssh2, { type Attributes, type FileEntryWithStats } from "ssh2"
import { within } from "../../transfer/names.ts"
import { type FileError, ifAllowed, type Stat } from "../../transfer/Volume.ts"
import { isNotFound, statusOf } from "./errors.ts"
import { keepingHandle, type Session } from "./Session.ts"

const typesByBits: Record<number, Stat["type"]> = { 0o040000: "directory", 0o100000: "file", 0o120000: "link" }
const typesByLetter: Record<string, Stat["type"]> = { d: "directory", "-": "file", l: "link" }

/** The type in a file's mode, or else in its line of `ls -l`. */
const typeOf = ({ mode = 0 }: Partial<Attributes>, longName = ""): Stat["type"] | undefined => {
  const bits = mode & 0o170000
  if (bits !== 0) return typesByBits[bits] ?? "other"
  return /^.[-r][-w]/.test(longName) ? typesByLetter[longName[0]!] : undefined
}

const toStat = ({ mode = 0, mtime = 0, size = 0 }: Partial<Attributes>, type: Stat["type"]): Stat => ({
  type,
  size,
  modifiedAt: mtime * 1000,
  permissions: mode & 0o777 || undefined
})

/**
 * Some servers end a listing with replies that have no names, and never with the status for its end. One such reply is
 * not enough to tell, since a server may have filtered out all of a batch.
 */
const mostEmptyBatches = 10

const rawEntries = Effect.fnUntraced(function* (session: Session, path: string) {
  const { sftp } = session
  const handle = yield* session.request<Buffer>("list", path, (done) => sftp.opendir(path, keepingHandle(done)))
  yield* Effect.addFinalizer(() => Effect.sync(() => session.release(handle)))
  const next = session.request<Array<FileEntryWithStats> | undefined>("list", path, (done) =>
    sftp.readdir(handle, (error, batch) =>
      done(statusOf(error) === ssh2.utils.sftp.STATUS_CODE.EOF ? null : error, batch)
    )
  )
  return Stream.paginate(0, (emptyBefore) =>
    Effect.map(next, (batch) => {
      const empty = batch?.length === 0 ? emptyBefore + 1 : 0
      return [batch ?? [], batch === undefined || empty === mostEmptyBatches ? Option.none() : Option.some(empty)]
    })
  )
})

/** Whether a path can be listed. */
export const opensAsFolder = (session: Session, path: string): Effect.Effect<boolean | undefined, FileError> =>
  ifAllowed(Effect.as(Effect.scoped(rawEntries(session, path)), true))

/**
 * The attributes of a path. If neither `stat` nor a listing gives a type, the path counts as a folder only if it can be
 * listed.
 */
export const statOf = (
  session: Session,
  path: string,
  listedType?: Stat["type"]
): Effect.Effect<Stat | undefined, FileError> =>
  Effect.flatMap(
    session.request<Attributes | undefined>("stat", path, (done) =>
      session.sftp.stat(path, (error, stats) => done(isNotFound(error) ? null : error, stats))
    ),
    (stats) => {
      if (stats === undefined) return Effect.undefined
      const type = typeOf(stats) ?? listedType
      return type !== undefined
        ? Effect.succeed(toStat(stats, type))
        : Effect.map(opensAsFolder(session, path), (isFolder) => toStat(stats, isFolder ? "directory" : "file"))
    }
  )

/** Some servers list no types, no times, or sizes of 0, and tell them only in a `stat`. OpenSSH lists all. */
export const entriesOf = (session: Session, folder: string): Stream.Stream<Stat & { name: string }, FileError> => {
  const complete = ({ attrs, filename: name, longname }: FileEntryWithStats) => {
    const type = typeOf(attrs, longname)
    const listed = { name, ...toStat(attrs, type ?? "file") }
    const isInDoubt = type === undefined || (type === "file" && (listed.size === 0 || listed.modifiedAt === 0))
    return isInDoubt && !session.server.inOrder && !/^\.\.?$|[/\0]/.test(name)
      ? Effect.map(ifAllowed(statOf(session, within(folder, name), type)), (stated) => ({ ...listed, ...stated }))
      : Effect.succeed(listed)
  }
  return Stream.mapArrayEffect(Stream.unwrap(rawEntries(session, folder)), (batch) =>
    Effect.forEach(batch, complete, { concurrency: session.server.inOrder ? 1 : 16 })
  )
}
