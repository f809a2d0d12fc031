// The caller's side of a transfer.
import * as Effect from "effect/Effect"
import { defined } from "../../internal/options.ts"
import type { OptionNames } from "../../internal/options.ts"
import { none } from "../../policy/RetryPolicy.ts"
import type { Callable, Executor } from "../../runtime/model/activity.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import type { Destination } from "./checkpoint.ts"
import type { ChecksumOption, ReplyOption, ReplyPlace } from "./results.ts"
import { type FileVersion, toFileVersion } from "./Volume.ts"

/** How a file is put in place. */
export interface DeliveryOptions {
  /** Replace a file that is there. Otherwise that is the error `FILE_EXISTS`. */
  readonly overwrite?: boolean | undefined
  /** Make the folders that are missing. */
  readonly createDirectories?: boolean | undefined
  /**
   * A pattern such as `"{name}.filepart"`, in place of our hidden name. `false` writes straight to the final name, where
   * a receiver may see half a file, or a file twice.
   */
  readonly temporaryName?: boolean | string | undefined
  /** A pattern such as `"{name}.done"` for an empty file that is made once the file is in place. */
  readonly doneFile?: string | undefined
  /**
   * `false` has every retry start from the first byte, and never read or write a partial file again. Otherwise a file
   * or a URL resumes, and the copy is read back whole before it gets its name.
   */
  readonly resume?: boolean | undefined
  /**
   * By default the file is put on the disk before it is renamed, wherever the server or the file system can do that.
   * With `true` one that cannot is the error `OP_UNSUPPORTED`, and `false` never asks.
   */
  readonly fsync?: boolean | undefined
  /**
   * The new file's permissions, from `0o600` to `0o777`, less the umask. By default it gives the group and others only
   * what both its source and the file that it replaces give them, and nobody may execute it.
   */
  readonly mode?: number | undefined
}

/** The names of the `DeliveryOptions`. */
export const deliveryOptionNames: OptionNames<DeliveryOptions> = {
  overwrite: true,
  createDirectories: true,
  temporaryName: true,
  doneFile: true,
  resume: true,
  fsync: true,
  mode: true
}

export { Transferred } from "./results.ts"

/** The place that a call gives as `reply`, without any other option of `waitFor` that it has there. */
export const replyOf = ({ reply }: ReplyOption): ReplyPlace | undefined =>
  reply && defined({ path: reply.path, pattern: reply.pattern })

/** The version that a call expects, without the rest of the entry that it was given. */
export const expectedBy = ({ expected }: { readonly expected?: FileVersion | undefined }): FileVersion | undefined =>
  expected && toFileVersion(expected)

/** The part of a call's options that says where a file goes. */
export const toDestination = (
  to: string,
  options: DeliveryOptions & ChecksumOption & ReplyOption & { readonly window?: number | undefined }
): Destination => {
  const { createDirectories, doneFile, fsync, mode, overwrite, resume, temporaryName, window } = options
  const asked = { checksum: options.checksum, reply: replyOf(options) }
  return defined({ to, overwrite, createDirectories, temporaryName, fsync, mode, window, resume, doneFile, ...asked })
}

/** The options of a clean-up that must not keep its caller waiting. */
export const briefTry: CallOptions = {
  retry: none,
  timeouts: { scheduleToStart: "1 minute", startToClose: "5 seconds" }
}

/**
 * Removes a failed transfer's partial file, with one short try. If that fails it is ignored, so that the caller sees
 * the transfer's own error.
 */
export const discarding =
  <Checkpoint>(
    discard: Pick<Callable<{ destination: Destination; checkpoint: Checkpoint }, void, unknown>, "execute">,
    destination: Destination,
    { limit, taskList }: CallOptions
  ) =>
  (checkpoint: Checkpoint): Effect.Effect<void, never, Executor> =>
    Effect.ignore(discard.execute({ destination, checkpoint }, { ...briefTry, taskList, limit, atMostOnce: false }))
