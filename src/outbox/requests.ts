// Converts a start or a signal into a row. Its own definition checks and encodes it, as if it went to the engine.
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import { uniqueId } from "../internal/ids.ts"
import { Engine, type EngineService, type Starter, traced, useStarter } from "../runtime/contract/service.ts"
import { requestOf, toStoredStart } from "../runtime/contract/storedStart.ts"
import type { SignalRequest, StartRequest } from "../runtime/model/Starter.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import type { OutboxRequest, StoredSignal } from "./rows.ts"
import type { OutboxService } from "./service.ts"
import { toNewRow } from "./values.ts"

type Call = Effect.Effect<unknown, WorkflowError, Starter>
type Added<A> = Effect.Effect<A, WorkflowError | SqlError>

const invalid = (id: string, message: string): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "Invalid", message } })

/** Captures the request that a call would make of an engine. The engine's encryption decides what may be stored. */
const requestTo = <R extends StartRequest | SignalRequest>(engine: EngineService, call: Call) =>
  Effect.provideService(requestOf<R>(call), Engine, engine)

/** Stores a row for a run, unless this process lacks the key of an encrypted store. `request` is given the row's id. */
const addRow = Effect.fnUntraced(function* (
  { add, engine, newId }: OutboxService,
  run: string,
  request: (row: string) => OutboxRequest
) {
  yield* Effect.mapError(engine.checkKey ?? Effect.void, ({ message }) => invalid(run, message))
  const id = newId()
  yield* add(toNewRow(engine, id, run, request(id)))
})

/** A signal that has no key takes the id of its row. */
const toStoredSignal = ({ key, signal, value }: SignalRequest, row: string): StoredSignal => ({
  signal,
  value,
  key: key ?? row,
  ...(key === undefined && { keyless: true })
})

const addStartRow = Effect.fnUntraced(function* (outbox: OutboxService, request: StartRequest, signal?: SignalRequest) {
  const [id, { ifExists }] = [request.id ?? uniqueId(yield* Effect.context<never>()), request]
  if (ifExists === "fail")
    return yield* invalid(id, 'the outbox starts a run after the commit, when ifExists: "fail" has no caller to tell.')
  yield* traced({ ...request, id }, (trace) =>
    addRow(outbox, id, (row) => ({
      _tag: "Start",
      ...toStoredStart(request),
      ...(trace && { trace }),
      ...(ifExists !== "attach" && { ifExists }),
      ...(signal && { orSignal: toStoredSignal(signal, row) })
    }))
  )
  return { id }
})

/** Stores what a call of `start` asks for. */
export const addStart = (outbox: OutboxService, call: Call): Added<{ readonly id: string }> =>
  Effect.flatMap(requestTo<StartRequest>(outbox.engine, call), (request) => addStartRow(outbox, request))

/** Stores what a call of `send` asks for. */
export const addSignal = (outbox: OutboxService, call: Call): Added<void> =>
  Effect.flatMap(requestTo<SignalRequest>(outbox.engine, call), (request) =>
    addRow(outbox, request.to, (row) => ({ _tag: "Signal", ...toStoredSignal(request, row) }))
  )

/** Stores what a call of `startOrSignal` asks for. */
export const addStartOrSignal = Effect.fnUntraced(function* (
  outbox: OutboxService,
  call: Effect.Effect<unknown, WorkflowError, Engine>
): Effect.fn.Return<{ readonly id: string }, WorkflowError | SqlError> {
  let signal: SignalRequest | undefined
  const startOrSignal: EngineService["startOrSignal"] = (start, sent) => {
    signal = sent
    return Effect.provideService(
      useStarter((starter) => starter.start(start)),
      Engine,
      outbox.engine
    )
  }
  const noting = Effect.provideService(call, Engine, { ...outbox.engine, startOrSignal })
  const start = yield* requestTo<StartRequest>(outbox.engine, noting)
  return yield* addStartRow(outbox, start, signal)
})
