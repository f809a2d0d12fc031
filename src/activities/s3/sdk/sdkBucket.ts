// A bucket's requests, through the AWS SDK.
import * as Sdk from "@aws-sdk/client-s3"
import * as Effect from "effect/Effect"
import { createHash } from "node:crypto"
import { Readable } from "node:stream"
import { defined } from "../../../internal/options.ts"
import { fileExists } from "../../transfer/move.ts"
import type { Metadata } from "../../transfer/objects/Uploads.ts"
import { type FileError, ifFound, isRefusal } from "../../transfer/Volume.ts"
import { type Bucket, type Page, sourceChanged } from "../Bucket.ts"
import type { Connection } from "./client.ts"
import { brokenReply, hasCorrectedClock, toFileError, unconfirmed } from "./errors.ts"

/** Runs a request on a tenant's connection, and again on a new one if its credentials have changed. */
export type WithConnection = <A>(
  work: (connection: Connection) => Effect.Effect<A, FileError>
) => Effect.Effect<A, FileError>

type Send<A> = (
  client: Sdk.S3Client,
  at: { Bucket: string; Key: string },
  how: { abortSignal: AbortSignal }
) => Promise<A>

const toHeaders = ({ copyOf, mark }: Metadata): Record<string, string> =>
  defined({ "pulse-delivery": mark, "pulse-copy-of": copyOf })

const md5 = (bytes: Uint8Array): string => createHash("md5").update(bytes).digest("base64")

/** Runs `instead` if a conditional request fails its condition. */
const ifUnmet = (instead: Effect.Effect<void, FileError>) => (request: Effect.Effect<unknown, FileError>) =>
  Effect.catchIf(
    Effect.asVoid(request),
    ({ code }) => code === "PRECONDITION_FAILED",
    () => instead
  )

/** A part goes out in slices, so that a slow link shows progress. */
function* slicesOf(bytes: Uint8Array, onSlice: () => void): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += 256 * 1024) {
    onSlice()
    yield bytes.subarray(at, at + 256 * 1024)
  }
}

/**
 * Reads one page of a listing. XML cannot hold every key, so the request asks for URL-encoded keys, and `EncodingType`
 * says whether the server complied.
 */
const toPage = (reply: Sdk.ListObjectsV2CommandOutput): Page => {
  const decode = (text = ""): string =>
    reply.EncodingType === "url" ? new URLSearchParams(`key=${text.replaceAll("&", "%26")}`).get("key")! : text
  return {
    objects: (reply.Contents ?? []).map(({ ETag = "", Key, LastModified, Size = 0 }) => ({
      key: decode(Key),
      size: Size,
      modifiedAt: LastModified?.getTime() ?? 0,
      etag: ETag
    })),
    prefixes: (reply.CommonPrefixes ?? []).map(({ Prefix }) => decode(Prefix)),
    next: reply.IsTruncated ? reply.NextContinuationToken : undefined
  }
}

