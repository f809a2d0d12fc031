import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Activity } from "../../runtime/model/activity.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import { bytesOf, type Content, decodeAs, defaultMaxBytes } from "../content.ts"
import { discard } from "../transfer/checkpoint.ts"
import { deliver, type OnProgress } from "../transfer/deliver.ts"
import { localVolume } from "../transfer/localVolume.ts"
import { bytesSource, fileSource } from "../transfer/sources.ts"
import { FileError } from "../transfer/Volume.ts"
import { remove, rename } from "./changes.ts"
import { definitionsOf } from "./definitions.ts"
import { list } from "./list.ts"
import { type Connect, type Remote, toSftpError } from "./remote.ts"

type Connection = Effect.Effect<Remote, FileError, Scope.Scope>

const invalid = (path: string, code: string, problem: string): FileError =>
  new FileError({ category: "VALIDATION", code, path, message: `${JSON.stringify(path)} ${problem}` })

const read = Effect.fnUntraced(function* (
  { encoding, maxBytes = defaultMaxBytes, path }: { path: string; encoding: string | null; maxBytes?: number },
  connection: Connection,
  attempt: Attempt<never>
): Effect.fn.Return<Content, FileError, Scope.Scope> {
  const checkSize = (size: number): Effect.Effect<void, FileError> =>
    size <= maxBytes
      ? attempt.heartbeat()
      : Effect.fail(invalid(path, "TOO_LARGE", `has more than ${maxBytes} bytes. Use download, or raise maxBytes.`))
  const { pieces, total = 0 } = yield* fileSource(connection, path)(undefined, Infinity)
  yield* checkSize(total)
  const all = yield* Stream.runCollect(Stream.tap(pieces, (piece) => checkSize(piece.position + piece.bytes.length)))
  const bytes = Bytes.concat(all.map((piece) => piece.bytes))
  if (encoding === null) return { bytes }
  return yield* Effect.try({
    try: () => ({ text: decodeAs(encoding, bytes, true) }),
    catch: () => invalid(path, "NOT_TEXT", `is not text in ${encoding}. Pass its encoding, or as: "bytes".`)
  })
})

/** The handlers of an SFTP client, over any way of reaching its server. */
export const handlersOf = (
  name: string,
  connect: Connect,
  onProgress: OnProgress | undefined
): ReadonlyArray<Handler> => {
  const activities = definitionsOf(name)
  const handle = <P, S, C>(
    activity: Activity<P, S, unknown, C>,
    run: (payload: P, connection: Connection, attempt: Attempt<C>) => Effect.Effect<S, FileError, Scope.Scope>
  ): Handler =>
    activity.implement((payload, attempt) =>
      Effect.mapError(
        run(payload, connect(attempt.heartbeat(), activity.name.slice(name.length + 1)), attempt),
        toSftpError
      )
    )

  return [
    handle(activities.read, read),
    handle(activities.write, ({ content, destination }, target, attempt) =>
      deliver({ source: bytesSource(bytesOf(content)), target, destination, attempt, onProgress })
    ),
    handle(activities.upload, ({ destination, from }, target, attempt) =>
      deliver({ source: fileSource(localVolume, from), target, destination, attempt, onProgress })
    ),
    handle(activities.download, ({ destination, from }, connection, attempt) =>
      Effect.flatMap(localVolume, (target) =>
        deliver({ source: fileSource(connection, from, destination.window), target, destination, attempt, onProgress })
      )
    ),
    handle(activities.list, (listing, connection, attempt) =>
      Effect.flatMap(connection, (remote) => list(remote, listing, attempt.heartbeat()))
    ),
    handle(activities.stat, ({ path }, connection) =>
      Effect.flatMap(connection, (remote) => Effect.map(remote.stat(path), (info) => info ?? null))
    ),
    handle(activities.remove, ({ path }, connection, attempt) =>
      Effect.flatMap(connection, (remote) => remove(remote, path, attempt))
    ),
    handle(activities.rename, (paths, connection, attempt) =>
      Effect.flatMap(connection, (remote) => rename(remote, paths, attempt))
    ),
    handle(activities.makeDirectory, ({ path }, connection) =>
      Effect.flatMap(connection, (remote) => remote.makeDirectory(path))
    ),
    handle(activities.discardRemote, (leftovers, connection) =>
      Effect.flatMap(connection, (remote) => discard(remote, leftovers))
    ),
    handle(activities.discardLocal, (leftovers) => Effect.flatMap(localVolume, (disk) => discard(disk, leftovers)))
  ]
}
