// A retried handler makes its calls again. This file keeps it from sending a finished upload twice.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { forgetFinished, onceAcrossRetries } from "../../runtime/supervisor/innerRecords.ts"
import { fileSource } from "../transfer/fileSource.ts"
import { localVolume } from "../transfer/localVolume.ts"
import { credentialsIn } from "./credentials.ts"
import type { Request, Sent, StoredReply, Verb } from "./definitions.ts"
import { isSuccess } from "./reply.ts"

/** A finished upload: its reply, and the checksums of the local files that it has sent. */
type Uploaded = Pick<StoredReply, "status" | "headers"> & { readonly checksums: string }

/**
 * Inner calls are where secrets are fetched, so no body is stored, and no header with a credential or a signed URL. An
 * upload with such a reply is sent again, which happens only where its method or its key makes that safe.
 */
const mayHoldSecret = ({ body, headers }: StoredReply): boolean =>
  body !== undefined ||
  credentialsIn({ url: "", headers }).length > 0 ||
  Object.values(headers).some((value) => /\?\S*=/.test(value))

/**
 * The checksums of local files, since a retry may have written other bytes to a path. Gives `undefined` if a file
 * cannot be read.
 */
const checksumsOf = (paths: ReadonlyArray<string>, beat: Effect.Effect<void>): Effect.Effect<string | undefined> =>
  Effect.forEach(paths, (path) =>
    Effect.flatMap(fileSource(localVolume, path)(undefined, Infinity), ({ checksumOf, total = 0 }) =>
      checksumOf!(total, beat)
    )
  ).pipe(Effect.scoped, Effect.match({ onSuccess: String, onFailure: () => undefined }))

/**
 * Runs one attempt of a request. Inside another activity's handler, it records a finished upload with that outer
 * attempt.
 */
export const insideHandler = <E, R>(
  client: string,
  verb: Verb,
  { file, parts, tenant }: Request & { readonly tenant?: string; readonly file?: unknown },
  attempt: Attempt<Sent>,
  work: () => Effect.Effect<StoredReply, E, R>
): Effect.Effect<StoredReply, E, R> => {
  const isUpload =
    file !== undefined || parts?.some(({ filename, source }) => filename !== undefined || "file" in source)
  if (verb !== "delete" && !isUpload) return work()
  // The URL that deletes a file need not be the one that it was sent to, so a DELETE may take back any upload.
  const subject = JSON.stringify([client, tenant])
  if (verb === "delete") return Effect.flatMap(forgetFinished(attempt, [subject]), work)
  const files = [file, ...(parts ?? []).map(({ source }) => "file" in source && source.file)]
  const checksumsNow = checksumsOf(files.filter(Predicate.isString), attempt.heartbeat())
  return onceAcrossRetries(attempt, work, {
    subject,
    resumes: false,
    keep: (reply) =>
      isSuccess(reply.status) && !mayHoldSecret(reply)
        ? Effect.map(checksumsNow, (checksums = "") => ({ status: reply.status, headers: reply.headers, checksums }))
        : Effect.undefined,
    recall: ({ checksums, ...reply }: Uploaded) =>
      Effect.map(checksumsNow, (now = checksums) => (now === checksums ? Option.some(reply) : Option.none()))
  })
}
