import * as Effect from "effect/Effect"
import { checkCount, checkName } from "../../../internal/checks.ts"
import { formatMillis, positiveMillis } from "../../../internal/duration.ts"
import { parseProxy } from "../../proxy.ts"
import type { FileError } from "../../transfer/Volume.ts"
import { beforeLogin, notConnected, sftpNotStarted } from "./errors.ts"
import { type Dial, handshake, type Link } from "./handshake.ts"
import { type Trust, trustFrom, typeForAlgorithm, typeOf, untrusted } from "./hostKeys.ts"
import { addressOf, type Options } from "./options.ts"
import { readPrivateKey } from "./privateKey.ts"
import { behind, throughJumpHost, throughProxy } from "./route.ts"
import { Session } from "./Session.ts"

const hostKeyAlgorithms = [
  ...["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"],
  ...["rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"]
]

/** Logs in, and runs `next` with the link. The link is closed unless `next` succeeds. */
type WithLink = <A>(next: (link: Link) => Effect.Effect<A, FileError>) => Effect.Effect<A, FileError>

/** Checks the options of one host, and of the jump hosts before it. Throws on an invalid name, port or duration. */
const linker = Effect.fnUntraced(function* (
  options: Options,
  isJumpHost: boolean
): Effect.fn.Return<WithLink, FileError> {
  const { host, passphrase, port = 22, privateKey, proxy, username, via } = options
  checkName("host", host)
  checkName("username", username)
  checkCount("port", port, 65_535)
  const key =
    privateKey === undefined
      ? undefined
      : yield* readPrivateKey(privateKey, passphrase, isJumpHost ? "via.privateKey" : "privateKey")
  const timeout = positiveMillis("connectTimeout", options.connectTimeout ?? "20 seconds")
  const keepalive = positiveMillis("keepalive", options.keepalive ?? "10 seconds")
  const withJumpHost = via && (yield* linker(via, true))
  let acceptedType: string | undefined

  /**
   * Connects once for each type of host key until one is trusted. A server shows one key per connection, and a
   * fingerprint does not say which type to ask for.
   */
  const tryTypes = (
    trust: Trust,
    dial: Dial | undefined,
    shown: ReadonlyArray<Buffer>
  ): Effect.Effect<Link, FileError> => {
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
    return Effect.catch(handshake({ options, key, keepalive, dial, isJumpHost, serverHostKey, accepts }), (error) => {
      if (rejected === undefined) {
        return Effect.fail(
          shown.length > 0 && error.code === "NO_COMMON_ALGORITHM" ? untrusted(options, trust, shown) : error
        )
      }
      const type = typeOf(rejected)
      const types = new Set(serverHostKey.map(typeForAlgorithm))
      const hasOthers = !trust.isEmpty && types.delete(type) && types.size > 0
      return hasOthers
        ? tryTypes(trust, dial, [...shown, rejected])
        : Effect.fail(untrusted(options, trust, [...shown, rejected]))
    })
  }

  const late = `Could not connect and log in to ${addressOf(options)} within ${formatMillis(timeout)}.`
  return (next) => {
    const logIn = (trust: Trust, dial: Dial | undefined, jump?: Link) =>
      Effect.uninterruptibleMask((restore) =>
        Effect.flatMap(restore(tryTypes(trust, dial, [])), (link) =>
          Effect.onError(restore(next(jump ? behind(jump, link) : link)), () => Effect.sync(() => link.end(false)))
        )
      )
    const connect = Effect.flatMap(trustFrom(options), (trust) =>
      withJumpHost
        ? withJumpHost((jump) => logIn(trust, throughJumpHost(jump, addressOf(via)), jump))
        : logIn(trust, proxy === undefined ? undefined : throughProxy(parseProxy(proxy)!))
    )
    // The time to reach a jump host counts against the `connectTimeout` of the server behind it.
    return isJumpHost
      ? connect
      : Effect.timeoutOrElse(connect, {
          duration: timeout,
          orElse: () => Effect.fail(beforeLogin("TIMEOUT", "CONNECT_TIMEOUT", late))
        })
  }
})

const startSftp = ({ client, end, onLoss }: Link, address: string): Effect.Effect<Session, FileError> =>
  Effect.callback((resume) => {
    let session: Session | undefined
    const onFailure = (error: unknown): void =>
      session
        ? session.close(error)
        : resume(Effect.fail(sftpNotStarted(address, error) ?? notConnected(address, error)))
    const onEnd = (): void => onFailure("The server closed the connection.")
    onLoss(onFailure)
    try {
      client.sftp((error, sftp) => {
        if (error) return onFailure(error)
        sftp.on("error", onFailure).on("end", onEnd).on("close", onEnd)
        resume(Effect.succeed((session = new Session(sftp, end))))
      })
    } catch (error) {
      onFailure(error)
    }
  })

/** Reads the private keys, and gives an Effect that opens a connection, checks the host key and logs in. */
export const connector = (options: Options): Effect.Effect<Effect.Effect<Session, FileError>, FileError> =>
  Effect.map(linker(options, false), (withLink) => withLink((link) => startSftp(link, addressOf(options))))
