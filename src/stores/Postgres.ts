/** An engine for workers on many machines. It needs the package `@effect/sql-pg`. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type { ConnectionOptions } from "node:tls"
import { positiveMillis } from "../internal/duration.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { layerOfEngine } from "../runtime/contract/readOnly.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { type Configured, configured } from "../runtime/model/handler.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { openPostgres } from "./dialects/postgres.ts"
import { toAddress } from "./dialects/postgresUrl.ts"
import { databaseOptionNames, type DatabaseOptions, engineOn } from "./engine.ts"

export type { Encryption, EncryptionKey } from "../encryption/Keyring.ts"
export type { DatabaseEncryption, DatabaseOptions } from "./engine.ts"

/** Where runs are kept. */
export interface Options extends DatabaseOptions {
  /**
   * As in `postgres://user:password@host/database?sslmode=verify-full`. It may lead to a pooler, and is never shown.
   *
   * These parameters set up TLS, here, in `listenUrl` and in `pulse --db`. `sslmode` overrides `ssl`.
   *
   * - None, `sslmode=disable` or `ssl=false`: no TLS.
   * - `sslmode=require`, `sslmode=verify-full` or `ssl=true`: TLS, with the server's authority and name checked.
   * - `sslmode=prefer` or `sslmode=allow`: the same, if the server offers TLS.
   * - `sslmode=verify-ca`: with an `sslrootcert` file, only the authority is checked.
   * - `sslmode=no-verify`: TLS with no check of who answers.
   * - `sslrootcert=FILE`: the authorities to trust, in PEM. By default they are Node's.
   * - `sslcert=FILE`, `sslkey=FILE` and `sslpassword`: a client certificate, its key, and the key's password.
   *
   * Naming a file makes TLS required. Files are read once, when the store opens.
   */
  readonly url: Redacted.Redacted<string> | string
  /**
   * If `url` leads to a pooler: the same database, directly or in session mode, for one connection that uses `LISTEN`.
   * Without it, what other processes write is found by polling, within a second.
   */
  readonly listenUrl?: Redacted.Redacted<string> | string | undefined
  /** A schema for effect-pulse alone, `"pulse"` by default. It is made if it is missing. */
  readonly schema?: string | undefined
  /** For a private certificate authority, or a client certificate. It takes precedence over the URL's parameters. */
  readonly tls?: boolean | ConnectionOptions | undefined
  /** How long a query may take before the server stops it and its connection is given up, 10 seconds by default. */
  readonly timeout?: Duration.Input | undefined
}

/** One connection each for two concurrent commits, the listener, two pollers, the rescuer and a reader. */
const maxConnections = 7

const pooling = { maxConnections, applicationName: "effect-pulse", keepAlive: "10 seconds" } as const

const optionNames: OptionNames<Options> = {
  url: true,
  listenUrl: true,
  schema: true,
  tls: true,
  timeout: true,
  ...databaseOptionNames
}

/**
 * An engine on PostgreSQL. Its options may come from an Effect, such as a `Config`.
 *
 * The database's encoding must be `UTF8` or `SQL_ASCII`. The engine overrides `synchronous_commit = off`. Beside its
 * pool of seven connections, it opens one for `listenUrl`, and one while it opens the store.
 *
 * After a failover, reads fail too until the address leads to the new primary, and `Engine.health` says so. A process
 * that has only ever reached a replica may read it.
 *
 * @example
 * ```ts
 * import { Config } from "effect"
 * import * as Postgres from "effect-pulse/Postgres"
 *
 * const EngineLayer = Postgres.layer(Config.all({ url: Config.Redacted("DATABASE_URL") }))
 * ```
 */
export const layer = <E = never, R = never>(
  options: Configured<Options, E, R>
): Layer.Layer<Engine, NoInfer<E> | StoreError, NoInfer<R>> =>
  layerOfEngine(
    Effect.gen(function* () {
      const given = yield* configured(options)
      checkOptionNames("Postgres.layer", given, optionNames)
      const { create, listenUrl, migrate, schema = "pulse", tls } = given
      const connection = { ...(yield* toAddress("url", given.url, tls)), ...pooling }
      const listener = listenUrl ? { ...(yield* toAddress("listenUrl", listenUrl, tls)), ...pooling } : undefined
      if (!/^[a-z_][a-z\d_]{0,62}$/.test(schema)) {
        return yield* new StoreError({
          message: "schema must be at most 63 lower-case letters, digits and underscores."
        })
      }
      const timeout = positiveMillis("timeout", given.timeout ?? "10 seconds")
      return yield* engineOn(openPostgres({ connection, listener, schema, timeout, create, migrate }), given)
    })
  )
