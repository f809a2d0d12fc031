// Sends committed rows to the engine. A relay holds no lock meanwhile, because the engine recognizes a repeated row by
// its receipt. So any number of processes may relay the same rows, each in order, and a relay may pause or die at any
// point.
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Result from "effect/Result"
import type { SqlError } from "effect/sql/SqlError"
import { oneLine } from "../internal/text.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { fromStoredStart } from "../runtime/contract/storedStart.ts"
import { decoding } from "../runtime/model/messages.ts"
import { EncryptionError } from "../runtime/model/sealed.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { causeOf } from "./appTables.ts"
import { toSequences } from "./order.ts"
import { Polling } from "./Polling.ts"
import type { ReadyRow, Refusal } from "./rows.ts"
import type { Table } from "./table.ts"
import { requestOfRow } from "./values.ts"

const batch = 100

/** The table is read at least this often, in milliseconds, to find the rows of a process that has died. */
const pollInterval = 1000

/** The stuck rows are counted for the engine this often, in milliseconds, and whenever they change. */
const reportInterval = 60_000

/**
 * If this process lacks a row's key, it leaves the row to other relays for this many milliseconds. Then it refuses the
 * row.
 */
const keyGrace = 5000

const send = Effect.fnUntraced(function* (
  engine: EngineService,
  row: ReadyRow
): Effect.fn.Return<unknown, WorkflowError> {
  const [{ receipt, run: to }, request] = [row, yield* decoding(row.run, () => requestOfRow(engine, row))]
  if (request._tag === "Signal") return yield* engine.signal({ ...request, to, receipt })
  const { _tag, ifExists = "attach", orSignal, ...stored } = request
  const start = { ...fromStoredStart(stored, to), ifExists, receipt }
  return yield* orSignal ? engine.startOrSignal(start, { ...orSignal, to, receipt }) : engine.start(start)
})

/**
 * Why a row stays in the table: the engine is down, the row is left for later or for another relay, or it is refused.
 */
type Stop = { readonly _tag: "Down" | "Left"; readonly problem: string } | { readonly _tag: "Refused" }

const missedBy: Partial<Record<WorkflowError["reason"]["_tag"], Refusal["missed"]>> = {
  NotFound: "absent",
  AlreadyEnded: "ended"
}

/** Sends a row to the engine, and says why not if the engine has not taken it. */
const relayRow = Effect.fnUntraced(
  function* (engine: EngineService, table: Table, row: ReadyRow): Effect.fn.Return<Stop | undefined, SqlError> {
    const sent = yield* Effect.result(send(engine, row))
    if (Result.isSuccess(sent)) return undefined
    const { cause, message: problem, reason: first } = sent.failure
    if (first._tag === "StoreFailed" || (yield* Effect.isFailure(engine.checkKey ?? Effect.void)))
      return { _tag: "Down", problem }
    const lacks = cause instanceof EncryptionError ? cause.missingKey : undefined
    if (lacks !== undefined && (yield* Clock.currentTimeMillis) < row.round + keyGrace) return { _tag: "Left", problem }

    // Another relay may have delivered the row since, or may be about to. The engine decides which relay's result
    // counts.
    const settled = yield* Effect.result(engine.settleRefusal?.(sent.failure, row.receipt) ?? sent.failure)
    if (Result.isSuccess(settled)) return undefined
    const { message, reason } = settled.failure
    if (reason._tag === "StoreFailed") return { _tag: "Down", problem: message }
    if (yield* table.refuse(row, { reason: oneLine(message), missed: missedBy[reason._tag], lacks }))
      yield* Effect.logWarning(`The engine has refused row ${row.id} of the outbox, which stays there. ${message}`)
    return { _tag: "Refused" }
  },
  Effect.catch((error) => Effect.succeed<Stop>({ _tag: "Left", problem: causeOf(error) }))
)

/** Relays one sequence of rows in order, up to the first that the engine does not take. */
const relayInOrder = Effect.fnUntraced(function* (engine: EngineService, table: Table, rows: ReadonlyArray<ReadyRow>) {
  for (const [index, row] of rows.entries()) {
    const stop = yield* relayRow(engine, table, row)
    if (stop) return { taken: rows.slice(0, index), stop, left: stop._tag === "Left" ? rows.length - index : 0 }
  }
  return { taken: rows, stop: undefined, left: 0 }
})

/**
 * Tells the engine how many rows are stuck. A failure is ignored: the relay logs outages, and the next report catches
 * up.
 */
const report = ({ outboxes }: EngineService, table: Table): Effect.Effect<void> =>
  Effect.zipWith(table.countStuck(), Clock.currentTimeMillis, (counts, at) => ({ ...counts, at })).pipe(
    Effect.flatMap(outboxes.save),
    Effect.ignore
  )

/** Relays rows for as long as it runs. `polling` is told when there is a new row. */
export const relay = (engine: EngineService, table: Table, polling: Polling): Effect.Effect<void> => {
  const reporting = new Polling()
  /**
   * How many of the oldest ready rows this relay left in its last pass. The next batch is larger by that, so they do
   * not fill it.
   */
  let left = 0
  let lastProblem: string | undefined
  const relayDue = Effect.gen(function* () {
    const due = yield* table.due(batch + left, engine)
    const results = yield* Effect.forEach(toSequences(due.rows), (rows) => relayInOrder(engine, table, rows), {
      concurrency: "unbounded"
    })
    const [taken, stops] = [results.flatMap((result) => result.taken), results.flatMap(({ stop }) => stop ?? [])]
    // The rows are removed in chunks, because a statement takes at most 32,766 parameters on SQLite.
    for (const part of Arr.chunksOf(taken, batch)) yield* table.remove(part)
    left = sumAll(results.map((result) => result.left))
    const has = (tag: Stop["_tag"]): boolean => stops.some(({ _tag }) => _tag === tag)
    if (due.stuckChanged || has("Refused")) reporting.now()
    if (!has("Down") && (due.hasMore || has("Refused"))) polling.now()
    return stops.find((stop) => stop._tag !== "Refused")?.problem
  })
  const pass = Effect.gen(function* () {
    const problem = yield* Effect.catch(relayDue, (error) => Effect.succeed(causeOf(error)))
    if (problem !== undefined && lastProblem === undefined)
      yield* Effect.logWarning(`The outbox keeps trying. ${problem}`)
    lastProblem = problem
  })
  return Effect.raceFirst(polling.run(pollInterval, pass), reporting.run(reportInterval, report(engine, table)))
}
