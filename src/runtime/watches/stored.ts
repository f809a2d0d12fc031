// Reads a watch from its own run, with the orders that no worker has carried out yet.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { unlessMissing } from "../contract/ownRuns.ts"
import { Engine } from "../contract/service.ts"
import type { RunDescription } from "../contract/views.ts"
import type { Event, SignalMessage } from "../model/history.ts"
import { movesTo } from "../model/moves.ts"
import { watchOf, watchPrefix } from "../model/ownRuns.ts"
import { remembersFiles } from "../model/watches.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { expectedAt, firstPeriod } from "./expected.ts"
import { missedIdOf, runIdOf } from "./ids.ts"
import { forgetting } from "./memory.ts"
import { Plan, State } from "./model.ts"
import { Gone, GoneFile, type Order, ordered, Paused, Planned } from "./orders.ts"

/** A watch's own run, active or not, with the state that a next run would begin with. */
export interface Stored {
  readonly run: RunDescription
  readonly state: State
  /** Whether the watch has not been removed. A run that has ended for a move to another task list is still active. */
  readonly isActive: boolean
  /** Whether the run's payload remembers files, which keeps a purge from removing it. */
  readonly hasMemory: boolean
}

const [isState, isPlan, isGoneFile] = [Schema.is(State), Schema.is(Plan), Schema.is(GoneFile)]

/** The error for a call that a watch refuses. */
export const invalid = (name: string, message: string): WorkflowError =>
  new WorkflowError({ id: watchPrefix + name, reason: { _tag: "Invalid", message } })

/**
 * The state in a run's payload. It fails if the payload has no state, because a watch without its memory would take
 * files again.
 */
export const stateOf = (
  name: string,
  run: RunDescription,
  payload: unknown = run.payload
): Effect.Effect<State, WorkflowError> =>
  isState(payload) ? Effect.succeed(payload) : invalid(name, run.encrypted ?? "its stored state cannot be read.")

const toOrders = ({ signal, value }: SignalMessage): Array<Order> => {
  if (signal === Planned.name && isPlan(value)) return [{ signal: "Planned", value }]
  return signal === Paused.name && typeof value === "boolean" ? [{ signal: "Paused", value }] : []
}

/** A state without the files and the missed times whose runs have been started. Those runs may have been purged since. */
const withoutStarted = (name: string, given: State, history: ReadonlyArray<Event>): State => {
  const steps = new Set(history.flatMap((event) => (event._tag === "ChildStarted" ? event.step : [])))
  const ids = new Set(
    history.flatMap((event) => (event._tag === "ChildRequested" && steps.has(event.step) ? event.id : []))
  )
  let state = {
    ...given,
    ready: given.ready.filter((file) => !ids.has(watchPrefix + runIdOf(name, { ...given, file })))
  } as State
  while (expectedAt(state) < Infinity) {
    const period = firstPeriod(state)
    if (!ids.has(missedIdOf(name, period.expectedAt))) break
    state = period.settled
  }
  return state
}

/**
 * The watch with this name, even if it has been removed. If a user's run has the watch's id, only that run is given.
 */
export const readWatch = (
  name: string
): Effect.Effect<Stored | { readonly run: RunDescription } | undefined, WorkflowError, Engine> =>
  Effect.gen(function* () {
    const [engine, id] = [yield* Engine, watchPrefix + name]
    const run = yield* engine.describe(id)
    if (watchOf(run) === undefined) return { run }
    // An order moves from the inbox to the history, so the inbox is read first.
    const [inbox, history] = [yield* engine.inbox(id), yield* engine.history(id)]
    const first = history.findLast((event) => event._tag === "RunStarted" || event._tag === "ContinuedAsNew")
    const recorded = history.flatMap((event): ReadonlyArray<SignalMessage> =>
      event._tag === "SignalReceived" ? [event] : event._tag === "ContinuedAsNew" ? event.signals : []
    )
    const signals = [...new Map([...recorded, ...inbox].map((signal) => [signal.key, signal])).values()]
    const begun = withoutStarted(name, yield* stateOf(name, run, first?.payload), history)
    const gone = signals.flatMap(({ signal, value }) => (signal === Gone.name && isGoneFile(value) ? [value] : []))
    const state = signals.flatMap(toOrders).reduce(ordered, { ...begun, memory: forgetting(begun.memory, gone) })
    const isActive = run.endedAt === undefined || movesTo(run.outcome) !== undefined
    return { run, state, isActive, hasMemory: remembersFiles(begun) }
  }).pipe(unlessMissing)
