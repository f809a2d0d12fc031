// Starts, changes, pauses and removes the own run of a watch of either kind.
import * as Effect from "effect/Effect"
import { isSameData } from "../../internal/roundTrip.ts"
import { endIfElsewhere, findRun, findSummary, idTaken } from "../contract/ownRuns.ts"
import { alreadyExists } from "../contract/requests.ts"
import { Engine } from "../contract/service.ts"
import { watchWorkflow } from "../model/builtIn.ts"
import { apartFromHooks } from "../model/hook.ts"
import { movesTo } from "../model/moves.ts"
import { hasStopped, watchPrefix } from "../model/ownRuns.ts"
import { memoryIdOf, toRestartWatch } from "../model/watches.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"
import type { Signal } from "../Signal.ts"
import * as Workflow from "../Workflow.ts"
import { builtInWatcher } from "./created.ts"
import { replanned } from "./expected.ts"
import { type Plan, State } from "./model.ts"
import { Paused, Planned } from "./orders.ts"
import { invalid, readWatch, stateOf, type Stored } from "./stored.ts"

type Change<A = void> = Effect.Effect<A, WorkflowError, Engine>

/** Where a watch's own run is to run. */
interface Place {
  readonly workflow: string
  readonly taskList: string
}

/** Stores an order, and starts the watch's run from a state unless that run is live. */
const startOrOrder = <A>(
  name: string,
  { taskList, workflow }: Place,
  state: State,
  signal: Signal<A>,
  value: A
): Change =>
  Workflow.make(workflow, { payload: State })
    .startOrSignal(state, { id: watchPrefix + name, taskList, signal, value })
    // The run never ends, and neither would its trace.
    .pipe(Effect.withTracerEnabled(false), apartFromHooks, Effect.asVoid)

/**
 * Signals a live run. If the run has ended meanwhile, the state that was read is stale, so the caller begins `again`.
 */
const order = <A>(name: string, signal: Signal<A>, value: A, again: () => Change): Change =>
  Effect.catchReason(signal.send(watchPrefix + name, value), "WorkflowError", "AlreadyEnded", again)

const readOwn = (name: string): Change<Stored | undefined> =>
  Effect.flatMap(readWatch(name), (found) =>
    found === undefined || "state" in found ? Effect.succeed(found) : idTaken(found.run, "watch")
  )

/** Reads a run that has just been ended. If the run has been purged already, the earlier reading is used. */
const readEnded = (name: string, before: Stored): Change<Stored> =>
  Effect.map(readOwn(name), (last) => last ?? { ...before, run: { ...before.run, endedAt: before.state.at } })

/** The state that a watch's next run begins with. It keeps the memory of the previous run, even after a removal. */
const firstState = Effect.fnUntraced(function* (name: string, before: Stored | undefined, plan: Plan) {
  const kept = before === undefined ? yield* findRun(memoryIdOf(name)) : undefined
  const last = before?.state ?? (kept?.workflow === watchWorkflow ? yield* stateOf(name, kept) : undefined)
  const { at = 0, memory = { seen: [], taken: [] }, ready = [] } = last ?? {}
  // Files that are still to start stay in the folder in which they were found. The order that follows has the new folder.
  const first = ready.length > 0 ? { ...plan, path: last!.plan.path } : plan
  return before?.isActive ? replanned(before.state, first) : { plan: first, memory, ready, at, nextScanAt: 0 }
})

/** Ends the run that keeps a removed watch's memory, unless that run has the state that is to be kept. */
const dropMemory = Effect.fnUntraced(function* (name: string, unless?: State) {
  const kept = yield* findRun(memoryIdOf(name))
  if (kept?.workflow === watchWorkflow && kept.endedAt === undefined && !isSameData(kept.payload, unless))
    yield* Runs.terminate(kept.id, { note: "a later run has the watch's memory." })
})

