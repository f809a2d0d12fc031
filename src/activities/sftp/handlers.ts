import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Callable } from "../../runtime/model/activity.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import type { Handler } from "../../runtime/model/handler.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { bytesOf, type Content, decodeAs, defaultMaxBytes } from "../content.ts"
import { discard } from "../transfer/checkpoint.ts"
import { deliver, type OnProgress } from "../transfer/deliver.ts"
import { localVolume } from "../transfer/localVolume.ts"
import { bytesSource, fileSource } from "../transfer/sources.ts"
import { FileError } from "../transfer/Volume.ts"
import { remove, rename } from "./changes.ts"
import { type Definitions, definitionsOf } from "./definitions.ts"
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

/** Runs one attempt of an activity. It connects by running `connection`, if it needs the server. */
type Run<A> =
  A extends Pick<Callable<infer P, infer S, SftpError, infer C>, "implement">
    ? (payload: P, connection: Connection, attempt: Attempt<C>) => Effect.Effect<S, FileError, Scope.Scope>
    : never

/** What each activity does. */
const implementations = (
  onProgress: OnProgress | undefined
): { readonly [Name in keyof Definitions]: Run<Definitions[Name]> } => ({
  read,
  write: ({ content, destination }, target, attempt) =>
    deliver({ source: bytesSource(bytesOf(content)), target, destination, attempt, onProgress }),
  upload: ({ destination, from }, target, attempt) =>
    deliver({ source: fileSource(localVolume, from), target, destination, attempt, onProgress }),
  download: ({ destination, from }, connection, attempt) =>
    Effect.flatMap(localVolume, (target) =>
      deliver({ source: fileSource(connection, from, destination.window), target, destination, attempt, onProgress })
    ),
  list: (listing, connection, attempt) =>
    Effect.flatMap(connection, (remote) => list(remote, listing, attempt.heartbeat())),
  stat: ({ path }, connection) =>
    Effect.flatMap(connection, (remote) => Effect.map(remote.stat(path), (info) => info ?? null)),
  remove: ({ path }, connection, attempt) => Effect.flatMap(connection, (remote) => remove(remote, path, attempt)),
  rename: (paths, connection, attempt) => Effect.flatMap(connection, (remote) => rename(remote, paths, attempt)),
  makeDirectory: ({ path }, connection) => Effect.flatMap(connection, (remote) => remote.makeDirectory(path)),
  discardRemote: (leftovers, connection) => Effect.flatMap(connection, (remote) => discard(remote, leftovers)),
  discardLocal: (leftovers) => Effect.flatMap(localVolume, (disk) => discard(disk, leftovers))
})

/** The handlers of an SFTP client, over any way of reaching its server. */
export const handlersOf = (
  name: string,
  connect: Connect,
  onProgress: OnProgress | undefined
): ReadonlyArray<Handler> => {
  const activities = definitionsOf(name)
  return Record.collect(implementations(onProgress), (operation, implementation) => {
    // The table's type has paired each activity with its function, which a loop cannot express.
    const activity = activities[operation] as Callable<unknown, unknown, SftpError, unknown>
    const run = implementation as Run<typeof activity>
    return activity.implement((payload, attempt) =>
      Effect.mapError(run(payload, connect(attempt.heartbeat(), operation), attempt), toSftpError)
    )
  })
}
