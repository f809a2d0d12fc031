// Sends a source as the parts of a multipart upload, carrying on from the checkpoint where that is provably right.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { uniqueId } from "../../../internal/ids.ts"
import { defined } from "../../../internal/options.ts"
import type { Checkpoint } from "../checkpoint.ts"
import { addToChecksum, type Piece } from "../copy.ts"
import { ResumeFailed } from "../resume.ts"
import { newSha256 } from "../sha256.ts"
import type { OpenSource } from "../sources.ts"
import type { Delivery, Transfer } from "../Transfer.ts"
import { FileError, ifAllowed } from "../Volume.ts"
import { abortUpload } from "./abort.ts"
import { largestObject, partsInFlight, toParts } from "./parts.ts"
import { isUploadGone, type Upload, type Uploads } from "./Uploads.ts"

/** How much of a source is asked for at once. */
const pieceSize = 1024 * 1024

/** How many of the bytes before a resume the source has to give again. */
const tailSize = 16 * 1024

/**
 * S3 fails a share of all requests, so thousands of parts would use up any policy's retries. A failed part is still in
 * memory, and its source may not give it again. So the same attempt resends the part, for up to 1.5 seconds.
 */
const resending = {
  times: 4,
  schedule: Schedule.exponential("100 millis"),
  while: ({ category }: FileError) => ["NETWORK", "SERVICE_UNAVAILABLE", "RATE_LIMITED"].includes(category)
}

const addEtag = (checksum: number, etag: string): number =>
  addToChecksum(checksum, new TextEncoder().encode(etag.replaceAll('"', "")))

/** The ETags of the parts that a checkpoint counts, if the server lists exactly those. */
export const ownParts = (listed: ReadonlyArray<string>, upload: Upload): ReadonlyArray<string> | undefined => {
  const etags = listed.slice(0, upload.parts)
  return etags.length === upload.parts && etags.reduce(addEtag, 0) === upload.etags ? etags : undefined
}

/** Asks for another try in the same attempt, from the first byte. */
export const startOver = (transfer: Transfer): Effect.Effect<never, ResumeFailed> =>
  Effect.andThen(transfer.discardProgress(), Effect.fail(new ResumeFailed()))

/**
 * A resumed source's pieces after the stored parts. The upload starts over unless the bytes that the source gives
 * again, all of them or only the tail, match the stored checksum.
 */
const afterStored = <E>(transfer: Transfer, source: OpenSource<E>): Stream.Stream<Piece, E | ResumeFailed> => {
  const { bytes: end, checksum: ofAll, upload } = transfer.checkpoint!
  const expected = source.offset === 0 ? ofAll : upload!.tail
  let [left, checksum] = [end - source.offset, 0]
  const withoutStored = (piece: Piece): Effect.Effect<Piece, ResumeFailed> => {
    if (left === 0) return Effect.succeed(piece)
    const again = piece.bytes.subarray(0, left)
    checksum = addToChecksum(checksum, again)
    if ((left -= again.length) === 0 && checksum !== expected) return startOver(transfer)
    return Effect.succeed({ ...piece, bytes: piece.bytes.subarray(again.length) })
  }
  return Stream.mapEffect(source.pieces, withoutStored).pipe(
    Stream.onEnd(Effect.suspend(() => (left === 0 ? Effect.void : startOver(transfer))))
  )
}

/** Aborts the earlier upload, which an abandoned attempt may still be writing to, and stores the ids of a new one. */
const beginAnew = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  uploads: Uploads,
  { total, version, volume }: OpenSource<E>,
  copyOf: string | undefined
) {
  const { checkpoint: earlier, destination, tag } = transfer
  if (earlier?.upload) yield* abortUpload(uploads, destination.to, earlier.upload)
  const mark = `${tag}-${uniqueId(yield* Effect.context<never>())}`
  const generation = (earlier?.generation ?? 0) + 1
  const witness = yield* uploads.begin(destination.to, {})
  const id = yield* Effect.onError(uploads.begin(destination.to, { mark, copyOf }), () =>
    Effect.ignore(Effect.timeout(uploads.abort(destination.to, witness), "5 seconds"))
  )
  yield* transfer.save({
    bytes: 0,
    ...defined({ total, version, mayBeOnlyCopy: volume?.isRemote || undefined }),
    stage: "copying",
    tag,
    generation,
    since: generation,
    checksum: 0,
    upload: { id, mark, witness, parts: 0, etags: 0, tail: 0 }
  })
})

