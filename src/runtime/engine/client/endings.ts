// The writes that end a run: by its own outcome, or from outside.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { statusOf } from "../../decider/outcome.ts"
import type { Address, Outcome } from "../../model/history.ts"
import type { Message } from "../../model/messages.ts"
import { withUnread } from "../../model/unread.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { countRun } from "../../supervisor/metrics.ts"
import { pageBytes, type RunRow, type Store } from "../store/Store.ts"
import type { Ending, EndRun, OutboundMessage, Post } from "../store/writes.ts"
import type { StoreTime } from "./StoreTime.ts"

/** An outcome as a store keeps it. */
export const toEnding = (outcome: Outcome): Ending => ({ status: statusOf(outcome), outcome: JSON.stringify(outcome) })

/** Counts a run whose ending has been stored. */
export const countEnding = (context: Context.Context<never>, run: RunRow, { status }: Ending, at: number): void =>
  countRun(context, run.workflow, status, at - run.startedAt)

/** Counts a run if a write from outside, which has been accepted, has ended it. */
export const countIfEnded = (run: RunRow, write: EndRun | Post): Effect.Effect<void> =>
  Effect.map(Effect.context<never>(), (context) => {
    if (write._tag === "EndRun") countEnding(context, run, write.ending, write.at)
  })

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
 * The write that ends a run from outside. Its body is not run again, so none of its finalizers are. A store takes an
 * equal ending for a repeat, so each has a `nonce`, which readers ignore: of two at one moment only one is accepted.
 */
export const abort = (
  store: Store,
  time: StoreTime["Service"],
  run: RunRow,
  given: Outcome
): Effect.Effect<EndRun, StoreError> =>
  Effect.map(signalsIn(store, run), (signals) => {
    const [at, outcome] = [time.now(), withUnread(given, signals)]
    return {
      _tag: "EndRun",
      key: run.key,
      at,
      ending: { status: statusOf(outcome), outcome: JSON.stringify({ ...outcome, nonce: time.nextKey() }) },
      outbox: notifyParent(run, outcome, at)
    }
  })
