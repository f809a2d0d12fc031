/** The durable default: one file, which any number of processes on one machine may share. */
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { checkName } from "../internal/checks.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { layerOfEngine } from "../runtime/contract/readOnly.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { type Configured, configured } from "../runtime/model/handler.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import { openSqlite } from "./dialects/sqlite.ts"
import { databaseOptionNames, type DatabaseOptions, engineOn } from "./engine.ts"

export type { Encryption, EncryptionKey } from "../encryption/Keyring.ts"
export type { DatabaseEncryption, DatabaseOptions } from "./engine.ts"

/** Where runs are kept. */
export interface Options extends DatabaseOptions {
  /** A file on a local disk. If it is missing it is made with mode 0600, but its folder is not made. */
  readonly filename: string
}

const optionNames: OptionNames<Options> = { filename: true, ...databaseOptionNames }

/**
 * An engine on SQLite, with every commit synced to the disk. Its options may come from an Effect, such as a `Config`.
 * It refuses a file that is another program's or has a newer format, and leaves that as it is.
 *
 * Processes wake each other through the file `FILENAME-notices`, which holds no values and may be deleted. Without it
 * they poll, within 0.4 seconds.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Runs } from "effect-pulse"
 * import * as Sqlite from "effect-pulse/Sqlite"
 *
 * const runs = Effect.provide(Runs.list(), Sqlite.layer({ filename: "runs.db" }))
 * ```
 */
export const layer = <E = never, R = never>(
  options: Configured<Options, E, R>
): Layer.Layer<Engine, NoInfer<E> | StoreError, NoInfer<R>> =>
  layerOfEngine(
    Effect.gen(function* () {
      const given = yield* configured(options)
      checkOptionNames("Sqlite.layer", given, optionNames)
      return yield* engineOn(openSqlite(checkName("filename", given.filename), given), given)
    })
  )
