import * as Effect from "effect/Effect"
import type { SignalMessage } from "../../model/history.ts"
import { type Message, readToShow } from "../../model/messages.ts"
import { referenceOf } from "../../model/signalReference.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import { brieflyFor, storeNow, submitFor } from "./calls.ts"
import type { Services } from "./services.ts"
import { messagesOf, signalOf } from "./endings.ts"
import { eventsOf, findRun } from "./inspect.ts"

/** Makes a run skip its current backoffs, and gives a parked run another try. */
export const retryNow = Effect.fnUntraced(function* (id: string): Effect.fn.Return<boolean, WorkflowError, Services> {
  const { key, status } = yield* findRun(id)
  const tasks = yield* brieflyFor(id, (store) => store.tasksOf(key))
  const at = yield* storeNow
  if (status !== "parked" && !tasks.some((task) => task.dueAt > at && !task.cancelled)) return false
  const message = JSON.stringify({ _tag: "RetryNow", at } satisfies Message)
  return yield* submitFor(id, { _tag: "Post", kind: "operator", key, at, message })
})

/** The signals that are stored for a run. A signal moves from the inbox to the history, so they are read in that order. */
const signalsOf = Effect.fnUntraced(function* (run: RunRow) {
  const inbox = yield* brieflyFor(run.id, (store) => messagesOf(store, run))
  const recorded = (yield* eventsOf(run, 0, undefined, readToShow)).flatMap((event): ReadonlyArray<SignalMessage> =>
    event._tag === "SignalReceived" ? [event] : event._tag === "ContinuedAsNew" ? event.signals : []
  )
  return [...inbox.flatMap(({ message, signal }) => (signal ? signalOf(message, signal) : [])), ...recorded]
})

/** Lets a parked run go on without a signal that does not fit its Schema. */
export const discardSignal = Effect.fnUntraced(function* (
  id: string,
  reference: string
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const run = yield* findRun(id)
  if (run.status !== "parked" || !(yield* signalsOf(run)).some((each) => referenceOf(each) === reference)) return false
  const at = yield* storeNow
  const message = JSON.stringify({ _tag: "DiscardSignal", at, reference } satisfies Message)
  return yield* submitFor(id, { _tag: "Post", key: run.key, at, message })
})
