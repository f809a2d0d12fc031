import * as Effect from "effect/Effect"
import { type FileError, ifAllowed } from "../Volume.ts"
import type { Upload, Uploads } from "./Uploads.ts"

/** Aborts an upload. Its witness goes first, since an upload that is gone before its witness counts as completed. */
export const abortUpload = Effect.fnUntraced(function* (
  uploads: Uploads,
  path: string,
  { id, witness }: Upload
): Effect.fn.Return<void, FileError> {
  if (witness !== undefined) yield* ifAllowed(uploads.abort(path, witness))
  yield* ifAllowed(uploads.abort(path, id))
})