/** Sends the parts that follow the `stored` ones, and gives the ETags of all. */
const sendRest = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  uploads: Uploads,
  pieces: Stream.Stream<Piece, E>,
  stored: ReadonlyArray<string>
) {
  const { beat, destination } = transfer
  const { total, upload } = transfer.checkpoint!
  const etags = [...stored]
  const confirm = (bytes: Uint8Array, etag: string): Effect.Effect<void> => {
    const before: Checkpoint = transfer.checkpoint!
    const [parts, tail] = [etags.push(etag), addToChecksum(0, bytes.subarray(-tailSize))]
    const next = { ...upload!, parts, etags: addEtag(before.upload!.etags, etag), tail }
    const checksum = addToChecksum(before.checksum!, bytes)
    return transfer.confirm({ ...before, upload: next }, before.bytes + bytes.length, checksum)
  }
  yield* toParts(pieces, stored.length, total, beat).pipe(
    Stream.mapEffect(
      (part) =>
        Effect.map(Effect.retry(uploads.putPart(destination.to, upload!.id, { ...part, beat }), resending), (etag) => ({
          part,
          etag
        })),
      { concurrency: partsInFlight(total) }
    ),
    Stream.runForEach(({ etag, part }) => Effect.map(confirm(part.bytes, etag), part.done))
  )
  if (etags.length > 0) return etags
  // An empty object is one empty part. A server that refuses such a part gets the object in one request.
  const empty = { number: 1, bytes: new Uint8Array(), beat }
  const etag = yield* ifAllowed(uploads.putPart(destination.to, upload!.id, empty))
  yield* etag === undefined ? transfer.confirm(transfer.checkpoint!, 0) : confirm(empty.bytes, etag)
  return etags
})

/** Stores all of a source as parts, and gives their ETags. */
export const sendParts = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  { copyOf, isSourceLocal, source: open }: Delivery<E>,
  uploads: Uploads
): Effect.fn.Return<ReadonlyArray<string>, E | FileError | ResumeFailed, Scope.Scope> {
  const { checkpoint: earlier, destination, wantsSha256 } = transfer
  const { bytes = 0, upload, version } = earlier ?? {}
  const mayResume = upload !== undefined && bytes > 0 && version !== undefined && destination.resume !== false
  const listed = mayResume ? yield* ifAllowed(uploads.listParts(destination.to, upload.id)) : undefined
  const stored = listed && ownParts(listed, upload!)
  // Only the last part may be shorter than the tail, and then the source is not asked for that.
  const overlap = bytes === earlier?.total ? 0 : Math.min(bytes, tailSize)
  // A SHA-256 cannot be resumed, and a local file is cheap to check whole. In both cases the source is read from its
  // start, but stored parts are not sent again.
  const skips = stored !== undefined && !wantsSha256 && !isSourceLocal
  const opened = yield* open(skips ? { bytes, version: version!, overlap } : undefined, pieceSize, true)
  const sha256 = wantsSha256 ? newSha256() : undefined
  const source = { ...opened, pieces: Stream.map(opened.pieces, (piece) => (sha256?.update(piece.bytes), piece)) }
  if (source.total! > largestObject) {
    const message = `The source of ${JSON.stringify(destination.to)} has ${source.total} bytes, and an object can have ${largestObject}. Split it.`
    return yield* new FileError({ category: "VALIDATION", code: "TOO_LARGE", path: destination.to, message })
  }
  const resumes = stored !== undefined && (source.offset > 0 || source.version === version)
  if (!resumes) yield* beginAnew(transfer, uploads, source, copyOf)
  const pieces = resumes ? afterStored(transfer, source) : source.pieces
  const etags = yield* Effect.mapError(sendRest(transfer, uploads, pieces, resumes ? stored : []), (error) =>
    error instanceof FileError && isUploadGone(error) ? uploadLost(error) : error
  )
  if (sha256) yield* transfer.note({ ...transfer.checkpoint!, sha256: sha256.digest("hex") })
  return etags
}, Effect.scoped)

/** The error for an upload that the server no longer has. A retry begins a new one. */
export const uploadLost = ({ code, message, path }: FileError): FileError =>
  new FileError(defined({ category: "SERVER_ERROR", code, message, path }))
