// Shows a bucket as the `Remote` that transfers, listings and watches work on.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as ScopedRef from "effect/ScopedRef"
import * as Stream from "effect/Stream"
import { shortHash } from "../../internal/ids.ts"
import { defined } from "../../internal/options.ts"
import type { Remote } from "../sftp/remote.ts"
import type { Uploads } from "../transfer/objects/Uploads.ts"
import { FileError, type FileVersion, isVersion, noSuchFile, type OpenFile, type Stat } from "../transfer/Volume.ts"
import { type Bucket, type Download, longerThanStated, type ObjectInfo } from "./Bucket.ts"
import { objectKeyOf, prefixOf } from "./keys.ts"

const unsupported = (path: string): Effect.Effect<never, FileError> =>
  Effect.fail(
    new FileError({
      category: "UNSUPPORTED",
      code: "OP_UNSUPPORTED",
      path,
      message: `A bucket cannot rename ${JSON.stringify(path)}, or change it in place.`
    })
  )

/** A listing has milliseconds and a `HEAD` has seconds. An ETag is hashed, since a label has little room for it. */
const toStat = ({ copyOf, etag, mark, modifiedAt, size }: ObjectInfo): Stat => ({
  type: "file",
  size,
  modifiedAt: modifiedAt - (modifiedAt % 1000),
  etag: shortHash(etag.replaceAll('"', "")),
  ...defined({ mark, copyOf })
})

/** Reads one version of an object. Reads that follow each other share one request, so they must come one at a time. */
const openToRead = Effect.fnUntraced(function* (bucket: Bucket, path: string) {
  const key = yield* objectKeyOf(path)
  const { etag, size } = (yield* bucket.head(key)) ?? (yield* noSuchFile(path))
  const download = yield* ScopedRef.make((): Download => Effect.undefined)
  let at: number | undefined
  let rest: Uint8Array = new Uint8Array()
  const read = Effect.fnUntraced(function* (into: Uint8Array, position: number) {
    if (position >= size) return 0
    if (position !== at) {
      yield* ScopedRef.set(download, bucket.get(key, etag, position))
      rest = new Uint8Array()
    }
    at = undefined
    const next = yield* ScopedRef.get(download)
    while (rest.length === 0) {
      const chunk = yield* next
      if (chunk === undefined) return 0
      const end = position + chunk.length
      if (end > size || (end === size && (yield* next) !== undefined)) return yield* longerThanStated(key, size)
      rest = chunk
    }
    const bytes = rest.subarray(0, into.length)
    into.set(bytes)
    rest = rest.subarray(bytes.length)
    at = position + bytes.length
    return bytes.length
  })
  const file: OpenFile = { read, write: () => unsupported(path), finish: () => unsupported(path), close: Effect.void }
  return file
})

/**
 * Removes an object, unless it is not the given `version`. The key is checked first, because a bucket also confirms the
 * removal of a missing object.
 */
const remove = Effect.fnUntraced(function* (bucket: Bucket, path: string, version?: FileVersion) {
  const key = yield* objectKeyOf(path)
  const found = (yield* bucket.head(key)) ?? (yield* noSuchFile(path))
  if (version === undefined || isVersion(toStat(found), version)) yield* bucket.remove(key, version && found.etag)
})

const entries = (bucket: Bucket, prefix: string): ReturnType<Remote["entries"]> => {
  // rclone repeats its prefixes on each page.
  const seen = new Set<string>()
  const toFolder = (each: string): Array<Stat & { name: string }> =>
    seen.has(each)
      ? []
      : (seen.add(each), [{ type: "directory", size: 0, modifiedAt: 0, name: each.slice(prefix.length, -1) }])
  return Stream.paginate(undefined as string | undefined, (after) =>
    Effect.map(bucket.list(prefix, after), ({ next, objects, prefixes }) => [
      [
        ...objects.map((found) => ({ ...toStat(found), name: found.key.slice(prefix.length) })),
        ...prefixes.flatMap(toFolder)
      ],
      Option.fromUndefinedOr(next)
    ])
  )
}

const byKey =
  <Rest extends Array<unknown>, A>(request: (key: string, ...rest: Rest) => Effect.Effect<A, FileError>) =>
  (path: string, ...rest: Rest): Effect.Effect<A, FileError> =>
    Effect.flatMap(objectKeyOf(path), (key) => request(key, ...rest))

const uploadsOf = (bucket: Bucket): Uploads => ({
  honoursConditions: bucket.honoursConditions,
  begin: byKey(bucket.begin),
  putPart: byKey(bucket.putPart),
  listParts: byKey(bucket.listParts),
  complete: byKey(bucket.complete),
  abort: byKey(bucket.abort),
  putEmpty: byKey(bucket.putEmpty)
})

/** The `Remote` of a bucket. Its folders are the prefixes of its keys, so none has to be made. */
export const toRemote = (bucket: Bucket): Remote => ({
  isRemote: true,
  replacesAnything: false,
  requestSize: 256 * 1024,
  window: 1,
  uploads: uploadsOf(bucket),
  stat: (path) => Effect.map(byKey(bucket.head)(path), (found) => found && toStat(found)),
  open: (path, mode) => (mode === "read" ? openToRead(bucket, path) : unsupported(path)),
  entries: (path) => Stream.unwrap(Effect.map(prefixOf(path), (prefix) => entries(bucket, prefix))),
  remove: (path, version) => remove(bucket, path, version),
  removeDirectory: (path) => remove(bucket, path),
  makeDirectory: () => Effect.void,
  realPath: (path) => Effect.map(prefixOf(path), (prefix) => `/${prefix.slice(0, -1)}`),
  rename: unsupported,
  replace: unsupported,
  setModifiedAt: unsupported,
  setPermissions: unsupported,
  disconnect: Effect.void
})
