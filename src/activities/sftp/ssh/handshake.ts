// One SSH connection, up to the end of its login.
import * as Effect from "effect/Effect"
import type { Duplex } from "node:stream"
import ssh2, { type Client, type ConnectConfig, type ParsedKey } from "ssh2"
import { field } from "../../../internal/errors.ts"
import { FileError } from "../../transfer/Volume.ts"
import { notConnected, notSsh } from "./errors.ts"
import { authHandler, loginFailed } from "./login.ts"
import { addressOf, type Options } from "./options.ts"
import { fastSocket, tuneCiphers } from "./tuning.ts"

/** Opens a stream to a server that cannot be reached directly. It rejects with a `FileError`. */
export type Dial = (host: string, port: number, signal: AbortSignal) => Promise<Duplex>

/** A connection that is logged in. */
export interface Link {
  readonly client: Client
  readonly end: (gracefully: boolean) => void
  /** Calls back once the connection is lost, or at once if it is already. */
  readonly onLoss: (listener: (cause: unknown) => void) => void
}

/** What a handshake needs. */
export interface Handshake {
  readonly options: Options
  readonly key: ParsedKey | undefined
  readonly keepalive: number
  readonly dial: Dial | undefined
  /** A jump host's packets are passed on, so their buffers must not be reused. */
  readonly isJumpHost: boolean
  readonly serverHostKey: ReadonlyArray<string>
  readonly accepts: (key: Buffer) => boolean
}

/** Connects, checks the host key and logs in. */
export const handshake = (plan: Handshake): Effect.Effect<Link, FileError> =>
  Effect.contextWith((context) =>
    Effect.callback<Link, FileError>((resume, interrupted) => {
      const { accepts, dial, keepalive, key, options, serverHostKey } = plan
      const { algorithms, host, port = 22, username } = options
      const address = addressOf(options)
      const client = new ssh2.Client()
      const loss = new AbortController()
      let socket: Duplex | undefined

      const end = (gracefully: boolean): void => {
        if (!gracefully) return void socket?.destroy()
        client.end()
        socket!.end(() => socket!.destroy())
      }
      const onLoss: Link["onLoss"] = (listener) =>
        loss.signal.aborted
          ? listener(loss.signal.reason)
          : loss.signal.addEventListener("abort", () => listener(loss.signal.reason))
      let onFailure = (error: unknown): void => {
        end(false)
        resume(Effect.fail(error instanceof FileError ? error : notConnected(address, error)))
      }
      const onEnd = (): void => onFailure("The server closed the connection.")
      // Detects another protocol at once. SSH allows any text before its greeting, so ssh2 would wait until the
      // timeout.
      const checkGreeting = (data: Buffer): void => {
        const error = notSsh(address, data.toString("latin1"))
        if (error !== undefined) onFailure(error)
      }

      // Never removed, because an error event without a listener would end the process. An agent's error is ignored,
      // since another method may still succeed.
      client.on("error", (error) => field(error, "level") === "agent" || onFailure(error))
      client.on("end", onEnd).on("close", onEnd)
      client.on("change password", () => onFailure(loginFailed(options, "The password has expired.")))
      if (!plan.isJumpHost) client.on("handshake", () => tuneCiphers(client))
      client.on("ready", () => {
        onFailure = (error) => loss.abort(error)
        resume(Effect.succeed({ client, end, onLoss }))
      })

      const logIn = (sock: Duplex): void => {
        socket = sock.on("error", (error) => onFailure(error))
        if (interrupted.aborted) return end(false)
        client.connect({
          sock,
          username,
          readyTimeout: 0,
          keepaliveInterval: keepalive === Infinity ? 0 : keepalive,
          algorithms: { ...algorithms, serverHostKey } as NonNullable<ConnectConfig["algorithms"]>,
          hostVerifier: accepts,
          authHandler: authHandler({
            options,
            key,
            onFailure: (error) => onFailure(error),
            fork: Effect.runForkWith(context)
          })
        })
        sock.prependOnceListener("data", checkGreeting)
      }
      const opened = dial?.(host, port, interrupted) ?? Promise.resolve(fastSocket(client).connect({ host, port }))
      opened.then(logIn).catch((error) => onFailure(error))
      return Effect.sync(() => end(false))
    })
  )
