// Turns a multipart upload into its object, once.
import * as Effect from "effect/Effect"
import { fileExists } from "../move.ts"
import type { ResumeFailed } from "../resume.ts"
import type { Transfer } from "../Transfer.ts"
import { FileError, ifAllowed, isRefusal, type Volume } from "../Volume.ts"
import { abortUpload } from "./abort.ts"
import { ownParts, startOver, uploadLost } from "./sending.ts"
import { isUploadGone, type Uploads } from "./Uploads.ts"

/**
 * A server answers a completion only once it has joined the parts, which some servers do by copying them. Heartbeats
 * continue for 5 seconds per this many bytes.
 */
const bytesPerBeat = 64 * 1024 * 1024

/** Whose object has the destination's key, or `undefined` if the server denies a `stat`. */
const ownerOf = (transfer: Transfer, target: Volume): Effect.Effect<"ours" | "other" | "none" | undefined, FileError> =>
  ifAllowed(
    Effect.map(target.stat(transfer.destination.to), (found) =>
      found === undefined ? "none" : found.mark && found.mark === transfer.checkpoint?.upload?.mark ? "ours" : "other"
    )
  )

/**
 * Fails if the key is taken. Some servers ignore a conditional write, so on those only this check protects an existing
 * object.
 */
export const checkNameFree = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, uploads: Uploads) {
  const { overwrite, to } = transfer.destination
  if (overwrite) return
  const found = yield* Effect.catchIf(target.stat(to), isRefusal, (refusal) => {
    if (refusal.code !== "PERMISSION_DENIED") return Effect.fail(refusal)
    if (uploads.honoursConditions) return Effect.undefined
    const message = `${refusal.message} If the credentials are right and may only write, nothing shows whether the name is taken. Give the handler conditionalWrites: true if this server honours If-None-Match, or pass overwrite: true.`
    return Effect.fail(new FileError({ category: refusal.category, code: refusal.code, path: to, message }))
  })
  if (found !== undefined) return yield* fileExists(to)
})

/** An upload that is gone has been completed, unless the server has lost it. Fails where nothing shows which. */
const checkCompleted = Effect.fnUntraced(function* (transfer: Transfer, target: Volume, uploads: Uploads) {
  const { to } = transfer.destination
  const { witness } = transfer.checkpoint!.upload!
  const owner = yield* ownerOf(transfer, target)
  if (owner === "ours") return
  // A listing would prove nothing, since some servers list no parts for an upload that they do not know.
  const probe = { number: 1, bytes: new Uint8Array(1), beat: Effect.void }
  if (owner !== "other" && witness !== undefined && (yield* ifAllowed(uploads.putPart(to, witness, probe)))) return
  const message = `The server no longer has the upload of ${JSON.stringify(to)}, and has not said whether it completed it. Ask the receiver whether the object came, and send it in a new run if it did not.`
  // The server may still be joining the parts. A retry only looks for the object again, and never sends it twice.
  return yield* new FileError({ category: "SERVER_ERROR", code: "DELIVERY_UNKNOWN", path: to, message })
})

/** A server may drop an upload as it fails to complete it, so after such a failure the witness proves nothing. */
const dropWitness = Effect.fnUntraced(function* (transfer: Transfer, uploads: Uploads) {
  const { witness, ...upload } = transfer.checkpoint!.upload!
  yield* transfer.save({ ...transfer.checkpoint!, upload })
  if (witness !== undefined) yield* Effect.ignore(uploads.abort(transfer.destination.to, witness))
})

/** Completes an upload whose parts are all stored. */
export const complete = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume,
  uploads: Uploads,
  etags: ReadonlyArray<string>
): Effect.fn.Return<void, FileError> {
  const { overwrite = false, to } = transfer.destination
  const { bytes, renamed, stage, upload } = transfer.checkpoint!
  const wasTried = stage === "renaming" && renamed === "maybe"
  const request =
    etags.length === 0
      ? uploads.putEmpty(to, { mark: upload!.mark }, overwrite)
      : uploads.complete(to, upload!.id, etags, overwrite)
  const beats = Effect.delay(transfer.beat, "5 seconds").pipe(
    Effect.repeat({ times: Math.floor(bytes / bytesPerBeat) }),
    Effect.andThen(Effect.never)
  )
  const send = Effect.tapError(Effect.raceFirst(request, beats), ({ category }) =>
    category === "SERVICE_UNAVAILABLE" ? dropWitness(transfer, uploads) : Effect.void
  )
  const afterFailure = Effect.fnUntraced(function* (error: FileError) {
    if (!isRefusal(error)) return yield* error
    // The request of an earlier attempt may have got there first.
    if (wasTried && isUploadGone(error)) return yield* checkCompleted(transfer, target, uploads)
    if (wasTried && (yield* ownerOf(transfer, target)) === "ours") return
    if (!wasTried || error.code === "FILE_EXISTS") yield* transfer.save({ ...transfer.checkpoint!, renamed: "no" })
    // After a conflict with another write, AWS requires a new upload.
    if (!wasTried && error.code === "CONFLICT") yield* Effect.ignore(abortUpload(uploads, to, upload!))
    return yield* isUploadGone(error) ? uploadLost(error) : error
  })
  const unsent = Effect.suspend(() => (wasTried ? Effect.void : transfer.notRenamed()))
  yield* transfer.save({ ...transfer.checkpoint!, stage: "renaming", renamed: "maybe" }).pipe(
    Effect.andThen(checkNameFree(transfer, target, uploads)),
    Effect.onError(() => unsent),
    Effect.andThen(send),
    Effect.catch(afterFailure)
  )
})

/**
 * Finishes a completion that an earlier attempt began, or starts a new upload if the object is known to be undelivered.
 */
export const completeAgain = Effect.fnUntraced(function* (
  transfer: Transfer,
  target: Volume,
  uploads: Uploads
): Effect.fn.Return<void, FileError | ResumeFailed> {
  const { renamed, upload } = transfer.checkpoint!
  if ((yield* ownerOf(transfer, target)) === "ours") return
  const listing = uploads.listParts(transfer.destination.to, upload!.id)
  const listed = yield* Effect.catchIf(listing, isUploadGone, () => Effect.succeed([]))
  const etags = ownParts(listed, upload!)
  if (etags !== undefined) return yield* complete(transfer, target, uploads, etags)
  if (renamed === "no" || listed.length > 0) return yield* startOver(transfer)
  yield* checkCompleted(transfer, target, uploads)
})
