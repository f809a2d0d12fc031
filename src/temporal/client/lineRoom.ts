// With no worker a line cannot continue as new, and Temporal refuses its 10,001st signal. A run is stored before it joins its
// line, so a start asks first whether the line has room.
import * as Effect from "effect/Effect"
import { setRecent } from "../../internal/recent.ts"
import type { InOrder } from "../../runtime/model/inOrder.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, perClient, unlessMissing } from "../connection/link.ts"
import { lineIdOf } from "../protocol/lineProtocol.ts"
import { findRun } from "../reading/inspect.ts"

/** The events from which a line takes no new run. The rest is for repeats, and for the starts that have not asked. */
export const lineBounds = { events: 9000 }

/** A process that has found room makes so many starts without asking, within so many milliseconds. */
const unasked = { starts: 10, millis: 1000 }

/** By the ids of recent lines. */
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
  const found = yield* unlessMissing(callFor(link, id, () => link.plain.workflow.getHandle(line).describe()))
  if (found?.status.name !== "RUNNING" || found.historyLength < lineBounds.events)
    return setRecent(allowances(link), line, { starts: unasked.starts, until: Date.now() + unasked.millis })
  if (!restarts && (yield* unlessMissing(findRun(link, id)))) return
  const message =
    `its line has taken ${lineBounds.events} starts while no worker has served it, so this one is not stored. ` +
    "Start a worker in this namespace, and try again."
  return yield* new WorkflowError({ id, reason: { _tag: "StoreFailed", message } })
})
