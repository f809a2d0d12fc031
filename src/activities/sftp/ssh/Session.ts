import * as Effect from "effect/Effect"
import type { SFTPWrapper } from "ssh2"
import type { FileError } from "../../transfer/Volume.ts"
import { lost, refused, statusOf } from "./errors.ts"
import { type Capabilities, capabilitiesOf, joinRequests, reuseReplyBuffer } from "./tuning.ts"

/** How ssh2 answers a request. */
export type Callback<A> = (error?: Error | null, value?: A) => void

/** A handle arrives as a view of a packet, which is freed when the callback returns. */
export const keepingHandle =
  (done: Callback<Buffer>) =>
  (error: Error | undefined, handle: Buffer): void =>
    done(error, handle && Buffer.from(handle))

/**
 * An SFTP channel on a connection of its own. If the connection is lost, the session fails the open requests, which
 * ssh2 may never do.
 */
export class Session {
  readonly sftp: SFTPWrapper
  readonly server: Capabilities
  readonly #end: (gracefully: boolean) => void
  readonly #unanswered = new Set<(cause: unknown) => void>()
  #loss: { readonly cause: unknown } | undefined

  constructor(sftp: SFTPWrapper, end: (gracefully: boolean) => void) {
    reuseReplyBuffer(sftp)
    this.sftp = sftp
    this.server = capabilitiesOf(sftp)
    if (this.server.inOrder) joinRequests(sftp)
    this.#end = end
  }

  /** False while a request is unanswered: the server may have stalled, and the request may yet take effect. */
  get isReusable(): boolean {
    return this.#loss === undefined && this.#unanswered.size === 0
  }

  get isLost(): boolean {
    return this.#loss !== undefined
  }

  /** Ends the connection, and fails every request that is waiting. */
  close(cause: unknown = "It was closed."): void {
    if (this.#loss !== undefined) return
    const gracefully = this.isReusable
    this.#loss = { cause }
    this.#end(gracefully)
    for (const fail of this.#unanswered) fail(cause)
  }

  /** Sends one request. `action` and `path` are for its error. */
  request<A = void>(action: string, path: string, send: (callback: Callback<A>) => void): Effect.Effect<A, FileError> {
    return Effect.callback((resume) => {
      const fail = (cause: unknown): void => resume(Effect.fail(lost(action, path, cause)))
      if (this.#loss !== undefined) return fail(this.#loss.cause)
      this.#unanswered.add(fail)
      send((error, value) => {
        if (error && statusOf(error) === undefined) return this.close(error)
        this.#unanswered.delete(fail)
        resume(error ? Effect.fail(refused(action, path, error)) : Effect.succeed(value as A))
      })
    })
  }

  /** Closes a handle without waiting for the reply, because a stalled server may be why it is being closed. */
  release(handle: Buffer): void {
    if (this.#loss === undefined) this.sftp.close(handle, () => {})
  }
}
