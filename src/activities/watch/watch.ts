// A watch is a run that scans its folder and continues as new, so it works once however many workers have it. Each file
// gets a run of ours, which waits for the user's and then puts the file away.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { checkName, nameProblem } from "../../internal/checks.ts"
import { forever } from "../../policy/RetryPolicy.ts"
import { runOptionsOf } from "../../runtime/contract/options.ts"
import { useStarter } from "../../runtime/contract/service.ts"
import { fromStoredStart, requestOf, toStoredStart } from "../../runtime/contract/storedStart.ts"
import { Purpose } from "../../runtime/decider/commands.ts"
import { problemOf } from "../../runtime/decider/outcome.ts"
import { defineActivity } from "../../runtime/model/activity.ts"
import { CurrentRun } from "../../runtime/model/CurrentRun.ts"
import { combine, type Handler } from "../../runtime/model/handler.ts"
import { fileSuffix, watchOf, watchPrefix } from "../../runtime/model/ownRuns.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import { StoredStart } from "../../runtime/model/StoredStart.ts"
import { type Reason, WorkflowError } from "../../runtime/model/WorkflowError.ts"
import * as Runs from "../../runtime/Runs.ts"
import { endIfElsewhere, findRun, idTaken } from "../../runtime/contract/ownRuns.ts"
import { aheadOfBacklog } from "../../runtime/model/precedence.ts"
import { atStartup } from "../../runtime/schedules/startup.ts"
import * as Signal from "../../runtime/Signal.ts"
import * as Workflow from "../../runtime/Workflow.ts"
import { within } from "../transfer/names.ts"
import type { WatchedClient } from "./client.ts"
import { policyOfLooks } from "./failure.ts"
import { afterScan, forgetting } from "./memory.ts"
import { Plan, type ReadyFile, State, Taken } from "./model.ts"
import { toPlan, type WatchOptions } from "./options.ts"
import { labelsFor } from "./watchedFile.ts"

/** A new version of the options. The latest one wins. */
const Planned = Signal.make("Planned", Plan)

/** A file that has been put away. */
const Gone = Signal.make("Gone", Schema.Struct({ at: Schema.Finite, key: Schema.String }))

/** The id of the user's run for a file. A name that no id could hold gives way to the file's key. */
const runIdOf = (watch: string, { at, file: { key, name } }: Taken): string =>
  `${watch}/${name.length <= 255 && nameProblem(name) === undefined ? name : key}@${new Date(at).toISOString()}`

/** Waits until the next scan is due, and gives the state with what has happened meanwhile. */
const awaitScan = Effect.fnUntraced(function* (state: State) {
  const gone: Array<{ at: number; key: string }> = []
  let { plan } = state
  const receive = Effect.flatMap(Signal.receiveAny([Planned, Gone]), ({ signal, value }) => {
    if (signal === "Gone")
      return Effect.andThen(
        Effect.sync(() => gone.push(value)),
        Workflow.shouldContinueAsNew
      )
    plan = value
    return Effect.succeed(true)
  })
  // The timer is always set, so that the steps do not depend on the clock.
  const wait = Math.max(1, state.nextScanAt - (yield* Clock.currentTimeMillis))
  yield* Effect.timeoutOption(Effect.repeat(receive, { until: (isEnough) => isEnough }), wait)
  return { ...state, plan, memory: forgetting(state.memory, gone), ready: [] }
})

