/**
 * Makes a handler's writes to the app's own database take effect once. They commit together with a row that holds the call's
 * key and result, so a repeat of the call finds that row.
 */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"
import type { Schemas } from "../../internal/schemas.ts"
import { Engine } from "../../runtime/contract/service.ts"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { makeCodec, makeResultCodec, type Plain } from "../../runtime/model/codec.ts"
import type { LiveAttempt } from "../../runtime/supervisor/LiveAttempt.ts"
import { checkTable } from "../appTables.ts"
import { writingOnlyThrough } from "./otherClients.ts"
import { lacksKey } from "./refusals.ts"
import { resultsOf } from "./results.ts"
import { callOf, runOnce } from "./runOnce.ts"
import { defaultCalls } from "./schema.ts"
import { type ExactlyOnceService, makeExactlyOnce } from "./service.ts"

/** What `layer` provides. Use it through the functions of this module. `_Fix` shows in type errors. */
export class ExactlyOnce<_Fix = "provide ExactlyOnce.layer() to the worker"> extends Context.Service<
  ExactlyOnce,
  ExactlyOnceService
>()("effect-pulse/ExactlyOnce") {}

/**
 * The attempts that have committed or found their result. A second transaction in one attempt would be mistaken for a
 * repeat.
 */
const settled = new WeakSet<object>()

const misuse = (activity: string, problem: string): Effect.Effect<never> =>
  Effect.die(new Error(`The handler of "${activity}" ${problem}`))

const usedTwice = "uses ExactlyOnce.inTransaction twice in one attempt. Make each transaction an activity of its own."

const otherClient =
  "has another SqlClient than ExactlyOnce.layer, so its writes would not be in the transaction. " +
  "Give both the same Layer value, and write to another database in an activity of its own."

/**
 * Wraps an activity's handler in one transaction. A failure rolls it back and stores nothing. Once it has committed, a repeat
 * of the call gives the same result and runs nothing. A repeat that comes while it is under way waits for its end.
 *
 * - Each attempt starts over, with no checkpoint. A result that cannot be stored rolls the transaction back.
 * - Inside an open transaction it is a savepoint, and commits or rolls back with that transaction. It has the isolation
 *   level of your database.
 * - A call that reuses an `idempotencyKey` with another payload fails with `IDEMPOTENCY_KEY_REUSED`. Such a key stays
 *   on record for ever, so a repeat after `retention` fails with `RESULT_REMOVED`.
 * - A job that `restartIfFailed` starts again with the same payload keeps its key, and needs no `idempotencyKey`.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Activity } from "effect-pulse"
 * import * as ExactlyOnce from "effect-pulse/ExactlyOnce"
 * import { SqlClient } from "effect/sql"
 *
 * const Book = Activity.make("Book", { payload: { account: Schema.String, cents: Schema.Int } })
 *
 * const handler = Book.implement(
 *   ExactlyOnce.inTransaction(Book, (entry) => SqlClient.SqlClient.use((sql) => sql`INSERT INTO ledger ${sql.insert(entry)}`))
 * )
 * ```
 */
export const inTransaction = <Payload, Success, R = never>(
  activity: Pick<Schemas<Payload, Success, unknown>, "payloadSchema" | "successSchema"> & { readonly name: string },
  handler: (payload: NoInfer<Payload>, attempt: Attempt<never>) => Effect.Effect<NoInfer<Success>, unknown, R>
): ((
  payload: Payload,
  attempt: Omit<Attempt, "checkpoint" | "heartbeat">
) => Effect.Effect<Success, unknown, Exclude<R, SqlClient | Scope.Scope> | ExactlyOnce>) => {
  const { name } = activity
  const codecs = {
    payload: makeCodec(`The payload of activity "${name}"`, activity.payloadSchema as Plain),
    success: makeResultCodec(`activity "${name}"`, activity.successSchema as Plain)
  }
  return Effect.fnUntraced(function* (payload, given) {
    const [once, context, attempt] = [yield* ExactlyOnce, yield* Effect.context<never>(), given as LiveAttempt]
    const [engine, sql = once.sql] = [
      Context.getOrUndefined(context, Engine),
      Context.getOrUndefined(context, SqlClient)
    ]
    if (sql.transactionService !== once.sql.transactionService) return yield* misuse(name, otherClient)
    if (settled.has(attempt)) return yield* misuse(name, usedTwice)
    if (engine) yield* Effect.andThen(Effect.mapError(engine.checkKey ?? Effect.void, lacksKey), once.coverBy(engine))
    const call = callOf(name, attempt)
    const results = resultsOf(codecs, call, payload, engine?.cipher)
    const run = Effect.suspend(() => handler(payload, given as Attempt<never>))
    const guarded = writingOnlyThrough(sql, run, misuse(name, otherClient))
    const result = yield* runOnce(once, { attempt, call, results }, guarded)
    settled.add(attempt)
    return result as Success
  }) as ReturnType<typeof inTransaction<Payload, Success, R>>
}

/**
 * Lets a call that has failed with `REPEAT_TOO_LATE` run when it is resumed. Use it once you know that the call has
 * never committed. The failure's message has the `id`. Returns `false` if the call has a row.
 */
export const allow = (id: string): Effect.Effect<boolean, SqlError, ExactlyOnce> =>
  ExactlyOnce.use((once) => once.allow(id))

/** Where the rows are kept, and for how long. */
export interface Options {
  /** `"pulse_once"` if left out. On PostgreSQL it may begin with a schema and a dot. It is made if it is missing, with `NAME_horizon` beside it. */
  readonly table?: string | undefined
  /** How long a result is kept. A later repeat fails, and runs nothing. 90 days by default, and `Infinity` keeps all. */
  readonly retention?: Duration.Input | undefined
  /**
   * PostgreSQL rolls back a transaction that makes no statement for this long, so that a frozen process does not hold up the
   * next attempt. 30 seconds by default.
   */
  readonly idleTimeout?: Duration.Input | undefined
}

const optionNames: OptionNames<Options> = { table: true, retention: true, idleTimeout: true }

/**
 * Keeps the rows in the database of the app's `SqlClient`, which is PostgreSQL or SQLite, and removes the old ones for the
 * life of the Layer. Throws a `RangeError` on an invalid option.
 */
export const layer = (options: Options = {}): Layer.Layer<ExactlyOnce, SqlError, SqlClient> => {
  checkOptionNames("ExactlyOnce", options, optionNames)
  const limits = {
    retention: positiveMillis("retention", options.retention ?? "90 days"),
    idleTimeout: positiveMillis("idleTimeout", options.idleTimeout ?? "30 seconds")
  }
  return Layer.effect(ExactlyOnce, makeExactlyOnce(checkTable("table", options.table ?? defaultCalls), limits))
}
