// The write with which an owner ends its run, and what becomes of the signals that the body has not taken.
import type { Mutable } from "effect/Types"
import { turnedAway } from "../../decider/Answers.ts"
import { statusOf } from "../../decider/outcome.ts"
import type { Outcome, SignalMessage } from "../../model/history.ts"
import { unlessHolding, withUnread } from "../../model/unread.ts"
import type { StoreTime } from "../client/StoreTime.ts"
import { notifyParent, toEnding } from "../client/endings.ts"
import { successionOf } from "../client/forwarding.ts"
import { ofAnswer } from "../store/entries.ts"
import { holdsLine } from "../store/lines.ts"
import type { RunRow } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"

/**
 * Puts a run's ending into a write. Unread signals from `startOrSignal` go to a new run, other unread signals go into
 * the outcome, and unread requests are rejected.
 */
export const recordEnding = (
  time: StoreTime["Service"],
  write: Mutable<AdvanceRun>,
  run: RunRow,
  given: Outcome,
  left: ReadonlyArray<SignalMessage>
): void => {
  const { at } = write
  const unread = left.length === 0 ? left : unlessHolding(holdsLine({ ...run, status: statusOf(given) }), left)
  const outcome =
    unread.length === 0
      ? given
      : withUnread(
          given,
          unread.filter(({ start }) => start === undefined)
        )
  write.ending = toEnding(outcome)
  write.outbox = [...write.outbox, ...notifyParent(run, outcome, at)]
  if (unread.length === 0) return
  const answers = unread.filter(({ request }) => request).map((request) => ofAnswer(turnedAway(request), at))
  if (answers.length > 0) write.entries = [...(write.entries ?? []), ...answers]
  const succession = successionOf(time, { ...run, status: write.ending.status, endedAt: at }, unread)
  if (succession === undefined) return
  write.successor = succession.successor
  write.outbox = [...write.outbox, ...succession.messages]
}
