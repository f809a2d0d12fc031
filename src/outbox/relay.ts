// Hands committed rows to the engine. It holds no lock meanwhile: the engine knows a repeated row by its receipt. So any
// number of processes may relay the same rows, each in order, and one may pause or die at any point.
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { sumAll } from "effect/Number"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { SqlError } from "effect/sql/SqlError"
import * as Struct from "effect/Struct"
import { oneLine } from "../internal/text.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { fromStoredStart } from "../runtime/contract/storedStart.ts"
import { decoding } from "../runtime/model/messages.ts"
import { EncryptionError, refuseSealed } from "../runtime/model/sealed.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { type Early, Request, type Row, type Table } from "./table.ts"
import { openRequest } from "./values.ts"

const batch = 100

/** How often the table is read for the rows of a process that has none of its own to relay, or has died. */
const pollInterval = "1 second"

const decode = Schema.decodeUnknownSync(Schema.fromJsonString(Request))

/** Reads what a row asks for. Throws if it cannot. */
const requestIn = (engine: EngineService, row: Row): Request => decode(refuseSealed(openRequest(engine, row)))

const send = (engine: EngineService, row: Row): Effect.Effect<unknown, WorkflowError> =>
  Effect.flatMap(
    decoding(row.run, () => requestIn(engine, row)),
    (request) =>
      request._tag === "Start"
        ? engine.start({ ...fromStoredStart(Struct.omit(request, ["_tag"]), row.run), receipt: row.receipt })
        : engine.signal({
            ...request,
            to: row.run,
            receipt: row.receipt,
            ...(request.key === row.id && { key: undefined, madeUpKey: row.id })
          })
  )

/** Sends one run's rows in order, up to the first that does not get through. It gives those that have, and counts those that it leaves to other processes. */
const sendInOrder = Effect.fnUntraced(function* (engine: EngineService, table: Table, rows: ReadonlyArray<Row>) {
  const sent: Array<Row> = []
  for (const row of rows) {
    const result = yield* Effect.result(send(engine, row))
    if (Result.isSuccess(result)) {
      sent.push(row)
      continue
    }
    const { cause, message, reason } = result.failure
    if (reason._tag === "StoreFailed") return { sent, problem: message, left: 0 }
    // Another process may have the key that the row or the store needs.
    const cannotRead = cause instanceof EncryptionError && cause.missingKey !== undefined
    if (cannotRead || (yield* Effect.isFailure(engine.checkKey ?? Effect.void)))
      return { sent, problem: message, left: rows.length - sent.length }
    const isEarly = reason._tag === "NotFound" && !row.starts
    const until = isEarly ? " until its run exists" : ""
    if (yield* table.refuse(row, oneLine(message), isEarly))
      yield* Effect.logWarning(
        `The engine has refused row ${row.id} of the outbox, which stays there${until}. ${message}`
      )
    return { sent, problem: undefined, left: 0, isCut: true }
  }
  return { sent, problem: undefined, left: 0 }
})

/** Gives an early signal another turn if its run exists. If not, the next look is the later the longer it has waited. */
const recheck = Effect.fnUntraced(function* (engine: EngineService, table: Table, row: Early) {
  if (yield* Effect.isSuccess(engine.attach(row.run))) return yield* table.retry(row.id)
  const now = yield* Clock.currentTimeMillis
  yield* table.postpone(row, now + Math.max(1000, Math.round((now - row.refused) / 4)))
  return false
})

/** Makes a pass whenever a latch opens, and at each poll. A pass gives its problem, and the first of a series is logged. */
const repeatOn = Effect.fnUntraced(function* (
  latch: Latch.Latch,
  pass: Effect.Effect<string | undefined | void, SqlError>
) {
  let lastProblem: string | undefined | void
  while (true) {
    latch.closeUnsafe()
    const problem = yield* Effect.catch(pass, ({ message }) => Effect.succeed(message))
    if (problem !== undefined && lastProblem === undefined)
      yield* Effect.logWarning(`The outbox keeps trying. ${problem}`)
    lastProblem = problem
    yield* Effect.timeoutOption(latch.await, pollInterval)
  }
})

/** Relays rows for as long as it runs. `committed` is opened when there is a new one. */
export const relay = (engine: EngineService, table: Table, committed: Latch.Latch): Effect.Effect<void> => {
  const started = Latch.makeUnsafe()
  /** How many of the oldest rows this process cannot read. They must not fill its batches. */
  let left = 0
  const sendDue = Effect.gen(function* () {
    const { hasMore, rows } = yield* table.due(batch + left)
    const byRun = Map.groupBy(rows, ({ run }) => run).values()
    const results = yield* Effect.forEach(byRun, (own) => sendInOrder(engine, table, own), { concurrency: "unbounded" })
    // A statement takes only so many parameters: 32,766 on SQLite.
    const parts = Arr.chunksOf(
      results.flatMap(({ sent }) => sent),
      batch
    )
    if ((yield* Effect.forEach(parts, table.remove)).includes(true)) started.openUnsafe()
    left = sumAll(results.map((result) => result.left))
    const isEngineUp = results.every((result) => result.problem === undefined || result.left > 0)
    if (isEngineUp && (hasMore || results.some(({ isCut }) => isCut))) committed.openUnsafe()
    return results.find((result) => result.problem !== undefined)?.problem
  })
  const recheckEarly = Effect.gen(function* () {
    const rows = yield* table.early(batch)
    if ((yield* Effect.forEach(rows, (row) => recheck(engine, table, row))).includes(true)) committed.openUnsafe()
    if (rows.length === batch) started.openUnsafe()
  })
  // A table that cannot be read is reported by the other pass.
  return Effect.raceFirst(repeatOn(committed, sendDue), repeatOn(started, Effect.ignore(recheckEarly)))
}
