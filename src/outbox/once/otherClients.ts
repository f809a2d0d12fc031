// A service may hold a different `SqlClient` from the handler's. Its writes would commit at once, and again on each
// retry.
import * as Effect from "effect/Effect"
import { SqlClient } from "effect/sql/SqlClient"
import { CurrentTransformer, type Transformer } from "effect/sql/Statement"

/** Matches a write, even in a `WITH` or after a comment. It cannot see into a function that a `SELECT` calls. */
const writes = /\b(insert|replace|merge)\s[^]*?\binto\b|\bupdate\s[^]*?\bset\b|\bdelete\s+from\b|^\s*(call|truncate)\b/i

/**
 * Gives a handler its client, and runs `refuse` in place of each write that the handler makes through another client.
 */
export const writingOnlyThrough = <A, E, R>(
  sql: SqlClient,
  handler: Effect.Effect<A, E, R>,
  refuse: Effect.Effect<never>
): Effect.Effect<A, E, Exclude<R, SqlClient>> =>
  CurrentTransformer.use((outer) => {
    const guard: Transformer = (statement, client, fiber, span) => {
      const isOwn = (client as SqlClient).transactionService === sql.transactionService
      if (!isOwn && writes.test(statement.compile()[0])) return refuse
      return outer ? outer(statement, client, fiber, span) : Effect.succeed(statement)
    }
    return handler.pipe(Effect.provideService(SqlClient, sql), Effect.provideService(CurrentTransformer, guard))
  })
