import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { ReadOnlyEngine } from "../../runtime/contract/readOnly.ts"
import { Engine, type EngineService } from "../../runtime/contract/service.ts"
import { causeOf } from "../appTables.ts"
import { withSyncedTransaction } from "../syncedCommits.ts"
import { type Calls, type Limits, marginOf, openCalls } from "./calls.ts"
import type { Database } from "./runOnce.ts"
import { idOfCalls, resultsIn } from "./schema.ts"

/** One process's use of a table of calls. */
export interface ExactlyOnceService extends Database, Pick<Calls, "allow"> {
  readonly sql: SqlClient
  /**
   * Makes an engine's `Keys` cover the results. The Layer needs no engine, so it may first meet the engine in a
   * handler.
   */
  readonly coverBy: (engine: EngineService) => Effect.Effect<void>
}

/**
 * Removes old rows for ever. An empty table sets no timer, so that a `TestEngine` can still tell that a test would
 * hang.
 */
const keepRemoving = (
  calls: Calls,
  name: string,
  { retention }: Limits,
  hasRows: Latch.Latch
): Effect.Effect<never> => {
  const warn = (error: SqlError) => Effect.logWarning(`The old rows of ${name} stay for now. ${causeOf(error)}`)
  const removeOld = Effect.catch(Effect.suspend(calls.removeOld), (error) => Effect.as(warn(error), true))
  const pass = Effect.gen(function* () {
    yield* hasRows.close
    if (!(yield* removeOld)) yield* hasRows.await
    yield* Effect.sleep(marginOf(retention))
  })
  return Effect.withTracerEnabled(Effect.forever(pass), false)
}

/** Opens the table, and removes its old rows until the Scope closes. */
export const makeExactlyOnce = Effect.fnUntraced(function* (
  name: string,
  limits: Limits
): Effect.fn.Return<ExactlyOnceService, SqlError, SqlClient | Scope.Scope> {
  const [sql, scope] = [yield* SqlClient, yield* Effect.scope]
  // A check of a deploy builds the handlers' services, runs no handler and must write nothing.
  if (yield* ReadOnlyEngine) return { sql } as ExactlyOnceService
  const calls = yield* openCalls(sql, name, limits)

  const [id, covering] = [yield* idOfCalls(sql, name), new WeakSet<object>()]
  const coverBy: ExactlyOnceService["coverBy"] = ({ keys }) =>
    Effect.suspend(() => {
      if (keys === undefined || covering.has(keys)) return Effect.void
      covering.add(keys)
      return Effect.uninterruptible(Scope.provide(keys.include(resultsIn(sql, name), id), scope))
    })
  yield* Option.match(yield* Effect.serviceOption(Engine), { onNone: () => Effect.void, onSome: coverBy })

  const hasRows = Latch.makeUnsafe()
  if (limits.retention < Infinity) yield* Effect.forkScoped(keepRemoving(calls, name, limits, hasRows))
  const withTransaction: Database["withTransaction"] = (steps) =>
    Effect.ensuring(withSyncedTransaction(sql)(steps), hasRows.open)
  return { ...calls, sql, withTransaction, coverBy }
})