/** Starts a watch's own run on a task list. If that run exists, it gets the new plan and moves to the task list. */
export const install = Effect.fnUntraced(function* (
  name: string,
  plan: Plan,
  place: Place
): Effect.fn.Return<void, WorkflowError, Engine> {
  const [run, again] = [yield* findSummary(watchPrefix + name), () => install(name, plan, place)]
  const isInPlace = run?.workflow === place.workflow && run.taskList === place.taskList && run.endedAt === undefined
  if (isInPlace) return yield* order(name, Planned, plan, again)
  let before = run && (yield* readOwn(name))
  if (before?.isActive && before.run.workflow !== place.workflow) {
    const origin = before.run.workflow === watchWorkflow ? "was created at run time" : "is among a worker's handlers"
    return yield* alreadyExists(before.run.id, `That watch ${origin}. Remove it first, or choose another name.`)
  }
  // The old run may have taken more files before it was ended.
  if (yield* endIfElsewhere(before?.run, place.taskList)) before = yield* readEnded(name, before!)
  if (before !== undefined && before.run.endedAt === undefined) return yield* again()
  yield* startOrOrder(name, place, yield* firstState(name, before, plan), Planned, plan)
  yield* dropMemory(name)
})

const notFound = (name: string): WorkflowError =>
  new WorkflowError({ id: watchPrefix + name, reason: { _tag: "NotFound" } })

/** Pauses a watch, or lets it go on. If the watch is between two task lists, the order completes its move. */
export const setPaused = Effect.fnUntraced(function* (
  name: string,
  paused: boolean
): Effect.fn.Return<void, WorkflowError, Engine> {
  const stored = yield* readOwn(name)
  if (stored !== undefined && hasStopped(stored.run))
    return yield* invalid(name, `the watch has stopped, because the run behind it has failed. ${toRestartWatch}`)
  if (!stored?.isActive) return yield* notFound(name)
  const taskList = movesTo(stored.run.outcome)
  yield* taskList === undefined
    ? order(name, Paused, paused, () => setPaused(name, paused))
    : startOrOrder(name, { workflow: stored.run.workflow, taskList }, stored.state, Paused, paused)
})

/**
 * Temporal's retention removes any ended run, but never a delayed run. So a removed watch's memory is a delayed run's
 * payload.
 */
const keepMemory = Effect.fnUntraced(function* (name: string, { hasMemory, run, state: last }: Stored) {
  const state = run.endedAt === undefined ? last : { ...last, endedRun: run.key }
  yield* dropMemory(name, state)
  if (!hasMemory) return
  const options = {
    id: memoryIdOf(name),
    taskList: run.taskList,
    delay: "3650 days",
    ifExists: "restartIfEnded"
  } as const
  yield* apartFromHooks(builtInWatcher.workflow.start(state, options))
})

/** Keeps what the run with a watch's id knows now, unless that run is a user's. */
export const keepLatestMemory = (name: string): Change =>
  Effect.flatMap(readWatch(name), (found) => (found && "state" in found ? keepMemory(name, found) : Effect.void))

/** Ends a watch's own run, or dismisses its failure, and keeps its memory. `false` if the watch had been removed. */
export const remove = Effect.fnUntraced(function* (name: string): Effect.fn.Return<boolean, WorkflowError, Engine> {
  const stored = yield* readOwn(name)
  if (stored === undefined) return yield* notFound(name)
  // Only a live run can be ended for good, and any order completes a move.
  if (stored.isActive && stored.run.endedAt !== undefined) yield* setPaused(name, true)
  // On Temporal the memory is also saved beforehand, in case this process dies right after the run has ended.
  yield* keepMemory(name, stored)
  const wasListed = yield* hasStopped(stored.run)
    ? Engine.use((engine) => engine.dismiss(stored.run.id, stored.run.key))
    : Runs.terminate(stored.run.id, { note: "the watch was removed." })
  const last = yield* readOwn(name)
  if (last?.isActive === false) yield* keepMemory(name, last)
  return wasListed
})
