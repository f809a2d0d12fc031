import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Callable, Executor } from "../../runtime/model/activity.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { bytesOf } from "../content.ts"
import { auditOf } from "../transfer/audit.ts"
import { discard } from "../transfer/checkpoint.ts"
import { deliver } from "../transfer/deliver.ts"
import { fileSource } from "../transfer/fileSource.ts"
import { discardFolder } from "../transfer/folder.ts"
import { list } from "../transfer/list.ts"
import { localVolume } from "../transfer/localVolume.ts"
import { defineFile, sourceAt } from "../transfer/RemoteFile.ts"
import { bytesSource, streamSource } from "../transfer/sources.ts"
import type { OnProgress } from "../transfer/Transfer.ts"
import { FileError, ifAllowed, toFileInfo } from "../transfer/Volume.ts"
import { remove } from "./changes.ts"
import { type Definitions, definitionsOf, Location } from "./definitions.ts"
import { copyFolder, renameAndReport, report, send, sendByRename } from "./deliveries.ts"
import { insideHandler } from "./insideHandler.ts"
import { read, remoteSource, stream } from "./reading.ts"
import { type Access, type Borrow, type Connect, type Remote, toSftpError, useFor } from "./remote.ts"
import { putAway } from "../watch/putAway.ts"
import { lookFailed } from "../watch/failure.ts"
import { scan } from "../watch/scan.ts"
import { watchedFileOf, watchedSource } from "../watch/watchedFile.ts"

/** Runs one attempt of an activity. */
type Run<A> =
  A extends Pick<Callable<infer P, infer S, SftpError, infer C>, "implement">
    ? (payload: P, access: Access, attempt: Attempt<C>) => Effect.Effect<S, unknown, Executor | Scope.Scope>
    : never

/** Runs an operation that moves no file, on a shared connection. */
const briefly =
  <P, C, S>(run: (remote: Remote, payload: P, attempt: Attempt<C>) => Effect.Effect<S, FileError>) =>
  (payload: P, { borrow }: Access, attempt: Attempt<C>) =>
    Effect.flatMap(borrow("small"), (remote) => run(remote, payload, attempt))

/** What each activity does. */
const implementations: { readonly [Name in keyof Definitions]: Run<Definitions[Name]> } = {
  read,
  stream,
  write({ content, destination }, access, attempt) {
    const bytes = bytesOf(content)
    const target = access.borrow(useFor(bytes.length, destination.window))
    return send(access, attempt, { source: bytesSource(bytes), isSourceLocal: true, target, destination })
  },
  writeStream: ({ content, destination }, access, attempt) =>
    send(access, attempt, { source: streamSource(content), target: access.borrow("stream"), destination }),
  upload({ destination, from }, access, attempt) {
    const info = Effect.flatMap(localVolume, (disk) => ifAllowed(disk.stat(from)))
    const target = Effect.flatMap(info, (found) => access.borrow(useFor(found?.size, destination.window)))
    return send(access, attempt, { source: fileSource(localVolume, from), isSourceLocal: true, target, destination })
  },
  copy: ({ destination, from }, access, attempt) =>
    Effect.flatMap(sourceAt(from, { beat: attempt.heartbeat(), to: destination.to }), (source) =>
      send(access, attempt, { source, target: access.borrow("large"), destination })
    ),
  download: Effect.fnUntraced(function* ({ destination, expected, from }, access, attempt) {
    const source = remoteSource(access, from, { expected, window: destination.window })
    const [target, reporter] = [yield* localVolume, (yield* access.audit)?.("download", from)]
    return yield* deliver({ source, target, destination, attempt, onProgress: access.onProgress, reporter })
  }),
  uploadFolder: (...call) => copyFolder("upload", ...call),
  downloadFolder: (...call) => copyFolder("download", ...call),
  sendByRename,
  list: briefly((remote, listing, attempt) =>
    Effect.map(list(remote, listing, attempt.heartbeat()), (entries) =>
      entries.map(({ permissions: _, ...entry }) => entry)
    )
  ),
  stat: briefly((remote, { path }) => Effect.map(remote.stat(path), (info) => (info ? toFileInfo(info) : null))),
  remove: (removal, { borrow, watchedAt }, attempt) =>
    Effect.flatMap(borrow("small"), (remote) => remove(remote, removal, attempt, watchedAt(removal.path))),
  rename: renameAndReport,
  makeDirectory: briefly((remote, { path }) => remote.makeDirectory(path)),
  scan: (request, { borrow }, attempt) =>
    Effect.mapError(
      Effect.flatMap(borrow("small"), (remote) => scan(remote, request, attempt.heartbeat())),
      (error) => lookFailed(request, error, attempt.number)
    ),
  putAway: briefly(putAway),
  report,
  discardRemote: briefly(discard),
  discardRemoteFolder: briefly(discardFolder),
  discardLocal: (leftovers) => Effect.flatMap(localVolume, (disk) => discard(disk, leftovers)),
  discardLocalFolder: (leftovers) => Effect.flatMap(localVolume, (disk) => discardFolder(disk, leftovers))
}

const decodeLocation = Schema.decodeUnknownSync(Location)

/** The handlers of an SFTP or S3 client, over any way of reaching its server. */
export const handlersOf = (name: string, connect: Connect): ReadonlyArray<Handler> => {
  const activities = definitionsOf(name)
  const operations = Record.collect(implementations, (operation, implementation) => {
    // The table's type has paired each activity with its function, which a loop cannot express.
    const activity = activities[operation] as Pick<
      Callable<{ tenant?: string }, unknown, SftpError, unknown>,
      "implement"
    >
    const run = implementation as Run<typeof activity>
    return activity.implement((payload, attempt) => {
      // Which options apply is known only once there is a connection, and no byte moves before that.
      let onProgress: OnProgress | undefined
      const borrow: Borrow = (use, beat = attempt.heartbeat()) =>
        Effect.map(connect({ use, beat, operation, tenant: payload.tenant }), (remote) => {
          onProgress = remote.onProgress
          return remote
        })
      const access: Access = {
        borrow,
        onProgress: (progress) => onProgress?.(progress),
        audit: Effect.map(
          Effect.suspend(() => connect.onTransferOf?.(payload.tenant) ?? Effect.undefined),
          (onTransfer) => onTransfer && auditOf(onTransfer, { client: name, tenant: payload.tenant ?? null }, attempt)
        ),
        watchedAt: (path) => watchedFileOf(attempt.run?.labels, { client: name, tenant: payload.tenant, path })
      }
      return Effect.mapError(
        insideHandler(name, operation, payload, attempt, (asked) => run(asked, access, attempt)),
        (error) => (error instanceof FileError ? toSftpError(error) : error)
      )
    })
  })
  const file = defineFile(name).implement(({ location, tenant }, { run }) => {
    const { path, ...options } = decodeLocation(location)
    const watched = watchedFileOf(run?.labels, { client: name, tenant, path })
    return Effect.succeed(({ beat }) =>
      watchedSource(connect({ use: "stream", beat, operation: "read", tenant }), path, options, watched)
    )
  })
  return [...operations, file]
}
