/** Stands in for an S3 bucket, with its objects in memory. Keys, `overwrite` and retries work as for real. */
import { bytesOf, toContent } from "../activities/content.ts"
import { toRemote } from "../activities/s3/bucketRemote.ts"
import type { S3 } from "../activities/s3/S3.ts"
import type { Handler } from "../runtime/model/handler.ts"
import { type FakeServer, fakeServer, tenantsHandler } from "./fakeServer.ts"
import { MemoryBucket } from "./MemoryBucket.ts"
import type { Failure, Options } from "./TestSftp.ts"

export type { Failure, Options } from "./TestSftp.ts"

/** One fake bucket. */
export interface TestS3 {
  /** The handler for a client. It serves every tenant alike. */
  readonly implement: (client: S3, options?: Options) => Handler
  readonly put: (key: string, content: string | Uint8Array) => void
  /** An object's content as UTF-8 text, if it is there. */
  readonly text: (key: string) => string | undefined
  readonly bytes: (key: string) => Uint8Array | undefined
  /** The keys of all objects, sorted. */
  readonly keys: () => ReadonlyArray<string>
  /** Makes the next attempts fail. Several calls queue up. */
  readonly failNext: (failure?: Failure) => void
}

const servers = new WeakMap<TestS3, FakeServer>()

const toKey = (path: string): string => path.replace(/^\//, "")

/**
 * Makes a bucket with these objects.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import * as S3 from "effect-pulse/S3"
 * import { TestEngine, TestS3 } from "effect-pulse/testing"
 *
 * const Drop = S3.make("drop")
 * const bucket = TestS3.make({ "in/a.csv": "id,amount" })
 *
 * const read = TestEngine.run(Drop.read({ path: "in/a.csv" }))
 * await Effect.runPromise(Effect.provide(read, TestEngine.layer([bucket.implement(Drop)]))) // "id,amount"
 * ```
 */
export const make = (objects: Readonly<Record<string, string | Uint8Array>> = {}): TestS3 => {
  const memory = new MemoryBucket()
  const server = fakeServer(toRemote(memory))
  const bytes: TestS3["bytes"] = (key) => memory.objects.get(toKey(key))?.bytes
  const bucket: TestS3 = {
    implement: (client, options) => server.handlerFor(client.name, options),
    put: (key, content) => memory.put(toKey(key), bytesOf(toContent(content)), server.now()),
    text: (key) => bytes(key) && new TextDecoder().decode(bytes(key)),
    bytes,
    keys: () => [...memory.objects.keys()].sort(),
    failNext: server.failNext
  }
  for (const [key, content] of Object.entries(objects)) bucket.put(key, content)
  servers.set(bucket, server)
  return bucket
}

/** The handler for a client whose tenants have buckets of their own. As for real, each call must name its tenant. */
export const implement = (client: S3, bucketOf: (tenant: string) => TestS3, options?: Options): Handler =>
  tenantsHandler(client.name, (tenant) => servers.get(bucketOf(tenant))!, options)
