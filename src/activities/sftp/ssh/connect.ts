import * as Effect from "effect/Effect"
import { formatMillis, positiveMillis } from "../../../internal/duration.ts"
import { field } from "../../../internal/errors.ts"
import { FileError } from "../../transfer/Volume.ts"
import { beforeLogin, notConnected, notSsh, sftpNotStarted } from "./errors.ts"
import { type Trust, trustFrom, typeForAlgorithm, typeOf, untrusted } from "./hostKeys.ts"
import { authHandler, loginFailed } from "./login.ts"
import { addressOf, type Options } from "./options.ts"
import { Session } from "./Session.ts"
import { fastSocket, tuneCiphers } from "./tuning.ts"

import ssh2, { type ConnectConfig, type ParsedKey } from "ssh2"

const hostKeyAlgorithms = [
  ...["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"],
  ...["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"]
]

interface Handshake {
  readonly options: Options
  readonly key: ParsedKey | undefined
  readonly keepalive: number
  readonly serverHostKey: ReadonlyArray<string>
  readonly accepts: (key: Buffer) => boolean
}

const handshake = ({ accepts, keepalive, key, options, serverHostKey }: Handshake): Effect.Effect<Session, FileError> =>
  Effect.contextWith((context) =>
    Effect.callback<Session, FileError>((resume) => {
      const { algorithms, host, port = 22, username } = options
      const client = new ssh2.Client()
      const socket = fastSocket(client)
      const address = addressOf(options)
      let isLoggedIn = false
      let session: Session | undefined

      const end = (gracefully: boolean): void => {
        if (gracefully) client.end()
        if (gracefully) socket.destroySoon()
        else socket.destroy()
      }
      const onFailure = (error: unknown): void => {
        if (session !== undefined) return session.close(error)
        socket.destroy()
        if (error instanceof FileError) return resume(Effect.fail(error))
        resume(Effect.fail((isLoggedIn && sftpNotStarted(address, error)) || notConnected(address, error)))
      }
      const onEnd = (): void => onFailure("The server closed the connection.")
      const openChannel = (): void => {
        isLoggedIn = true
        client.sftp((error, sftp) => {
          if (error) return onFailure(error)
          sftp.on("error", onFailure).on("end", onEnd).on("close", onEnd)
          resume(Effect.succeed((session = new Session(sftp, end))))
        })
      }
      // Detects another protocol at once. SSH allows any text before its greeting, so ssh2 would wait until the
      // timeout.
      const checkGreeting = (data: Buffer): void => {
        const error = notSsh(address, data.toString("latin1"))
        if (error !== undefined) onFailure(error)
      }

      // Never removed, because an error event without a listener would end the process. An agent's error is ignored,
      // since another method may still succeed.
      socket.on("error", onFailure)
      client.on("error", (error) => field(error, "level") === "agent" || onFailure(error))
      client.on("end", onEnd).on("close", onEnd).on("ready", openChannel)
      client.on("handshake", () => tuneCiphers(client))
      client.on("change password", () => onFailure(loginFailed(options, "The password has expired.")))
      try {
        client.connect({
          sock: socket.connect({ host, port }),
          username,
          readyTimeout: 0,
          keepaliveInterval: keepalive === Infinity ? 0 : keepalive,
          algorithms: { ...algorithms, serverHostKey } as NonNullable<ConnectConfig["algorithms"]>,
          hostVerifier: accepts,
          authHandler: authHandler({ options, key, onFailure, fork: Effect.runForkWith(context) })
        })
        socket.prependOnceListener("data", checkGreeting)
      } catch (error) {
        onFailure(error)
      }
      return Effect.sync(() => socket.destroy())
    })
  )

/** Gives an Effect that opens a connection, checks the host key and logs in. Throws on an invalid duration. */
export const connector = (options: Options, key: ParsedKey | undefined): Effect.Effect<Session, FileError> => {
  const timeout = positiveMillis("connectTimeout", options.connectTimeout ?? "20 seconds")
  const keepalive = positiveMillis("keepalive", options.keepalive ?? "10 seconds")
  let acceptedType: string | undefined

  /**
   * Connects once for each type of host key until one is trusted. A server shows one key per connection, and a
   * fingerprint does not say which type to ask for.
   */
  const tryTypes = (trust: Trust, shown: ReadonlyArray<Buffer>): Effect.Effect<Session, FileError> => {
    const isLikely = (algorithm: string): number =>
      Number([acceptedType, ...trust.types].includes(typeForAlgorithm(algorithm)))
    const serverHostKey = (options.algorithms?.serverHostKey ?? hostKeyAlgorithms)
      .filter((algorithm) => !shown.some((key) => typeOf(key) === typeForAlgorithm(algorithm)))
      .toSorted((a, b) => isLikely(b) - isLikely(a))
    let rejected: Buffer | undefined
    const accepts = (hostKey: Buffer): boolean => {
      if (trust.accepts(hostKey)) acceptedType = typeOf(hostKey)
      else rejected = hostKey
      return rejected === undefined
    }
    return Effect.catch(handshake({ options, key, keepalive, serverHostKey, accepts }), (error) => {
      if (rejected === undefined) {
        return Effect.fail(
          shown.length > 0 && error.code === "NO_COMMON_ALGORITHM" ? untrusted(options, trust, shown) : error
        )
      }
      const type = typeOf(rejected)
      const types = new Set(serverHostKey.map(typeForAlgorithm))
      const hasOthers = !trust.isEmpty && types.delete(type) && types.size > 0
      return hasOthers
        ? tryTypes(trust, [...shown, rejected])
        : Effect.fail(untrusted(options, trust, [...shown, rejected]))
    })
  }

  const late = `Could not connect and log in to ${addressOf(options)} within ${formatMillis(timeout)}.`
  return Effect.timeoutOrElse(
    Effect.flatMap(trustFrom(options), (trust) => tryTypes(trust, [])),
    { duration: timeout, orElse: () => Effect.fail(beforeLogin("TIMEOUT", "CONNECT_TIMEOUT", late)) }
  )
}
