// The flags that every command has, and the engine that they name.
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Config from "effect/Config"
import * as Console from "effect/Console"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as References from "effect/References"
import type { Encryption } from "../encryption/Keyring.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import type { Opening } from "../stores/sql/migrations.ts"
import { optional, toggle } from "./inputs.ts"

/** A command was given something that it cannot use. */
export class UsageError extends Data.TaggedError("UsageError")<{ readonly message: string }> {}

/** The exit codes. `no` is a negative answer, such as a run that failed or a diagnosis with findings. */
export const exitCodes = { ok: 0, no: 1, usage: 2, notFound: 3, store: 4 } as const

/** The arguments, the environment and the exit code of the command, which are those of its process by default. */
export const Invocation = Context.Reference<Pick<NodeJS.Process, "argv" | "env" | "exitCode">>(
  "effect-pulse/cli/Invocation",
  {
    defaultValue: () => process
  }
)

/** A flag that an environment variable may stand in for. */
export const setting = (name: string, variable: string, description: string): Flag.Flag<string | undefined> =>
  Flag.String(name).pipe(
    Flag.withDescription(`${description} (or ${variable})`),
    Flag.withFallbackConfig(Config.String(variable)),
    optional
  )

/** The `pulse` command, without its subcommands. */
export const pulse = Command.make("pulse").pipe(
  Command.withSharedFlags({
    db: setting("db", "PULSE_DB", "A SQLite file or a postgres:// URL"),
    schema: setting("schema", "PULSE_SCHEMA", "The PostgreSQL schema, if it is not pulse"),
    temporal: setting("temporal", "PULSE_TEMPORAL", "The address of a Temporal cluster, in place of --db"),
    namespace: setting("namespace", "TEMPORAL_NAMESPACE", "The Temporal namespace, if it is not default"),
    tls: toggle("tls", "Reach Temporal over TLS, as is done anyway if TEMPORAL_API_KEY is set"),
    json: toggle("json", "Print JSON")
  }),
  Command.withDescription(
    [
      "Look at, diagnose and repair the runs of effect-pulse.",
      "A time is a date such as 2026-03-02T08:00Z, in UTC, or a duration such as 2h, which counts back from now.",
      "PULSE_KEYS has the keys of an encrypted store, each as ID:BASE64, with commas between them.",
      "A command that only reads or previews never migrates the store.",
      "With --json, an error goes to standard error as { error: { _tag, message } }.",
      "Exit codes: 0 done; 1 findings, a failed run or nothing changed; 2 bad arguments; 3 no such run; 4 no store."
    ].join("\n  ")
  )
)

/** The services through which a subcommand reads the shared flags. */
export type Root = Effect.Services<typeof pulse>

/** Imports a module that needs an optional package. */
export const load = <A>(needs: string, module: () => Promise<A>): Effect.Effect<A, UsageError> =>
  Effect.tryPromise({ try: module, catch: (error) => new UsageError({ message: `This needs ${needs}. ${error}` }) })

/** The keys in `PULSE_KEYS`: each as `ID:BASE64`, with commas or line breaks between them. */
const encryptionOf = (text = ""): Effect.Effect<Encryption | undefined, UsageError> => {
  const entries = (text.replace(/\s*:\s*/g, ":").match(/[^\s,]+/g) ?? []).map((entry) => entry.split(":"))
  if (entries.some((parts) => parts.length !== 2 || parts.includes("")))
    return new UsageError({ message: "PULSE_KEYS must have each key as ID:BASE64, with commas between them." })
  const keys = entries.map(([id, key]) => ({ id: id!, key: Redacted.make(key!) }))
  return Effect.succeed(keys.length > 0 ? { keys } : undefined)
}

/** The engine that the flags name. */
export const engineLayer = (may: Required<Opening>): Layer.Layer<Engine, UsageError | StoreError, Root> =>
  Layer.unwrap(
    Effect.gen(function* () {
      const { db, namespace, schema, temporal, tls } = yield* pulse
      const { env } = yield* Invocation
      const encryption = yield* encryptionOf(env.PULSE_KEYS)
      if (temporal && db)
        return yield* new UsageError({
          message: "Give --db (or PULSE_DB) or --temporal (or PULSE_TEMPORAL), and not both."
        })
      if (temporal) {
        const options = {
          address: temporal,
          namespace,
          tls: tls || undefined,
          encryption,
          apiKey: env.TEMPORAL_API_KEY || undefined
        }
        return (yield* load("the packages of Temporal", () => import("../temporal/Temporal.ts"))).layer(options)
      }
      if (!db)
        return yield* new UsageError({ message: "Say where the runs are, with --db or PULSE_DB, or with --temporal." })
      // Keys that happen to be in the environment must not turn encryption on, and shut out the workers of a plain store.
      const opening = { ...may, encryption: encryption && { ...encryption, mode: "asStored" as const } }
      if (/^postgres(ql)?:/.test(db)) {
        const { layer } = yield* load("the package @effect/sql-pg", () => import("../stores/Postgres.ts"))
        // The engine's advice on options is for programs, and not for the user of a command.
        const quiet = Layer.succeed(References.MinimumLogLevel, "Warn")
        return Layer.provide(layer({ url: db, schema, ...opening }), quiet)
      }
      // A URL may hold a password, so it must not appear in a message as the name of a file.
      if (db.includes("://"))
        return yield* new UsageError({ message: "--db must be a file, or a URL that starts with postgres://." })
      return (yield* load("node:sqlite", () => import("../stores/Sqlite.ts"))).layer({
        filename: db,
        ...opening
      })
    })
  )

/** Runs an Effect on the engine that the flags name. It never creates a database. */
export const withEngine = <A, E, R>(
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E | UsageError | StoreError, Exclude<R, Engine> | Root> =>
  Effect.provide(effect, engineLayer({ create: false, migrate: true }))

/**
 * `withEngine` for a command that only reads. It refuses a store of an earlier format, and leaves that store as it is.
 */
export const withReader: typeof withEngine = (effect) =>
  Effect.provide(effect, engineLayer({ create: false, migrate: false }))

/** Prints a command's result: `value` with `--json`, and otherwise `lines`. If `ok` is false, the exit code is 1. */
export const printResult = Effect.fnUntraced(function* (
  value: unknown,
  lines: ReadonlyArray<string>,
  ok = true
): Effect.fn.Return<void, never, Root> {
  const invocation = yield* Invocation
  if (!ok) invocation.exitCode = exitCodes.no
  const output = (yield* pulse).json ? JSON.stringify(value) : lines.join("\n")
  if (output !== "") yield* Console.log(output)
})
