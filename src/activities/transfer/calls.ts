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
  /**
   * Replaces an existing file. Otherwise the call fails with `FILE_EXISTS`, as does one of two concurrent transfers to
   * one name. If a server cannot replace a file in one step, the old file is moved aside first.
   */
  readonly overwrite?: boolean | undefined
  /** Make the folders that are missing. */
  readonly createDirectories?: boolean | undefined
  /**
   * A pattern such as `"{name}.filepart"`, in place of the hidden name `.pulse-….part`. `{name}` is the destination's
   * name, and `{stem}` is that name without its extension. The result is in the destination's folder, unless it starts
   * with a slash.
   *
   * `false` writes straight to the final name, where a receiver may see half a file, or a file twice. The source is
   * then opened before the destination, which matters on a server that removes a file once it has been opened. ProFTPD
   * without `AllowOverwrite on` can `overwrite` only through a temporary name.
   */
  readonly temporaryName?: boolean | string | undefined
  /**
   * A pattern such as `"{name}.done"` for an empty file that is made once the file is in place. It has the placeholders
   * of `temporaryName`.
   */
  readonly doneFile?: string | undefined
  /**
   * By default a retry continues from the last confirmed write, if the source has the same size and time, and a file or
   * a stream gives the last 16 KiB before that point unchanged. The resumed copy is read back whole and compared by
   * CRC-32 before it gets its name. If the copy differs, a request is refused, or two resumes in a row get no answer,
   * the same attempt starts a new file.
   *
   * `false` starts every retry from the first byte, and never reads or writes a partial file again.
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