/** The bucket of a connection. */
export const sdkBucket = (first: Connection, withConnection: WithConnection): Bucket => {
  const request = <A>(action: string, Key: string, send: Send<A>): Effect.Effect<A, FileError> =>
    withConnection((connection) =>
      Effect.tryPromise({
        try: (abortSignal) => send(connection.client, { Bucket: connection.options.bucket, Key }, { abortSignal }),
        catch: (error) => toFileError(connection, action, Key, error)
      })
    )

  const sendsConditions = first.options.conditionalWrites !== false
  const unlessAsked = (overwrite: boolean): { IfNoneMatch?: string } =>
    overwrite || !sendsConditions ? {} : { IfNoneMatch: "*" }

  /**
   * Finds out why a `HEAD` failed, since its reply has no body. This sends a listing, and fails if the listing's error
   * has one of these codes.
   */
  const failFor = (...codes: Array<string>): Effect.Effect<unknown, FileError> =>
    request("list", "", (client, { Bucket }, how) =>
      client.send(new Sdk.ListObjectsV2Command({ Bucket, MaxKeys: 1, Prefix: ".pulse-" }), how)
    ).pipe(
      Effect.catchIf(
        (error) => isRefusal(error) && !codes.includes(error.code),
        () => Effect.void
      )
    )

  const checkBucket = Effect.suspend(() =>
    first.isBucketChecked
      ? Effect.void
      : Effect.map(failFor("NO_SUCH_BUCKET"), () => void (first.isBucketChecked = true))
  )

  const lookAt = (key: string): Effect.Effect<Sdk.HeadObjectCommandOutput, FileError> => {
    const look = request("look at", key, (client, at, how) => {
      const send = () => client.send(new Sdk.HeadObjectCommand(at), how)
      return send().catch((error) => (hasCorrectedClock(error) ? send() : Promise.reject(error)))
    })
    // An expired token gets a 400. The failed listing makes the handler read its credentials again, so a second `HEAD`
    // may succeed.
    return Effect.catch(look, (error) => {
      if (error.code === "HTTP_400") return Effect.andThen(failFor("LOGIN_FAILED", "WRONG_REGION"), look)
      // A wrong secret gets the same 403 as a missing permission.
      const checkLogin = error.code === "PERMISSION_DENIED" ? failFor("LOGIN_FAILED") : Effect.void
      return Effect.andThen(checkLogin, Effect.fail(error))
    })
  }

  return {
    honoursConditions: first.options.conditionalWrites ?? first.options.endpoint === undefined,
    head: Effect.fnUntraced(function* (key) {
      const reply = yield* ifFound(lookAt(key))
      if (reply === undefined) return yield* Effect.as(checkBucket, undefined)
      const { ContentLength: size, ETag: etag, LastModified, Metadata: metadata = {} } = reply
      if (size === undefined || etag === undefined) return yield* brokenReply(key, "has no size or no ETag")
      const [mark, copyOf] = [metadata["pulse-delivery"], metadata["pulse-copy-of"]]
      return { size, etag, modifiedAt: LastModified?.getTime() ?? 0, mark, copyOf }
    }),
    get: Effect.fnUntraced(function* (key, etag, offset) {
      const range = offset === 0 ? {} : { Range: `bytes=${offset}-` }
      const reply = yield* request("read", key, (client, at, how) =>
        client.send(new Sdk.GetObjectCommand({ ...at, ...range, IfMatch: etag }), how)
      ).pipe(Effect.mapError((error) => (error.code === "PRECONDITION_FAILED" ? sourceChanged(key) : error)))
      const body = reply.Body as Readable
      yield* Effect.addFinalizer(() => Effect.sync(() => body.destroy()))
      // A server may ignore either header.
      if (reply.ETag !== etag) return yield* sourceChanged(key)
      if (offset > 0 && !reply.ContentRange?.startsWith(`bytes ${offset}-`))
        return yield* brokenReply(key, `does not start at byte ${offset}`)
      const chunks: AsyncIterator<Uint8Array, undefined> = body[Symbol.asyncIterator]()
      return Effect.tryPromise({
        try: () => chunks.next().then(({ value }) => value),
        catch: (error) => toFileError(first, "read", key, error)
      })
    }),
    list: Effect.fnUntraced(function* (Prefix, ContinuationToken) {
      const asked = { Prefix, ContinuationToken, Delimiter: "/", EncodingType: "url" } as const
      const reply = yield* request("list", Prefix, (client, { Bucket }, how) =>
        client.send(new Sdk.ListObjectsV2Command({ Bucket, ...asked }), how)
      )
      const page = toPage(reply)
      const isEndless = reply.IsTruncated && (!page.next || page.next === ContinuationToken)
      if (reply.Name === undefined) return yield* brokenReply(Prefix, "is no listing")
      return isEndless ? yield* brokenReply(Prefix, "is cut short, and names no next page") : page
    }),
    remove: (key, etag) =>
      request("remove", key, (client, at, how) =>
        client.send(new Sdk.DeleteObjectCommand({ ...at, IfMatch: sendsConditions ? etag : undefined }), how)
      ).pipe(ifUnmet(Effect.void)),
    begin: (key, metadata) =>
      request("begin the upload of", key, (client, at, how) =>
        client.send(new Sdk.CreateMultipartUploadCommand({ ...at, Metadata: toHeaders(metadata) }), how)
      ).pipe(
        Effect.flatMap(({ UploadId }) => (UploadId ? Effect.succeed(UploadId) : brokenReply(key, "has no upload's id")))
      ),
    putPart: Effect.fnUntraced(function* (key, UploadId, { beat, bytes, number }) {
      const run = Effect.runForkWith(yield* Effect.context())
      const part = { UploadId, PartNumber: number, ContentLength: bytes.length, ContentMD5: md5(bytes) }
      const { ETag } = yield* request(`send part ${number} of`, key, (client, at, how) => {
        const Body = Readable.from(
          slicesOf(bytes, () => run(beat)),
          { objectMode: false }
        )
        return client.send(new Sdk.UploadPartCommand({ ...at, ...part, Body }), how)
      })
      return ETag ?? (yield* brokenReply(key, "has no ETag"))
    }),
    listParts: Effect.fnUntraced(function* (key, UploadId) {
      const etags: Array<string> = []
      for (;;) {
        const before = etags.length
        const asked = { UploadId, PartNumberMarker: before === 0 ? undefined : String(before) }
        const { IsTruncated, Parts = [] } = yield* request("list the parts of", key, (client, at, how) =>
          client.send(new Sdk.ListPartsCommand({ ...at, ...asked }), how)
        )
        for (const { ETag = "", PartNumber } of Parts) if (PartNumber === etags.length + 1) etags.push(ETag)
        if (!IsTruncated || etags.length === before) return etags
      }
    }),
    complete(key, UploadId, etags, overwrite) {
      const Parts = etags.map((ETag, index) => ({ ETag, PartNumber: index + 1 }))
      const asked = { UploadId, MultipartUpload: { Parts }, ...unlessAsked(overwrite) }
      return request("complete", key, (client, at, how) =>
        client.send(new Sdk.CompleteMultipartUploadCommand({ ...at, ...asked }), how)
      ).pipe(
        // Some versions of Ceph leave the ETag empty.
        Effect.tap(({ ETag, Location }) =>
          (ETag ?? Location) === undefined ? Effect.fail(unconfirmed(key)) : Effect.void
        ),
        ifUnmet(Effect.fail(fileExists(key)))
      )
    },
    abort: (key, UploadId) =>
      request("abort the upload of", key, (client, at, how) =>
        client.send(new Sdk.AbortMultipartUploadCommand({ ...at, UploadId }), how)
      ).pipe(Effect.asVoid),
    putEmpty(key, metadata, overwrite) {
      const Body = new Uint8Array()
      // A bucket with Object Lock refuses a write that has no checksum.
      const asked = { Body, ContentMD5: md5(Body), Metadata: toHeaders(metadata), ...unlessAsked(overwrite) }
      return request("write", key, (client, at, how) =>
        client.send(new Sdk.PutObjectCommand({ ...at, ...asked }), how)
      ).pipe(ifUnmet(Effect.fail(fileExists(key))))
    }
  }
}
