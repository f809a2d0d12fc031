// An engine takes no part in the app's SQL transaction, so an engine call inside that transaction would outlast a
// rollback.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { activeTransactionConnection, type TransactionConnection } from "effect/sql/SqlClient"
import { oneLine } from "../../internal/text.ts"
import { WorkflowError } from "../model/WorkflowError.ts"

/**
 * The reference in which `withTransaction` names the service of its transaction. Effect does not export the reference,
 * so a test pins its key.
 */
const CurrentTransaction = Context.Service<Context.Key<TransactionConnection, TransactionConnection.Service>>(
  "effect/sql/CurrentTransactionService"
)

const notRolledBack =
  "it cannot be started, signalled or changed inside a SQL transaction, because a rollback would not take that back. " +
  "Use Outbox.start or Outbox.signal, which commit with the transaction, or make the call after the commit."

/** Runs an Effect that changes the run with this id, unless a transaction is open. A fiber may outlive its transaction. */
export const outsideTransaction = <A, E, R>(
  id: string,
  change: Effect.Effect<A, E, R>,
  message: string = notRolledBack
): Effect.Effect<A, E | WorkflowError, R> =>
  Effect.withFiber(({ context }): Effect.Effect<A, E | WorkflowError, R> => {
    const service = Context.getOrUndefined(context, CurrentTransaction)
    const transaction = service && Context.getOrUndefined(context, service)
    if (transaction === undefined) return change
    return Effect.matchEffect(activeTransactionConnection(transaction), {
      onFailure: () => change,
      onSuccess: () => new WorkflowError({ id: oneLine(String(id)), reason: { _tag: "Invalid", message } })
    })
  })
