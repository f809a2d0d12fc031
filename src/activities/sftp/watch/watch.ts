// A watch is a run that scans its folder and continues as new, so it works once however many workers have it. Each file
// gets a run of ours, which waits for the user's and then puts the file away.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { checkName, nameProblem } from "../../../internal/checks.ts"
import { forever } from "../../../policy/RetryPolicy.ts"
import { runOptionsOf } from "../../../runtime/contract/requests.ts"
import { useStarter } from "../../../runtime/contract/service.ts"
import { fromStoredStart, requestOf, StoredStart, toStoredStart } from "../../../runtime/contract/storedStart.ts"
import { defineActivity } from "../../../runtime/model/activity.ts"
import { combine, type Handler } from "../../../runtime/model/handler.ts"
import type { StartRequest } from "../../../runtime/model/Starter.ts"
import { atStartup, endIfElsewhere, findRun } from "../../../runtime/schedules/startup.ts"
import * as Signal from "../../../runtime/Signal.ts"
import * as Workflow from "../../../runtime/Workflow.ts"
import { within } from "../../transfer/names.ts"
import type { Definitions } from "../definitions.ts"
import { afterScan, forgetting } from "./memory.ts"
import { Plan, State, Taken } from "./model.ts"
import { toPlan, type WatchOptions } from "./options.ts"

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
  activities: Definitions,
  ownName: string,
  options: WatchOptions<Payload>,
  tenant: string | undefined
): Handler => {
  checkName("A watch's name", ownName)
  const name = tenant === undefined ? ownName : `${ownName}(${tenant})`
  const id = `watch:${name}`
  const plan = toPlan(options)
  const runOptions = runOptionsOf(options)
  const Own = Workflow.make(id, { payload: State })
  const OfFile = Workflow.make(`${id}.file`, {
    payload: Taken,
    success: Schema.Struct({ succeeded: Schema.Boolean, movedTo: Schema.optionalKey(Schema.String) })
  })
  // The user's function runs in an activity, so that a change of it leaves the files under way alone.
  const Prepare = defineActivity(`${id}.payload`, { payload: Taken, success: StoredStart })

  const prepare = Prepare.implement(({ file: { modifiedAt, name, size }, plan }) => {
    const payload = options.payload({ name, path: within(plan.path, name), type: "file", size, modifiedAt })
    return Effect.map(requestOf<StartRequest>(options.workflow.start(payload, runOptions)), toStoredStart)
  })

  const ofFile = OfFile.implement(
    Effect.fnUntraced(function* (taken) {
      const succeeded = yield* Prepare.execute(taken, { retry: forever }).pipe(
        Effect.flatMap((start) =>
          useStarter((starter) => starter.execute(fromStoredStart(start, runIdOf(name, taken))))
        ),
        Effect.map(([, outcome]) => outcome._tag === "Succeeded"),
        Effect.catch(({ message }) =>
          Effect.as(Effect.logError(`Watch "${name}" could not start a run. ${message}`), false)
        )
      )
      const action = succeeded ? taken.plan.onSuccess : taken.plan.onFailure
      if (action === undefined) return { succeeded }
      const { isGone, ...moved } = yield* activities.putAway.execute(
        { ...taken, action },
        { retry: forever, atMostOnce: false }
      )
      if (isGone) yield* Effect.ignore(Gone.send(id, { at: taken.at, key: taken.file.key }))
      return { succeeded, ...moved }
    })
  )

  const own = Own.implement(
    Effect.fnUntraced(function* (given) {
      const start = (taken: Taken) =>
        OfFile.start(taken, { id: `watch:${runIdOf(name, taken)}`, detached: true }).pipe(
          Effect.catchReason("WorkflowError", "AlreadyExists", () => Effect.void)
        )
      yield* Effect.forEach(given.ready, (file) => start({ plan: given.plan, file, at: given.at }), {
        concurrency: "unbounded"
      })
      const state = yield* awaitScan(given)
      const { memory, plan } = state
      const began = yield* Clock.currentTimeMillis
      const scanned = yield* Effect.result(activities.scan.execute({ plan, memory, now: began }, { atMostOnce: false }))
      const now = yield* Clock.currentTimeMillis
      if (Result.isSuccess(scanned)) return yield* Own.continueAsNew(afterScan(state, scanned.success, began, now))
      yield* Effect.logWarning(`Watch "${name}" could not look at its folder. ${scanned.failure.message}`)
      return yield* Own.continueAsNew({ ...state, nextScanAt: now + plan.every })
    })
  )

  // A run that takes the place of an earlier one carries its memory on.
  const install = Effect.fnUntraced(function* (taskList: string) {
    const before = yield* findRun(id)
    // It may have taken more files until it was ended.
    const last = (yield* endIfElsewhere(before, taskList)) ? yield* findRun(id) : before
    const payload = last?.payload
    const first = { plan, memory: { seen: [], taken: [] }, ready: [], at: 0, nextScanAt: 0 }
    yield* Own.startOrSignal(Schema.is(State)(payload) ? payload : first, {
      id,
      taskList,
      signal: Planned,
      value: plan
    })
  })
  return combine(Effect.succeed([own, ofFile, prepare, atStartup(install)]))
}
