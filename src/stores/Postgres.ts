/** An engine for workers on many machines. It needs the package `@effect/sql-pg`. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type { ConnectionOptions } from "node:tls"
import { positiveMillis } from "../internal/duration.ts"
import { Engine } from "../runtime/contract/service.ts"
import { type EngineOptions, makeEngine } from "../runtime/engine/makeEngine.ts"
import { type Configured, configured } from "../runtime/model/handler.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { openPostgres } from "./dialects/postgres.ts"
import { makeSqlStore } from "./sql/store.ts"

/** Where runs are kept. */
export interface Options extends EngineOptions {
  /** As in `postgres://user:password@host/database?sslmode=verify-full`. It is never shown. */
  readonly url: Redacted.Redacted<string> | string
  /** A schema for effect-pulse alone, `"pulse"` by default. It is made if it is missing. */
  readonly schema?: string | undefined
  /** For a private certificate authority, or a client certificate. */
  readonly tls?: boolean | ConnectionOptions | undefined
  /** How long a query may go unanswered before its connection is given up, 10 seconds by default. */
  readonly timeout?: Duration.Input | undefined
}

/** One connection each for two concurrent commits, the listener, two pollers, the rescuer and a reader. */
const maxConnections = 7

/**
 * An engine on PostgreSQL. Its options may come from an Effect, such as a `Config`.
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
  Layer.effect(
    Engine,
    Effect.gen(function* () {
      const given = yield* configured(options)
      const { create, schema = "pulse", tls: ssl } = given
      const url = Redacted.isRedacted(given.url) ? given.url : Redacted.make(given.url)
      if (!/^postgres(ql)?:\/\//.test(Redacted.value(url)))
        return yield* new StoreError({ message: "url must start with postgres://." })
      if (!/^[a-z_][a-z\d_]{0,62}$/.test(schema)) {
        return yield* new StoreError({
          message: "schema must be at most 63 lower-case letters, digits and underscores."
        })
      }
      const timeout = positiveMillis("timeout", given.timeout ?? "10 seconds")
      const connection = { url, ssl, maxConnections, applicationName: "effect-pulse", keepAlive: "10 seconds" } as const
      return yield* makeEngine(makeSqlStore(yield* openPostgres({ connection, schema, timeout, create })), given)
    })
  )
