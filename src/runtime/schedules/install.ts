// Starts a schedule's own run, or changes it.
import * as Effect from "effect/Effect"
import { byteSize } from "../../internal/text.ts"
import { endIfElsewhere, findSummary, idTaken } from "../contract/ownRuns.ts"
import { alreadyExists } from "../contract/requests.ts"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { type Order, ordered } from "../cron/orders.ts"
import { firstTick, tickAfter } from "../cron/plan.ts"
import { newSkips } from "../cron/skips.ts"
import type { State, Version } from "../cron/state.ts"
import { scheduleWorkflow } from "../model/builtIn.ts"
import { schedulePrefix } from "../model/ownRuns.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { isActive, readSchedule, startOrOrder, type Stored } from "./stored.ts"
import type { Ticker } from "./ticker.ts"

/**
 * The most bytes that waiting ticks may take. Those ticks keep their payloads, and a state has to fit in one payload.
 */
const mostWaiting = 1_500_000

const invalid = (id: string, message: string): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "Invalid", message } })

/** Why an active schedule must not take an order from a ticker, or `undefined` if it may. */
const refusalOf = (before: Stored, { workflow }: Ticker, order: Order, now: number): WorkflowError | undefined => {
  const { id } = before.run
  if (before.run.workflow !== workflow.name) {
    const origin = before.run.workflow === scheduleWorkflow ? "was created at run time" : "is among a worker's handlers"
    return alreadyExists(id, `That schedule ${origin}. Remove it first, or choose another name.`)
  }
  if (!("state" in before)) return undefined
  const state = ordered(before.state, order, now)
  return state.due?.some(({ version }) => version) && byteSize(JSON.stringify(state), mostWaiting) > mostWaiting
    ? invalid(
        id,
        `with the payloads of its waiting ticks it would have over ${mostWaiting} bytes. Let those start first.`
      )
    : undefined
}

/** The state that a schedule's next run begins with. */
const firstState = (before: Stored | undefined, version: Version, at: number): State => {
  const last = before && "state" in before ? before.state : undefined
  if (last !== undefined && isActive(before!)) return last
  // A schedule that was removed begins anew. But its runs may still be going, and the receipts of its starts are still
  // kept, so its time must not go back.
  const [now, removedAt] = [Math.max(at, last?.now ?? at), before?.run.endedAt]
  const first = firstTick(version.plan, now)
  const tick = removedAt === undefined ? first : Math.max(first, tickAfter(version.plan, removedAt))
  const runs = last === undefined ? [] : last.runs
  return { ...version, tick, now, skips: newSkips(Math.min(now, tick - 1), removedAt), ...(runs && { runs }) }
}

/**
 * Starts a schedule's own run on a task list. If that run exists, it gets the new version and moves to the task list.
 */
export const install = Effect.fnUntraced(function* (
  ticker: Ticker,
  name: string,
  version: Version,
  taskList: string
): Effect.fn.Return<void, WorkflowError, Engine> {
  const [id, at] = [schedulePrefix + name, Math.floor(yield* engineTime)]
  const order: Order = { _tag: "Replan", at, version }
  const run = yield* findSummary(id)
  let before = run && (yield* readSchedule(name))
  if (run !== undefined && before === undefined) return yield* idTaken(run, "schedule")
  if (before !== undefined && isActive(before)) {
    yield* refusalOf(before, ticker, order, at) ?? Effect.void
    const restarts = before.run.endedAt !== undefined || before.run.taskList !== taskList
    if ("encrypted" in before && restarts) return yield* invalid(id, before.encrypted)
    // The old run may have taken more orders and ticks before it was ended.
    if (yield* endIfElsewhere(before.run, taskList)) before = yield* readSchedule(name)
  }
  yield* startOrOrder({ id, taskList, workflow: ticker.workflow.name }, firstState(before, version, at), order)
})
