/** Runs the activities of an `Sftp` client against a real server, over SSH. */
import * as Effect from "effect/Effect"
import type * as FileSystem from "effect/FileSystem"
import { checkCount, checkName } from "../../internal/checks.ts"
import { positiveMillis } from "../../internal/duration.ts"
import { combine, type Configured, configured, type Handler } from "../../runtime/model/handler.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { handlersOf } from "./handlers.ts"
import { toSftpError } from "./remote.ts"
import type { Sftp } from "./Sftp.ts"
import { checkOptions } from "./ssh/checkOptions.ts"
import { connector } from "./ssh/connect.ts"
import type { Options } from "./ssh/options.ts"
import { makePool } from "./ssh/pool.ts"
import { readPrivateKey } from "./ssh/privateKey.ts"

export type { Algorithms, HostKey, Options, PrivateKey, Prompt } from "./ssh/options.ts"

/**
 * The handler for a client. Its options may come from an Effect, such as a `Config`. It connects when a call needs it
 * to, but a misplaced option or an unreadable private key fails the worker's Layer at once.
 *
 * @example
 * ```ts
 * import { Config } from "effect"
 * import { Sftp } from "effect-pulse"
 * import * as NodeSftp from "effect-pulse/NodeSftp"
 *
 * const login = Config.all({
 *   host: Config.String("BANK_HOST"),
 *   username: Config.String("BANK_USER"),
 *   privateKey: Config.Redacted("BANK_KEY"),
 *   hostKey: Config.all({ fingerprint: Config.String("BANK_FINGERPRINT") })
 * })
 * const handler = NodeSftp.implement(Sftp.make("bank"), login)
 * ```
 */
export const implement = <E = never, R = never>(
  client: Sftp,
  options: Configured<Options, E, R>
): Handler<NoInfer<E> | SftpError, NoInfer<R> | FileSystem.FileSystem> =>
  combine(
    Effect.gen(function* () {
      const given = yield* configured(options)
      yield* Effect.mapError(checkOptions(given), toSftpError)
      const {
        host,
        idleTimeout = "30 seconds",
        maxConnections = 2,
        passphrase,
        port = 22,
        privateKey,
        username
      } = given
      checkName("host", host)
      checkName("username", username)
      checkCount("port", port, 65_535)
      const key =
        privateKey === undefined
          ? undefined
          : yield* Effect.mapError(readPrivateKey(privateKey, passphrase), toSftpError)
      const size = checkCount("maxConnections", maxConnections)
      const connect = yield* makePool(connector(given, key), size, positiveMillis("idleTimeout", idleTimeout))
      return handlersOf(client.name, connect, given.onProgress)
    })
  )
