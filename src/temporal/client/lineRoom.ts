// With no worker a line cannot continue as new. Its next workflow task gets all its signals at once, and has five seconds for them.
// A run is stored before it joins its line, so a start asks first whether the line has room.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { setRecent } from "../../internal/recent.ts"
import type { InOrder } from "../../runtime/model/inOrder.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, perClient, unlessMissing } from "../connection/link.ts"
import { lineIdOf } from "../protocol/lineProtocol.ts"
import { findRun } from "../reading/inspect.ts"

/**
 * The number of events from which a line takes no new run, and the milliseconds for which a start then waits for a
 * worker to catch up. Temporal takes 10,000 signals, and each waiting run sends one more signal once a worker has that
 * run.
 */
export const lineBounds = { events: 2000, wait: 10_000 }

/** A process that has found room makes this many starts, within this many milliseconds, without checking again. */
const unasked = { starts: 10, millis: 1000 }

/** The unchecked starts that are left, by the ids of recent lines. */
const allowances = perClient(() => new Map<string, { starts: number; readonly until: number }>())

/** Fails if a start would store a run for which its line has no room. `restarts` says that it replaces a run which has ended. */
export const checkRoomInLine = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  inOrder: InOrder,
  restarts: boolean
): Effect.fn.Return<void, WorkflowError> {
  const line = lineIdOf(inOrder)
  const allowance = allowances(link).get(line)
  if (allowance && allowance.until > Date.now() && allowance.starts-- > 0) return
  const hasRoom = Effect.map(
    unlessMissing(callFor(link, id, () => link.plain.workflow.getHandle(line).describe())),
    (found) => found?.status.name !== "RUNNING" || found.historyLength < lineBounds.events
  )
  if (yield* hasRoom)
    return setRecent(allowances(link), line, { starts: unasked.starts, until: Date.now() + unasked.millis })
  if (!restarts && (yield* unlessMissing(findRun(link, id)))) return
  const schedule = Schedule.upTo(Schedule.spaced("500 millis"), { duration: lineBounds.wait })
  if (yield* Effect.repeat(hasRoom, { schedule, until: (has) => has })) return
  const message =
    `its line has taken ${lineBounds.events} starts while no worker has served it, so this one is not stored. ` +
    "Start a worker in this namespace, and try again."
  return yield* new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
})
