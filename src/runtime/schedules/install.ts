// Starts a schedule's own run, or changes it.
import * as Effect from "effect/Effect"
import { byteSize } from "../../internal/text.ts"
import { alreadyExists } from "../contract/requests.ts"
import { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { type Order, ordered } from "../cron/orders.ts"
import { tickAfter } from "../cron/plan.ts"
import type { State, Version } from "../cron/state.ts"
import { scheduleWorkflow } from "../model/builtIn.ts"
import { schedulePrefix } from "../model/ownRuns.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { endIfElsewhere, findRun, findSummary, idTaken, wasMoved } from "./startup.ts"
import { Ordered, readRun, type Stored } from "./stored.ts"
import type { Ticker } from "./ticker.ts"

/** In bytes. Ticks that wait keep the payloads that they came with, and a state has to fit in one payload. */
const mostWaiting = 1_500_000

const invalid = (id: string, message: string): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "Invalid", message } })

/** Why an active schedule must not take an order from a ticker, if that is so. */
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

/** Starts a schedule's run on a task list, or gives the one that exists its new version and moves it there. */
export const install = Effect.fnUntraced(function* (
  ticker: Ticker,
  name: string,
  version: Version,
  taskList: string
): Effect.fn.Return<void, WorkflowError, Engine> {
  const [id, at] = [schedulePrefix + name, Math.floor(yield* engineTime)]
  const order: Order = { _tag: "Replan", at, version }
  let first: State = { ...version, tick: tickAfter(version.plan, at), now: at, runs: [] }
  const run = yield* findSummary(id)
  if (run !== undefined) {
    const inbox = yield* Engine.use((engine) => engine.inbox(id))
    const before = yield* readRun(run, inbox)
    if (before === undefined) return yield* idTaken(run, "schedule")
    yield* (run.endedAt === undefined && refusalOf(before, ticker, order, at)) || Effect.void
    if ("encrypted" in before && run.endedAt === undefined && run.taskList !== taskList)
      return yield* invalid(id, before.encrypted)
    const last = (yield* endIfElsewhere(run, taskList)) ? yield* readRun(run, inbox) : before
    if (last !== undefined && "state" in last) {
      // The receipts of its starts are still kept, so its time must not go back.
      const now = Math.max(at, last.state.now ?? at)
      const fresh = { ...version, tick: tickAfter(version.plan, now), now }
      // A schedule that was removed begins anew, but its runs may still be going.
      const isRemoved = run.endedAt !== undefined && !wasMoved(yield* findRun(id), taskList)
      first = isRemoved ? { ...fresh, ...(last.state.runs && { runs: last.state.runs }) } : last.state
    }
  }
  // The run never ends, and neither would its trace.
  yield* Effect.withTracerEnabled(
    ticker.workflow.startOrSignal(first, { id, taskList, signal: Ordered, value: order }),
    false
  )
})
