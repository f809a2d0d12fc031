/** Runs the activities of an `S3` client against a real bucket. It needs `@aws-sdk/client-s3`. */
import * as Effect from "effect/Effect"
import type * as FileSystem from "effect/FileSystem"
import { combine, type Handler } from "../../runtime/model/handler.ts"
import type { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { makeEndpoints, type OptionsSource, type WithEndpoint } from "../endpoints.ts"
import { handlersOf } from "../sftp/handlers.ts"
import { type Connect, toSftpError } from "../sftp/remote.ts"
import { FileError } from "../transfer/Volume.ts"
import { toRemote } from "./bucketRemote.ts"
import type { S3 } from "./S3.ts"
import { connect, type Connection } from "./sdk/client.ts"
import type { Options } from "./sdk/options.ts"
import { sdkBucket } from "./sdk/sdkBucket.ts"

export type { OptionsSource } from "../endpoints.ts"
export type { Credentials, Options } from "./sdk/options.ts"

/** There is no login, so any request may be the one that finds the credentials outdated. */
const toConnect = (withEndpoint: WithEndpoint<Connection, FileError>): Connect => {
  const lend: Connect = ({ tenant }) =>
    Effect.map(withEndpoint(tenant, Effect.succeed), (connection) => ({
      ...toRemote(sdkBucket(connection, (work) => Effect.scoped(withEndpoint(tenant, work)))),
      onProgress: connection.options.onProgress
    }))
  const onTransferOf: Connect["onTransferOf"] = (tenant) =>
    withEndpoint(tenant, ({ onTransfer }) => Effect.succeed(onTransfer))
  return Object.assign(lend, { onTransferOf })
}

/**
 * The handler for a client. Its options may come from an Effect, such as a `Config`, or from a function of the tenant.
 * Both are read again when the server refuses the credentials, the bucket or the region. An invalid option fails the
 * worker's Layer at once, unless it is a tenant's.
 *
 * @example
 * ```ts
 * import * as NodeS3 from "effect-pulse/NodeS3"
 * import * as S3 from "effect-pulse/S3"
 *
 * const handler = NodeS3.implement(S3.make("drop"), { bucket: "drop", region: "eu-west-1", credentials: "environment" })
 * ```
 */
export const implement = <E = never, R = never>(
  client: S3,
  options: OptionsSource<Options, E, R>
): Handler<NoInfer<E> | SftpError, NoInfer<R> | FileSystem.FileSystem> =>
  makeEndpoints(options, {
    client: client.name,
    open: connect,
    refusals: ["NO_SUCH_BUCKET", "WRONG_REGION"],
    toError: (problem) => new FileError(problem)
  }).pipe(
    Effect.mapError((error) => (error instanceof FileError ? toSftpError(error) : error)),
    Effect.map((withEndpoint) => handlersOf(client.name, toConnect(withEndpoint))),
    combine
  )