/** The handler of a watch. Throws if its name or an option is invalid. */
export const watch = <Payload>(
  { activities, name: client, tenant }: WatchedClient,
  ownName: string,
  options: WatchOptions<Payload>
): Handler => {
  checkName("A watch's name", ownName)
  const name = tenant === undefined ? ownName : `${ownName}(${tenant})`
  const id = watchPrefix + name
  const plan = toPlan(options)
  const runOptions = runOptionsOf(options)
  const Own = Workflow.make(id, { payload: State })
  const OfFile = Workflow.make(id + fileSuffix, {
    payload: Taken,
    success: Schema.Struct({ succeeded: Schema.Boolean, movedTo: Schema.optionalKey(Schema.String) })
  })
  // The user's function runs in an activity, so that a change of it leaves the files under way alone.
  const Prepare = defineActivity(`${id}.payload`, { payload: Taken, success: StoredStart })

  const prepare = Prepare.implement((taken) => {
    const { modifiedAt, name, size } = taken.file
    const path = within(taken.plan.path, name)
    const payload = options.payload({ name, path, type: "file", size, modifiedAt })
    return Effect.map(requestOf<StartRequest>(options.workflow.start(payload, runOptions)), (request) =>
      toStoredStart({ ...request, labels: { ...request.labels, ...labelsFor(taken, { client, tenant, path }) } })
    )
  })

  const runFor = Effect.fnUntraced(function* (taken: Taken) {
    const start = yield* Prepare.execute(taken, { retry: forever, priority: options.priority })
    const [id, outcome] = yield* useStarter((starter) => starter.execute(fromStoredStart(start, runIdOf(name, taken))))
    if (outcome._tag === "Succeeded") return true
    // A resume of this run would revive a child that an operator has stopped, so this run must not fail with it.
    if (outcome._tag === "Aborted" && ["Cancelled", "Terminated"].includes(outcome.reason._tag)) return false
    const failed: Reason = { _tag: "Failed", message: problemOf(id, outcome)!, stack: "" }
    return yield* new WorkflowError({ id, reason: outcome._tag === "Aborted" ? outcome.reason : failed })
  })

  const putAway = Effect.fnUntraced(function* (taken: Taken, action: Plan["onSuccess"]) {
    if (action === undefined) return {}
    const call = activities.putAway.execute({ ...taken, action }, { retry: forever, atMostOnce: false })
    const { isGone, isMarkerGone, ...moved } = yield* call
    const { key, markerKey = "" } = taken.file
    if (isGone) yield* Effect.ignore(Gone.send(id, { at: taken.at, key: isMarkerGone ? key + markerKey : key }))
    return moved
  })

  // It fails with the user's run, so that a resume carries both on, and then puts the file away as a success.
  const ofFile = OfFile.implement(
    Effect.fnUntraced(function* (taken) {
      const { onFailure, onSuccess } = taken.plan
      const setAside = Effect.provideService(Effect.ignore(putAway(taken, onFailure)), Purpose, "cleanup")
      const succeeded = yield* Effect.tapError(runFor(taken), () => setAside)
      return { succeeded, ...(yield* putAway(taken, succeeded ? onSuccess : onFailure)) }
    })
  )

  /** A look is retried until it works, so it shows as any failing activity does. New options cut that short. */
  const look = Effect.fnUntraced(function* ({ memory, plan }: State, now: number) {
    if (!(yield* CurrentRun).rules.guardsFiles)
      return yield* activities.scan.execute({ plan, memory, now }, { atMostOnce: false })
    const call = activities.scan.execute(
      { plan, memory, now, watch: name },
      { retry: policyOfLooks(plan), atMostOnce: false, ...aheadOfBacklog("pulse/looks") }
    )
    return yield* Effect.raceFirst(call, Planned.receive)
  })

  const own = Own.implement(
    Effect.fnUntraced(function* (given) {
      const start = (taken: Taken) =>
        OfFile.start(taken, { id: watchPrefix + runIdOf(name, taken), detached: true }).pipe(
          Effect.catchReason("WorkflowError", "AlreadyExists", () => Effect.void)
        )
      yield* Effect.forEach(given.ready, (file) => start({ plan: given.plan, file, at: given.at }), {
        concurrency: "unbounded"
      })
      const state = yield* awaitScan(given)
      const began = yield* Clock.currentTimeMillis
      const result = yield* Effect.orElseSucceed(look(state, began), () => undefined)
      const now = yield* Clock.currentTimeMillis
      if (result === undefined) return yield* Own.continueAsNew({ ...state, nextScanAt: now + state.plan.every })
      return yield* Own.continueAsNew(
        "memory" in result ? afterScan(state, result, began, now) : { ...state, plan: result, nextScanAt: now }
      )
    })
  )

  /** The state of an earlier run, without the files whose runs it has started. Those may have been purged since. */
  const stateOf = Effect.fnUntraced(function* (payload: State) {
    const events = yield* Effect.catchReason(Runs.history(id), "WorkflowError", "NotFound", () => Effect.succeed([]))
    const steps = new Set(events.flatMap((event) => (event._tag === "ChildStarted" ? event.step : [])))
    const started = new Set(
      events.flatMap((event) => (event._tag === "ChildRequested" && steps.has(event.step) ? event.id : []))
    )
    const hasRun = (file: ReadyFile): boolean => started.has(watchPrefix + runIdOf(name, { ...payload, file }))
    return { ...payload, ready: payload.ready.filter((file) => !hasRun(file)) }
  })

  // A run that takes the place of an earlier one carries its memory on.
  const install = Effect.fnUntraced(function* (taskList: string) {
    const before = yield* findRun(id)
    if (before !== undefined && watchOf(before) === undefined) return yield* idTaken(before, "watch")
    // It may have taken more files until it was ended.
    const last = ((yield* endIfElsewhere(before, taskList)) ? yield* findRun(id) : undefined) ?? before
    const first = { plan, memory: { seen: [], taken: [] }, ready: [], at: 0, nextScanAt: 0 }
    const state = Schema.is(State)(last?.payload) ? yield* stateOf(last.payload) : first
    yield* Own.startOrSignal(state, { id, taskList, signal: Planned, value: plan })
  })
  return combine(Effect.succeed([own, ofFile, prepare, atStartup(install)]))
}
