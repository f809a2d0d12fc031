// Sends signals, for clients and for bodies alike.
import * as Effect from "effect/Effect"
import { cannotStartOrSignal } from "../../contract/debounces.ts"
import { signalClashOf } from "../../contract/requests.ts"
import { toStoredStart } from "../../contract/storedStart.ts"
import type { SignalMessage, Trace } from "../../model/history.ts"
import { decoding } from "../../model/messages.ts"
import type { Receipt } from "../../model/Receipt.ts"
import { refuseSealed } from "../../model/sealed.ts"
import { keyReused, SignalKeys } from "../../model/SignalKeys.ts"
import { isKeyless, type SignalRequest, type StartRequest } from "../../model/Starter.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { toInboxMessage } from "../store/inbox.ts"
import { anyValue, keyEntryOf } from "../store/entries.ts"
import type { EntryRow, RunRow } from "../store/Store.ts"
import { brieflyFor, storeNow } from "./calls.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { findRun, outlineOf, startOf, summary } from "./inspect.ts"
import { Journal } from "./Journal.ts"
import { untraceable, wasTaken } from "./receipts.ts"
import { forRun, Recovery } from "./Recovery.ts"
import type { Post } from "../store/writes.ts"
import { checkTakesPlace } from "./lines.ts"
import { create, toCreateRun } from "./starting.ts"

/** A signal or a request on its way to the run with the id `to`, and the entry that keeps it from arriving twice. */
export interface Outgoing {
  readonly to: string
  readonly message: SignalMessage
  readonly entry: EntryRow
  readonly receipt?: Receipt | undefined
  readonly sender?: Post["sender"]
}

/** The entry of a signal's key, with the key of the run that has the entry. */
type KeyUse = EntryRow & { readonly run: string }

/** Prepares a signal for sending. A signal without a key gets a generated key. */
export const toOutgoing = (given: SignalRequest, isRequest = false): Effect.Effect<Outgoing, never, StoreTime> =>
  StoreTime.useSync((time) => {
    const { key = time.nextKey(), receipt, signal, to, value } = given
    const message: SignalMessage = {
      signal,
      ...(isRequest && { request: true }),
      value,
      key,
      ...(isKeyless(given) && { keyless: true })
    }
    return { to, message, entry: keyEntryOf(to, message, time.now()), receipt }
  })

/** Whether a signal's key is among the `known` entries. It fails if the key was used with another value. */
export const isAmong = Effect.fnUntraced(function* (
  { entry, message, to }: Outgoing,
  known: ReadonlyArray<EntryRow>
): Effect.fn.Return<boolean, WorkflowError> {
  const values = yield* decoding(to, () => known.map(({ value }) => refuseSealed(value)))
  if (values.length === 0) return false
  return values.includes(entry.value) || values.includes(anyValue) || (yield* keyReused(to, message))
})

/** Whether a run has recorded a signal's key. It fails if the key was used with another value. */
export const isKeyKnown = (signal: Outgoing, { key }: RunRow): Effect.Effect<boolean, WorkflowError, Services> =>
  Effect.flatMap(
    brieflyFor(signal.to, (store) => store.entries(key, [signal.entry.kind], signal.entry.name)),
    (known) => isAmong(signal, known)
  )

/** The entries of a signal's key in all the runs that have had the id. */
const usesOfKey = ({ entry, message, to }: Outgoing): Effect.Effect<ReadonlyArray<KeyUse>, WorkflowError, Services> =>
  message.keyless ? Effect.succeed([]) : brieflyFor(to, (store) => store.keyEntries(entry.name))

/**
 * The entries of a signal's key in the earlier runs that this run follows. A run from `restartIfFailed` follows no run:
 * it does all its work again, and so needs the same signals again.
 */
export const earlierUses = Effect.fnUntraced(function* (
  signal: Outgoing,
  run: RunRow
): Effect.fn.Return<ReadonlyArray<KeyUse>, WorkflowError, Services> {
  const uses = (yield* usesOfKey(signal)).filter((use) => use.run !== run.key)
  return uses.length > 0 && (yield* startOf(run))?.follows ? uses : []
})

