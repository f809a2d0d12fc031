// Hands committed rows to the engine. It takes no lock: a repeated start attaches, and a repeated signal is known by its
// key. So any number of processes may relay the same rows, each in order, and one may die at any point.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import { sumAll } from "effect/Number"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { oneLine } from "../internal/text.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { fromStoredStart } from "../runtime/contract/storedStart.ts"
import { decoding } from "../runtime/model/messages.ts"
import { lacksKey, refuseSealed } from "../runtime/model/sealed.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { Request, type Row, type Table } from "./table.ts"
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
        ? engine.start(fromStoredStart(Struct.omit(request, ["_tag"]), row.run))
        : engine.signal({
            ...request,
            to: row.run,
            ...(request.key === row.id && { key: undefined, madeUpKey: row.id })
          })
  )

/** Sends one run's rows in order, up to the first that does not get through. It gives those that have, and counts those that it leaves to other processes. */
const sendInOrder = Effect.fnUntraced(function* (engine: EngineService, table: Table, rows: ReadonlyArray<Row>) {
  const sent: Array<string> = []
  for (const row of rows) {
    const result = yield* Effect.result(send(engine, row))
    if (Result.isSuccess(result)) {
      sent.push(row.id)
      continue
    }
    const { message, reason } = result.failure
    if (reason._tag === "StoreFailed") return { sent, problem: message, left: 0 }
    // Another process may have the key that the row or the store needs.
    const cannotRead = lacksKey(openRequest(engine, row))
    if (cannotRead || (yield* Effect.isFailure(engine.checkKey ?? Effect.void)))
      return { sent, problem: message, left: rows.length - sent.length }
    if ((yield* table.setReason(row.id, oneLine(message))) > 0)
      yield* Effect.logWarning(`The engine has refused row ${row.id} of the outbox, which stays there. ${message}`)
    break
  }
  return { sent, problem: undefined, left: 0 }
})

/** Relays rows for as long as it runs. `committed` is opened when there is a new one. */
export const relay = Effect.fnUntraced(function* (engine: EngineService, table: Table, committed: Latch.Latch) {
  let lastProblem: string | undefined
  /** How many of the oldest rows this process cannot read. They must not fill its batches. */
  let left = 0
  const pass = Effect.gen(function* () {
    const most = batch + left
    const rows = yield* table.due(most)
    const byRun = Map.groupBy(rows, ({ run }) => run).values()
    const results = yield* Effect.forEach(byRun, (own) => sendInOrder(engine, table, own), { concurrency: "unbounded" })
    const sent = results.flatMap((result) => result.sent)
    // A statement takes only so many parameters: 32,766 on SQLite.
    yield* Effect.forEach(Arr.chunksOf(sent, batch), table.remove)
    const problem = results.find((result) => result.problem !== undefined)?.problem
    left = sumAll(results.map((result) => result.left))
    const isEngineUp = results.every((result) => result.problem === undefined || result.left > 0)
    if (rows.length === most && isEngineUp) committed.openUnsafe()
    return problem
  })
  while (true) {
    committed.closeUnsafe()
    const problem = yield* Effect.catch(pass, ({ message }) => Effect.succeed(message))
    if (problem !== undefined && lastProblem === undefined)
      yield* Effect.logWarning(`The outbox keeps trying. ${problem}`)
    lastProblem = problem
    yield* Effect.timeoutOption(committed.await, pollInterval)
  }
})
