// A watch is a run that looks at its folder and continues as new, so it works once however many workers have it.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type Starter, useStarter } from "../contract/service.ts"
import { fromStoredStart } from "../contract/storedStart.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import type { Handler } from "../model/handler.ts"
import { fileSuffix, watchPrefix } from "../model/ownRuns.ts"
import { aheadOfBacklog } from "../model/precedence.ts"
import type { StoredStart } from "../model/StoredStart.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import * as Signal from "../Signal.ts"
import * as Workflow from "../Workflow.ts"
import { afterGrace, expectedAt, firstPeriod, judgedAt, withArrivals } from "./expected.ts"
import { makeFileRun, type WatchParts } from "./fileRun.ts"
import { missedIdOf, runIdOf } from "./ids.ts"
import { policyOfLooks } from "./lookPolicy.ts"
import { afterScan, forgetting } from "./memory.ts"
import { type Plan, type ReadyFile, State } from "./model.ts"
import { Gone, ordered, Paused, Planned } from "./orders.ts"
import { fromTemplate } from "./template.ts"

/** The workflow of a watch's own run, with its handlers and the handlers of its files' runs. */
export interface Watcher {
  readonly workflow: Workflow.Workflow<State, void, never>
  readonly handlers: ReadonlyArray<Handler>
}

/** An expected time waits this many milliseconds for a look, and then counts as missed without a look. */
const lookGrace = 60_000

/**
 * Two bounds keep a history short: how many expected times are settled at once, and how often that is done during one
 * look.
 */
const [mostSettled, mostRounds] = [20, 50]

const unlessStarted = <R>(start: Effect.Effect<unknown, WorkflowError, R>) =>
  Effect.catchReason(start, "WorkflowError", "AlreadyExists", () => Effect.void)

/** Starts the run for a missed time, once. If an unrelated run has its id, it takes that id with "+" appended. */
const raiseAlarm = (start: StoredStart, id: string): Effect.Effect<unknown, WorkflowError, Starter> =>
  useStarter((starter) => starter.start({ ...fromStoredStart(start, id), detached: true })).pipe(
    Effect.catchReason("WorkflowError", "AlreadyExists", ({ isSameStart }) =>
      isSameStart ? Effect.void : raiseAlarm(start, `${id}+`)
    )
  )

/** Waits until the next look is due, and gives the state with what has happened meanwhile. */
const awaitLook = Effect.fnUntraced(function* (given: State) {
  const gone: Array<{ at: number; key: string }> = []
  let state = given
  const receive = Effect.flatMap(Signal.receiveAny([Planned, Gone, Paused]), (next) => {
    if (next.signal === "Gone") gone.push(next.value)
    else state = ordered(state, next)
    return next.signal === "Gone" ? Workflow.shouldContinueAsNew : Effect.succeed(true)
  })
  const signals = Effect.repeat(receive, { until: (isEnough) => isEnough })
  // Unless the watch is paused the timer is always set, so that the steps do not depend on the clock.
  const wait = Math.max(1, Math.min(given.nextScanAt, judgedAt(given)) - (yield* Clock.currentTimeMillis))
  yield* given.paused ? signals : Effect.timeoutOption(signals, wait)
  return { ...state, memory: forgetting(state.memory, gone), ready: [] }
})

/** A look is retried until it succeeds, so its failures show like those of any activity. An order ends the retries. */
const look = Effect.fnUntraced(function* ({ client, name }: WatchParts, { memory, plan }: State, now: number) {
  const { scan } = client.activities
  if (!(yield* CurrentRun).rules.guardsFiles) return yield* scan.execute({ plan, memory, now }, { atMostOnce: false })
  const call = scan.execute(
    { plan, memory, now, watch: name },
    { retry: policyOfLooks(plan), atMostOnce: false, ...aheadOfBacklog("pulse/looks") }
  )
  return yield* Effect.raceFirst(call, Signal.receiveAny([Planned, Paused]))
})

/**
 * Settles the expected times up to `upTo`, and starts a run for each missed time. Unless `mayMiss` is set, it stops at
 * the first missed time.
 */
const settle = Effect.fnUntraced(function* (watch: string, given: State, upTo: number, mayMiss: boolean) {
  let state = given
  for (let count = 0; count < mostSettled && expectedAt(state) <= upTo; count++) {
    const { hasFile, settled, ...period } = firstPeriod(state)
    if (!hasFile && !mayMiss) break
    const start = fromTemplate(state.plan.expect!.otherwise, { watch, path: state.plan.path, ...period })
    if (!hasFile) yield* raiseAlarm(start, missedIdOf(watch, period.expectedAt))
    state = settled
  }
  return state
})

/** Looks once, and settles the expected times: after the look, or beside it while it fails. */
const afterLook = Effect.fnUntraced(function* (parts: WatchParts, given: State) {
  const began = yield* Clock.currentTimeMillis
  let state = given
  // Settling does not end the look, because the look's waits between logins would otherwise begin anew.
  const settleBlindly = Effect.gen(function* () {
    for (let round = 0; round < mostRounds; round++) {
      yield* Effect.sleep(
        Math.max(1, Math.max(expectedAt(state), began) + lookGrace - (yield* Clock.currentTimeMillis))
      )
      const settled = settle(parts.name, state, yield* Clock.currentTimeMillis, true)
      yield* Effect.uninterruptible(Effect.map(settled, (next) => (state = next)))
    }
    return undefined
  })
  const looked = Effect.orElseSucceed(look(parts, given, began), () => undefined)
  const result = yield* given.plan.expect ? Effect.raceFirst(looked, settleBlindly) : looked
  const now = yield* Clock.currentTimeMillis
  if (result === undefined)
    return { ...(yield* settle(parts.name, state, now, true)), nextScanAt: now + state.plan.every }
  // No order could cut a look of format 2 short, so the next body looks again, with the options of the deploy.
  if (!(yield* CurrentRun).rules.guardsFiles) return { ...state, nextScanAt: now }
  if ("signal" in result) return { ...ordered(state, result), nextScanAt: now }
  const [isGraceOver, scanned] = afterGrace(withArrivals(afterScan(state, result, began, now), now), began, now)
  return yield* settle(parts.name, scanned, began, isGraceOver && !result.hasMore)
})

/** Makes the watcher whose workflow has a name. */
export const makeWatcher = (workflowName: string, partsOf: (plan: Plan) => WatchParts): Watcher => {
  const workflow = Workflow.make(workflowName, { payload: State })
  const [FileRun, fileRun] = makeFileRun(workflowName + fileSuffix, partsOf)

  /**
   * The built-in run joins the line, and not the user's run, because only this body starts runs in the order of their
   * files.
   */
  const startRuns = ({ at, plan, ready }: State) => {
    const { name } = partsOf(plan)
    const inOrder = plan.inOrder && watchPrefix + name
    const start = (file: ReadyFile) =>
      FileRun.start({ plan, file, at }, { id: watchPrefix + runIdOf(name, { file, at }), detached: true, inOrder })
    return Effect.forEach(ready, (file) => unlessStarted(start(file)), { concurrency: "unbounded" })
  }

  const own = workflow.implement(
    Effect.fnUntraced(function* (given) {
      // A run with another id only keeps the memory of a removed watch.
      if (!(yield* Workflow.runId).startsWith(watchPrefix)) return
      yield* startRuns(given)
      const state = yield* awaitLook(given)
      return yield* workflow.continueAsNew(state.paused ? state : yield* afterLook(partsOf(state.plan), state))
    })
  )
  return { workflow, handlers: [own, fileRun] }
}