/** Whether a body's step has sent its signal, may still send it, or must leave it to the run's next owner. */
export const standingOfSender = Effect.fnUntraced(function* (
  id: string,
  { entry, key, token }: NonNullable<Post["sender"]>
): Effect.fn.Return<"sent" | "open" | "takenOver", WorkflowError, Services> {
  if ((yield* brieflyFor(id, (store) => store.entries(key, [entry.kind], entry.name))).length > 0) return "sent"
  return (yield* brieflyFor(id, (store) => store.unread([key]))).get(key)?.token === token ? "open" : "takenOver"
})

/** A closed inbox reopens, or its run ends, within moments. After five seconds its owner is taken for dead. */
const [closedInboxPause, closedInboxTries] = [50, 100]

/**
 * Posts a signal, and returns whether the run has it. A run that has ended may have received it earlier. After `false`,
 * a body must check `standingOfSender`.
 */
export const deliver = Effect.fnUntraced(function* (
  run: RunRow,
  signal: Outgoing
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const [{ id, key }, { message, receipt, sender }] = [run, signal]
  // A body's signal without a key needs no entry at the receiver, because the sender's entry prevents a repeat.
  const entry = sender && message.keyless ? undefined : signal.entry
  const [{ submit }, recovery] = [yield* Journal, yield* Recovery]
  let mayBeStored = false
  for (let tries = 0; ; tries++) {
    const at = yield* storeNow
    const kind = tries < closedInboxTries ? "signal" : undefined
    const post: Post = { _tag: "Post", kind, key, at, entry, receipt, sender, ...toInboxMessage(message, at) }
    const tryOnce = Effect.tapError(submit(post), () => Effect.sync(() => (mayBeStored = true)))
    if (yield* forRun(id, recovery.retryBriefly(tryOnce))) return true
    if (sender && (yield* standingOfSender(id, sender)) !== "open") return false
    const [current] = yield* brieflyFor(id, (store) => store.runsByKey([key]))
    if ((yield* wasTaken(id, receipt)) || (yield* isKeyKnown(signal, run))) return true
    if (current === undefined && mayBeStored) return yield* untraceable(id)
    if (current?.endedAt !== null) return SignalKeys.of(yield* outlineOf(run)).has(message)
    yield* Effect.sleep(closedInboxPause)
  }
})

/**
 * Stores a signal for a run. The signal's key makes a repeated write harmless. After a purge, its receipt does that.
 */
export const sendSignal = Effect.fnUntraced(
  function* (request: SignalRequest & Pick<Post, "sender">): Effect.fn.Return<void, WorkflowError, Services> {
    const [run, signal] = [yield* findRun(request.to), { ...(yield* toOutgoing(request)), sender: request.sender }]
    if ((yield* isAmong(signal, yield* earlierUses(signal, run))) || (yield* deliver(run, signal))) return
    return yield* new WorkflowError({ id: request.to, reason: { _tag: "AlreadyEnded" } })
  },
  (sent, { receipt, to }) =>
    Effect.catch(sent, (error) =>
      error.reason._tag === "NotFound"
        ? Effect.flatMap(wasTaken(to, receipt), (isTaken) => (isTaken ? Effect.void : error))
        : error
    )
)

/**
 * Signals the run that has the id. If there is no such run, or it has ended, a new run starts with the signal in its
 * inbox.
 */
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
    if (run?.inLine?.debounced && run.endedAt === null) return yield* cannotStartOrSignal(to)
    // A signal to a debounced run is not forwarded. The run may be resumed meanwhile, and its follow-up would then
    // block the id.
    const sent = run?.inLine?.debounced ? signal : forwardable
    if (run && ((yield* isAmong(signal, yield* usesOfKey(signal))) || (yield* deliver(run, sent)))) return run
    yield* checkTakesPlace(run ?? null, start)
    const origin = { key: time.nextKey(), trace, signal: message, isForSignal: true }
    const created = toCreateRun(start, origin, run ?? null, time.now())
    const write = { ...created, entries: [...(created.entries ?? []), entry] }
    if ((yield* create(write)) || (yield* wasTaken(to, start.receipt))) return write.run
  }
})
