import * as Bytes from "effect/Bytes"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type Bucket, type ObjectInfo, sourceChanged } from "../activities/s3/Bucket.ts"
import { fileExists } from "../activities/transfer/move.ts"
import type { Metadata } from "../activities/transfer/objects/Uploads.ts"
import { FileError, noSuchFile } from "../activities/transfer/Volume.ts"
import { shortHash } from "../internal/ids.ts"

interface Unfinished {
  readonly key: string
  readonly metadata: Metadata
  readonly parts: Array<Uint8Array>
}

/** A bucket's objects and unfinished uploads, in memory. */
export class MemoryBucket implements Bucket {
  readonly honoursConditions = true
  readonly objects = new Map<string, ObjectInfo & { readonly bytes: Uint8Array }>()
  readonly uploads = new Map<string, Unfinished>()
  #lastId = 0

  put(key: string, bytes: Uint8Array, modifiedAt: number, metadata: Metadata = {}): void {
    this.objects.set(key, { ...metadata, bytes, size: bytes.length, modifiedAt, etag: shortHash(bytes) })
  }

  readonly head: Bucket["head"] = (key) => Effect.sync(() => this.objects.get(key))

  readonly get: Bucket["get"] = (key, etag, offset) =>
    Effect.suspend(() => {
      const found = this.objects.get(key)
      if (found?.etag !== etag) return Effect.fail(found ? sourceChanged(key) : noSuchFile(key))
      const chunks = [found.bytes.subarray(offset)]
      return Effect.succeed(Effect.sync(() => chunks.pop()))
    })

  readonly list: Bucket["list"] = (prefix) =>
    Effect.sync(() => {
      const below = [...this.objects].filter(([key]) => key.startsWith(prefix))
      const folderOf = (key: string): string => key.slice(0, key.indexOf("/", prefix.length) + 1)
      return {
        objects: below.flatMap(([key, { etag, modifiedAt, size }]) =>
          folderOf(key) ? [] : { key, etag, modifiedAt, size }
        ),
        prefixes: [...new Set(below.flatMap(([key]) => folderOf(key) || []))],
        next: undefined
      }
    })

  readonly remove: Bucket["remove"] = (key, etag) =>
    Effect.sync(() => {
      if (etag === undefined || etag === this.objects.get(key)?.etag) this.objects.delete(key)
    })

  readonly begin: Bucket["begin"] = (key, metadata) =>
    Effect.sync(() => {
      this.uploads.set(String(++this.#lastId), { key, metadata, parts: [] })
      return String(this.#lastId)
    })

  readonly putPart: Bucket["putPart"] = (key, id, { bytes, number }) =>
    Effect.map(this.#upload(key, id), ({ parts }) => shortHash((parts[number - 1] = bytes.slice())))

  readonly listParts: Bucket["listParts"] = (key, id) =>
    Effect.map(this.#upload(key, id), ({ parts }) => Array.from(parts, (part) => (part ? shortHash(part) : "")))

  readonly complete: Bucket["complete"] = (key, id, etags, overwrite) =>
    Effect.flatMap(this.#upload(key, id), ({ metadata, parts }) =>
      Effect.andThen(
        this.#write(key, Bytes.concat(parts.slice(0, etags.length)), metadata, overwrite),
        this.abort(key, id)
      )
    )

  readonly abort: Bucket["abort"] = (_, id) => Effect.sync(() => void this.uploads.delete(id))

  readonly putEmpty: Bucket["putEmpty"] = (key, metadata, overwrite) =>
    this.#write(key, new Uint8Array(), metadata, overwrite)

  #write(key: string, bytes: Uint8Array, metadata: Metadata, overwrite: boolean): Effect.Effect<void, FileError> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) =>
      this.objects.has(key) && !overwrite ? fileExists(key) : Effect.succeed(this.put(key, bytes, now, metadata))
    )
  }

  #upload(key: string, id: string): Effect.Effect<Unfinished, FileError> {
    const message = `The upload of ${JSON.stringify(key)} does not exist.`
    return Effect.suspend(() =>
      this.uploads.has(id)
        ? Effect.succeed(this.uploads.get(id)!)
        : Effect.fail(new FileError({ category: "NOT_FOUND", code: "NO_SUCH_UPLOAD", path: key, message }))
    )
  }
}
