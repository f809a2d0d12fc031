// The writes that end a run: by its own outcome, or from outside.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Struct from "effect/Struct"
import { failedStatuses, ownCodeOf } from "../../contract/failures.ts"
import { reportFailure } from "../../contract/reporting.ts"
import { statusOf } from "../../decider/outcome.ts"
import type { Address, Outcome, SignalMessage } from "../../model/history.ts"
import { type Message, read } from "../../model/messages.ts"
import { unlessHolding, withUnread } from "../../model/unread.ts"
import type { StoreError, WorkflowError } from "../../model/WorkflowError.ts"
import { countRun } from "../../supervisor/metrics.ts"
import { bareKeyEntryOf } from "../store/entries.ts"
import { holdsLine } from "../store/lines.ts"
import { type MessageRow, pageBytes, type RunRow, type SignalHead, type Store } from "../store/Store.ts"
import type { Ending, EndRun, OutboundMessage, Post } from "../store/writes.ts"
import { submitFor } from "./calls.ts"
import { successionOf } from "./forwarding.ts"
import type { Services } from "./services.ts"
import type { StoreTime } from "./StoreTime.ts"

/** An outcome as a store keeps it. */
export const toEnding = (outcome: Outcome): Ending => {
  const ending = { status: statusOf(outcome), outcome: JSON.stringify(outcome) }
  const hasFailed = outcome._tag !== "Succeeded" && failedStatuses.includes(ending.status)
  return hasFailed ? { ...ending, ownCode: ownCodeOf(outcome) } : ending
}

/** Updates the metrics for a run whose ending has been stored, and reports the run if it has failed. */
export const countEnding = (context: Context.Context<never>, run: RunRow, ending: Ending, at: number): void => {
  countRun(context, run.workflow, ending.status, at - run.startedAt)
  if (ending.ownCode !== undefined) reportFailure(context, run, JSON.parse(ending.outcome))
}

/** Updates the metrics if this accepted write from outside has ended the run. */
export const countIfEnded = (run: RunRow, write: EndRun | Post): Effect.Effect<void> =>
  Effect.map(Effect.context<never>(), (context) => {
    if (write._tag === "EndRun") countEnding(context, run, write.ending, write.at)
  })

/** Stores an ending from outside for a caller that is waiting, and says whether it was accepted. */
export const storeEnding = (run: RunRow, write: EndRun): Effect.Effect<boolean, WorkflowError, Services> =>
  Effect.tap(submitFor(run.id, write), (isAccepted) => (isAccepted ? countIfEnded(run, write) : Effect.void))

/** The message that tells a run's parent, if it has one, how the run has ended. */
export const notifyParent = ({ key, parent }: RunRow, outcome: Outcome, at: number): Array<OutboundMessage> =>
  parent === null
    ? []
    : [
        {
          key: parent.key,
          message: JSON.stringify({ _tag: "ChildEnded", at, task: parent.task, key, outcome } satisfies Message)
        }
      ]

/** The signals in a run's inbox. */
const signalsIn = Effect.fnUntraced(function* (store: Store, { key }: RunRow) {
  const signals: Array<Address> = []
  for (let from = 0, page; (page = yield* store.inbox(key, from, pageBytes)).length > 0; from = page.at(-1)!.number + 1)
    for (const { signal } of page) if (signal !== null) signals.push(signal)
  return signals
})

/**
 * The write that ends a run from outside. A store takes an identical ending for a repeat, so each outcome gets a
 * `nonce`, which readers ignore. Then only one of two simultaneous endings is accepted.
 */
export const toEndRun = (time: StoreTime["Service"], run: RunRow, outcome: Outcome): EndRun => {
  const at = time.now()
  return {
    _tag: "EndRun",
    key: run.key,
    at,
    ending: { ...toEnding(outcome), outcome: JSON.stringify({ ...outcome, nonce: time.nextKey() }) },
    outbox: notifyParent(run, outcome, at)
  }
}

/** Decodes a stored signal. If this process cannot read it, only its head is known, and it cannot be forwarded. */
export const signalOf = (text: string, head: SignalHead): SignalMessage => {
  const found = Result.getOrUndefined(Result.try(() => read.message(text)))
  return found?._tag === "Signal" ? Struct.omit(found, ["_tag", "at"]) : { ...Struct.omit(head, ["at"]), value: null }
}

/** All unread messages of a run. */
export const messagesOf = Effect.fnUntraced(function* (
  store: Store,
  { key }: RunRow
): Effect.fn.Return<Array<MessageRow>, StoreError> {
  const inbox: Array<MessageRow> = []
  for (let page; (page = yield* store.messages(key, (inbox.at(-1)?.number ?? 0) + 1, Infinity, pageBytes)).length > 0;)
    for (const message of page) inbox.push(message)
  return inbox
})

/**
 * Ends a run on behalf of its owner. Unread signals from `startOrSignal` go to a new run. Other signals are dropped
 * together with their keys, so that sending them again delivers them. The write is refused if the inbox has grown since
 * it was read.
 */
export const toEndRunWithInbox = (
  time: StoreTime["Service"],
  run: RunRow,
  given: Outcome,
  inbox: ReadonlyArray<MessageRow>
): EndRun => {
  const signals = inbox.flatMap(({ message, signal }) => (signal ? signalOf(message, signal) : []))
  const unread = unlessHolding(holdsLine({ ...run, status: statusOf(given) }), signals)
  const dropped = unread.filter(({ request, start }) => start === undefined && !request)
  const write = toEndRun(time, run, withUnread(given, dropped))
  const succession = successionOf(time, { ...run, status: write.ending.status, endedAt: write.at }, unread)
  return {
    ...write,
    unread: inbox.length,
    removed: dropped.flatMap((signal) => (signal.keyless ? [] : bareKeyEntryOf(run.id, signal))),
    successor: succession?.successor,
    outbox: [...write.outbox, ...(succession?.messages ?? [])]
  }
}

/** Ends a run that has timed out. The write is refused if the run has advanced since it was read. */
const timeOut = Effect.fnUntraced(function* (store: Store, time: StoreTime["Service"], run: RunRow, given: Outcome) {
  const events = (yield* store.progressions([run.key])).get(run.key)?.events ?? 0
  return { ...toEndRunWithInbox(time, run, given, yield* messagesOf(store, run)), events }
})

/** The write that ends a run from outside. The body is not run again, so none of its finalizers run. */
export const abort = (
  store: Store,
  time: StoreTime["Service"],
  run: RunRow,
  given: Outcome
): Effect.Effect<EndRun, StoreError> =>
  given._tag === "Aborted" && given.reason._tag === "TimedOut"
    ? timeOut(store, time, run, given)
    : Effect.map(signalsIn(store, run), (signals) => toEndRun(time, run, withUnread(given, signals)))
