import * as Effect from "effect/Effect"
import { namedAfter } from "../names.ts"
import type { ResumeFailed } from "../resume.ts"
import type { Delivery, Transfer } from "../Transfer.ts"
import { type FileError, ifAllowed, type Volume } from "../Volume.ts"
import { abortUpload } from "./abort.ts"
import { checkNameFree, complete, completeAgain } from "./completing.ts"
import { sendParts } from "./sending.ts"
import type { Uploads } from "./Uploads.ts"

/** Makes the empty marker that tells a receiver of a delivery. A marker from an earlier delivery gets a new time. */
const markDone = Effect.fnUntraced(function* (target: Volume, uploads: Uploads, path: string) {
  const old = yield* ifAllowed(target.stat(path))
  if (old !== undefined && old.size > 0) return
  const make = uploads.putEmpty(path, {}, old !== undefined)
  yield* Effect.catchIf(
    make,
    ({ code }) => code === "FILE_EXISTS",
    () => Effect.void
  )
})

/** Takes a transfer to an object store from the stage in its checkpoint to the delivery of its object. */
export const deliverObject = Effect.fnUntraced(function* <E>(
  transfer: Transfer,
  delivery: Delivery<E>,
  target: Volume,
  uploads: Uploads
): Effect.fn.Return<void, E | FileError | ResumeFailed> {
  const { doneFile, resume, to } = transfer.destination
  const stage = transfer.checkpoint?.stage
  if (stage === "renaming") yield* completeAgain(transfer, target, uploads)
  else if (stage !== "marking") {
    yield* checkNameFree(transfer, target, uploads)
    // A caller with `resume: false` may keep no checkpoint for a clean-up, so a failed upload is aborted here.
    const abortUnresumed = Effect.suspend(() => {
      const upload = resume === false ? transfer.checkpoint?.upload : undefined
      return upload ? Effect.ignore(abortUpload(uploads, to, upload)) : Effect.void
    })
    const etags = yield* Effect.tapError(sendParts(transfer, delivery, uploads), () => abortUnresumed)
    yield* complete(transfer, target, uploads, etags)
  }
  yield* transfer.save({ ...transfer.checkpoint!, stage: "marking" })
  const { id, parts, witness } = transfer.checkpoint!.upload!
  for (const unused of [witness, parts === 0 ? id : undefined])
    if (unused !== undefined) yield* Effect.ignore(uploads.abort(to, unused))
  if (doneFile !== undefined) yield* markDone(target, uploads, namedAfter(doneFile, to))
})
