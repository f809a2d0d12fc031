// Sends signals, for clients and for bodies alike.
import * as Effect from "effect/Effect"
import { signalClashOf } from "../../contract/requests.ts"
import { toStoredStart } from "../../contract/storedStart.ts"
import type { SignalMessage, Trace } from "../../model/history.ts"
import { decoding } from "../../model/messages.ts"
import type { Receipt } from "../../model/Receipt.ts"
import { refuseSealed } from "../../model/sealed.ts"
import { keyReused, SignalKeys } from "../../model/SignalKeys.ts"
import type { SignalRequest, StartRequest } from "../../model/Starter.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { toInboxMessage } from "../store/inbox.ts"
import { anyValue, keyEntryOf } from "../store/entries.ts"
import type { EntryRow, RunRow } from "../store/Store.ts"
import { brieflyFor, storeNow, submitFor } from "./calls.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { findRun, outlineOf, summary } from "./inspect.ts"
import { wasTaken } from "./receipts.ts"
import { create, toCreateRun } from "./starting.ts"

/** A signal or a request on its way to the run with the id `to`, and the entry that keeps it from arriving twice. */
export interface Outgoing {
  readonly to: string
  readonly message: SignalMessage
  readonly entry: EntryRow
  readonly receipt?: Receipt | undefined
}

/** Gives a signal a key, unless it has one. */
export const toOutgoing = (given: SignalRequest, isRequest = false): Effect.Effect<Outgoing, never, StoreTime> =>
  StoreTime.useSync((time) => {
    const { key, madeUpKey, receipt, signal, to, value } = given
    const message: SignalMessage = {
      signal,
      ...(isRequest && { request: true }),
      value,
      key: key ?? madeUpKey ?? time.nextKey(),
      ...(key === undefined && { keyless: true })
    }
    return { to, message, entry: keyEntryOf(to, message, time.now()), receipt }
  })

/**
 * Whether a signal's key is on record: with this `run`, or else with any that has had the id. It fails if the key came
 * with another value.
 */
export const isKeyKnown = Effect.fnUntraced(function* (
  { entry, message, to }: Outgoing,
  run?: RunRow
): Effect.fn.Return<boolean, WorkflowError, Services> {
  if (run === undefined && message.keyless) return false
  const known = yield* brieflyFor<ReadonlyArray<EntryRow>>(to, (store) =>
    run ? store.entries(run.key, [entry.kind], entry.name) : store.keyEntries(entry.name)
  )
  const values = yield* decoding(to, () => known.map(({ value }) => refuseSealed(value)))
  if (values.length === 0) return false
  return values.includes(entry.value) || values.includes(anyValue) || (yield* keyReused(to, message))
})

/** A sealed inbox opens or closes for good within moments. After five seconds its owner is taken for dead. */
const [sealedPause, sealedTries] = [50, 100]

/** Posts a signal, and says whether the run has it. A run that has ended may have had it before. */
export const deliver = Effect.fnUntraced(function* (
  run: RunRow,
  signal: Outgoing
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const [{ id, key }, { entry, message, receipt }] = [run, signal]
  for (let tries = 0; ; tries++) {
    const at = yield* storeNow
    const kind = tries < sealedTries ? "signal" : undefined
    if (yield* submitFor(id, { _tag: "Post", kind, key, at, entry, receipt, ...toInboxMessage(message, at) }))
      return true
    const [current] = yield* brieflyFor(id, (store) => store.runsByKey([key]))
    if ((yield* wasTaken(id, receipt)) || (yield* isKeyKnown(signal, run))) return true
    if (current?.endedAt !== null) return SignalKeys.of(yield* outlineOf(run)).has(message)
    yield* Effect.sleep(sealedPause)
  }
})

/** Stores a signal for a run. Its key makes a repeated write harmless, and its receipt does so once the run is purged. */
export const sendSignal = Effect.fnUntraced(
  function* (request: SignalRequest): Effect.fn.Return<void, WorkflowError, Services> {
    if (yield* deliver(yield* findRun(request.to), yield* toOutgoing(request))) return
    return yield* new WorkflowError({ id: request.to, reason: { _tag: "AlreadyEnded" } })
  },
  (sent, { receipt, to }) =>
    Effect.catch(sent, (error) =>
      error.reason._tag === "NotFound"
        ? Effect.flatMap(wasTaken(to, receipt), (isTaken) => (isTaken ? Effect.void : error))
        : error
    )
)

/** Signals the run that has the id. If there is none, or it has ended, a new one starts with the signal in its inbox. */
export const startOrSignal = Effect.fnUntraced(function* (
  start: StartRequest,
  request: SignalRequest,
  trace: Trace | undefined
): Effect.fn.Return<RunRow, WorkflowError, Services> {
  const [signal, time] = [yield* toOutgoing(request), yield* StoreTime]
  const { entry, message, to } = signal
  const forwardable = { ...signal, message: { ...message, start: toStoredStart(start) } }
  while (true) {
    const run = yield* brieflyFor(to, (store) => store.runById(to))
    const clash = run && signalClashOf(summary(run), start)
    if (clash) return yield* clash
    if (run && ((yield* isKeyKnown(signal)) || (yield* deliver(run, forwardable)))) return run
    const created = toCreateRun(start, { key: time.nextKey(), trace, signal: message }, run ?? null, time.now())
    const write = { ...created, entries: [...(created.entries ?? []), entry] }
    if (yield* create(write)) return write.run
  }
})
