/** Runs the activities of an `Sftp` client against a real server, over SSH. */
import * as Effect from "effect/Effect"
import type * as FileSystem from "effect/FileSystem"
import { checkCount } from "../../internal/checks.ts"
import { positiveMillis } from "../../internal/duration.ts"
import { combine, type Handler } from "../../runtime/model/handler.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { makeEndpoints, type OptionsSource } from "../endpoints.ts"
import { withOwnServices } from "../transfer/audit.ts"
import { FileError } from "../transfer/Volume.ts"
import { handlersOf } from "./handlers.ts"
import { byTenant, toSftpError, withOnTransfer } from "./remote.ts"
import type { Sftp } from "./Sftp.ts"
import { checkOptions } from "./ssh/checkOptions.ts"
import { connector } from "./ssh/connect.ts"
import type { CheckedLogin } from "./ssh/mistakes.ts"
import type { Options } from "./ssh/options.ts"
import { makePool } from "./ssh/pool.ts"
import { toRemote } from "./ssh/sshRemote.ts"

export type { OptionsSource } from "../endpoints.ts"
export type { CheckedLogin } from "./ssh/mistakes.ts"
export type { Algorithms, HostKey, Options, PrivateKey, Prompt } from "./ssh/options.ts"

const open = Effect.fnUntraced(function* (options: Options) {
  yield* checkOptions(options)
  const { idleTimeout = "30 seconds", maxConnections = 2, onProgress, shareConnections = true } = options
  const pool = yield* makePool({
    connect: yield* connector(options),
    toRemote: (session, retire) => ({ ...toRemote(session, retire), onProgress }),
    size: checkCount("maxConnections", maxConnections),
    idleTimeout: positiveMillis("idleTimeout", idleTimeout),
    shares: shareConnections
  })
  return withOnTransfer(pool, yield* withOwnServices(options.onTransfer))
})

/**
 * The handler for a client. Its options may come from an Effect, such as a `Config`, or from a function of the tenant.
 * Both are read again after a failed login. It connects when a call needs it to, but a misplaced option or an unreadable
 * private key fails the worker's Layer at once, unless it is a tenant's.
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
export const implement = <E = never, R = never, Given = Options>(
  client: Sftp,
  options: CheckedLogin<OptionsSource<Options, E, R>, Given>
): Handler<NoInfer<E> | SftpError, NoInfer<R> | FileSystem.FileSystem> =>
  makeEndpoints(options as OptionsSource<Options, E, R>, {
    client: client.name,
    open,
    toError: (problem) => new FileError(problem)
  }).pipe(
    Effect.mapError((error) => (error instanceof FileError ? toSftpError(error) : error)),
    Effect.map((withPool) => handlersOf(client.name, byTenant(withPool))),
    combine
  )
