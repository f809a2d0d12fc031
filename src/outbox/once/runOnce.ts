// One attempt of a handler that takes effect once: it finds the call's result, or commits the handler together with it.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { SqlClient } from "effect/sql/SqlClient"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import { createHash } from "node:crypto"
import { chainOf, textField } from "../../internal/errors.ts"
import { timeOfId } from "../../internal/ids.ts"
import { type LiveAttempt, outerAttempts } from "../../runtime/supervisor/LiveAttempt.ts"
import type { Stopped } from "../../runtime/supervisor/runAttempt.ts"
import type { Call, Calls } from "./calls.ts"
import { aborted, lost, resultGone, tooLate } from "./refusals.ts"
import type { Results } from "./results.ts"

/** The app's database as an attempt uses it. */
export interface Database extends Pick<Calls, "find" | "claim" | "complete" | "probe"> {
  readonly withTransaction: SqlClient["withTransaction"]
}

/**
 * The call that an attempt belongs to. An inner call is as old as the outermost call. Without an engine, its key gives
 * its age.
 */
export const callOf = (activity: string, attempt: LiveAttempt): Call => {
  const { callKey, idempotencyKey } = attempt
  const outermost = outerAttempts(attempt).at(-1) ?? attempt
  return {
    id: createHash("sha256")
      .update(JSON.stringify([activity, idempotencyKey]))
      .digest("hex")
      .slice(0, 32),
    kind: idempotencyKey === callKey ? "generated" : "chosen",
    firstTriedAt: outermost.run ? (outermost.firstTriedAt ?? outermost.timing.startedAt!) : timeOfId(outermost.callKey)
  }
}

/** Heartbeats during a wait for an earlier attempt's transaction, because that wait is not a stall of this attempt. */
const beatingDuring = <A, E>(attempt: LiveAttempt, wait: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  attempt.heartbeatTimeout === undefined
    ? wait
    : Effect.raceFirst(wait, Effect.forever(Effect.delay(attempt.heartbeat(), attempt.heartbeatTimeout / 2)))

/** PostgreSQL's code for a statement that follows a failed one in its transaction. */
const isAborted = (error: SqlError): boolean => chainOf(error).some((link) => textField(link, "code") === "25P02")

const isSqlErrorOf = (reason: SqlError["reason"]["_tag"], error: unknown): boolean =>
  isSqlError(error) && error.reason._tag === reason

/**
 * The client reports an `UnknownError` for a statement in a transaction that the database has ended, and no policy
 * retries that. So this probes the transaction, and fails with `lost` if it is gone.
 */
const explainingLoss = <A, R>({ probe }: Database, steps: Effect.Effect<A, unknown, R>): Effect.Effect<A, unknown, R> =>
  Effect.catchIf(
    steps,
    (error) => isSqlErrorOf("UnknownError", error),
    (error) =>
      Effect.flatMap(
        Effect.match(probe(), { onSuccess: () => error, onFailure: (next) => (isAborted(next) ? error : lost()) }),
        Effect.fail
      )
  )

/** Another attempt has committed while this attempt waited for the row. */
const overtaken = Symbol("overtaken")

/** Returns the call's stored result. If the call has never had a result, it runs the handler. */
export const runOnce = Effect.fnUntraced(function* <R>(
  database: Database,
  { attempt, call, results }: { readonly attempt: LiveAttempt; readonly call: Call; readonly results: Results },
  handler: Effect.Effect<unknown, unknown, R>
) {
  const refuseIfLate = (horizon: number): Effect.Effect<void, Stopped> =>
    call.kind === "generated" && call.firstTriedAt < horizon ? tooLate(call) : Effect.void
  let hasBegun = false
  const commit = (isAllowed: boolean) =>
    Effect.gen(function* () {
      const horizon = yield* beatingDuring(attempt, database.claim(call))
      if (horizon === undefined) return overtaken
      if (!isAllowed) yield* refuseIfLate(horizon)
      hasBegun = true
      // The work up to a checkpoint has been rolled back, so each attempt starts over.
      ;[attempt.earlierCheckpoint, attempt.earlierKeys] = [Option.none(), undefined]
      const result = yield* Effect.scoped(handler)
      const completed = Effect.catchIf(database.complete(call, yield* results.write(result)), isAborted, aborted)
      return (yield* completed) ? result : yield* aborted()
    })

  for (let tries = 0; ; tries++) {
    const { horizon, kind, result } = yield* database.find(call)
    if (result !== null) return yield* results.read(result)
    if (kind === null) yield* refuseIfLate(horizon)
    else if (kind !== "allowed") return yield* resultGone()
    const committed = yield* Effect.catchIf(
      database.withTransaction(explainingLoss(database, commit(kind === "allowed"))),
      // Above READ COMMITTED, an overtaken claim fails. It is retried only once, because within an outer transaction it
      // would fail again.
      (error) => tries === 0 && !hasBegun && isSqlErrorOf("SerializationError", error),
      () => Effect.succeed(overtaken)
    )
    if (committed !== overtaken) return committed
  }
})
