import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { positiveMillis } from "../../internal/duration.ts"
import { traced, withTraces } from "../contract/service.ts"
import type { EngineWithTime } from "../contract/time.ts"
import type { StartedRun } from "../model/Starter.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import { actionLog } from "./client/actionLog.ts"
import { check } from "./check.ts"
import { call, callFor, storeNow, syncClock } from "./client/calls.ts"
import { execute, start, startMany } from "./client/client.ts"
import { findLatest } from "./client/debouncing.ts"
import { describe, signalsInInbox } from "./client/describe.ts"
import { request, state, stateChanges } from "./client/entries.ts"
import { makeFeedReader } from "./client/feeds.ts"
import { follow } from "./client/follow.ts"
import { exportHistory, findRun, history, summary } from "./client/inspect.ts"
import { outcomeOf } from "./client/outcome.ts"
import { pause, unpause } from "./client/pauses.ts"
import { publications } from "./client/publications.ts"
import { keepSweeping, purge } from "./client/purge.ts"
import { settle, wasTaken } from "./client/receipts.ts"
import { discardSignal, retryNow } from "./client/repair.ts"
import { checkResume, resume } from "./client/resume.ts"
import { connect, type Services } from "./client/services.ts"
import { sendSignal, startOrSignal } from "./client/signals.ts"
import { describeTaskList, tallies, taskListNames } from "./client/taskLists.ts"
import { health } from "./health.ts"
import { operating } from "./operating.ts"
import type { RunRow, Store } from "./store/Store.ts"
import { serve } from "./worker/serve.ts"

/** The options that the engine takes on every store. */
export interface EngineOptions {
  /** With `false`, a store that does not exist yet is refused instead of created. */
  readonly create?: boolean | undefined
  /**
   * Runs are purged this long after they end, and their ids can then be used again. By default they are never purged. A
   * definition's own `retention` takes precedence.
   *
   * In a run that goes on, a key and its answer are kept for a day after the next `continueAsNew`, and then for this
   * long. An answer that had no key is kept only for this long. `Runs.purge` removes neither.
   */
  readonly retention?: Duration.Input | undefined
}

/** The engine over any store. */
export const makeEngine = Effect.fnUntraced(function* (
  store: Store,
  options: EngineOptions = {}
): Effect.fn.Return<EngineWithTime, never, Scope.Scope> {
  const retention = positiveMillis("retention", options.retention ?? Infinity)
  const services = yield* connect(store)
  const provide = Effect.provideContext(services)
  const provideFor = <A>(id: string, steps: Effect.Effect<A, WorkflowError, Services>) => provide(callFor(id, steps))
  const started = (run: RunRow): StartedRun => ({
    id: run.id,
    workflow: run.workflow,
    job: run.job,
    outcome: Effect.suspend(() => provide(outcomeOf(run)))
  })
  const sweepIfDue = yield* provide(keepSweeping(retention))

  return {
    start: (asked) => traced(asked, (trace) => provide(Effect.map(start(asked, trace), started))),
    startMany: Effect.fnUntraced(function* (all) {
      return all.length === 0 ? [] : (yield* provide(startMany(yield* withTraces(all)))).map(started)
    }),
    execute: (asked) => traced(asked, (trace) => provide(execute(asked, trace))),
    attach: (id) => provide(Effect.map(findLatest(id), started)),
    signal: (signal) => provideFor(signal.to, Effect.andThen(sendSignal(signal), settle(signal.to, signal.receipt))),
    startOrSignal: (asked, signal) =>
      traced(asked, (trace) =>
        provideFor(signal.to, Effect.tap(startOrSignal(asked, signal, trace), settle(signal.to, signal.receipt)))
      ).pipe(Effect.map(started)),
    hasTaken: (id, receipt) => provideFor(id, wasTaken(id, receipt)),
    settleRefusal: ({ id, reason }, receipt) => provideFor(id, settle(id, receipt, reason)),
    actionLog: yield* provide(actionLog),
    outboxes: { save: store.saveOutbox, list: store.outboxes },
    request: (update) => provide(request(update)),
    state: (id, name) => provide(state(id, name)),
    stateChanges: (id, name) => Stream.provideContext(stateChanges(id, name), services),
    feed: yield* makeFeedReader(services),

    ...operating(services),
    resume: (id, asked) => provideFor(id, resume(id, asked)),
    checkResume: (id, asked) => provideFor(id, checkResume(id, asked)),
    retryNow: (id) => provideFor(id, retryNow(id)),
    discardSignal: (id, reference) => provideFor(id, discardSignal(id, reference)),
    purge: (age) => provide(purge(age)),

    summary: (id) => provide(Effect.map(findRun(id), summary)),
    describe: (id) => provideFor(id, describe(id)),
    inbox: (id) => provideFor(id, signalsInInbox(id)),
    history: (id) => provide(history(id)),
    exportHistory: (id) => provide(exportHistory(id)),
    follow: (id) => Stream.provideContext(follow(id), services),
    taskLists: provide(taskListNames),
    describeTaskList: (name) => provide(call(describeTaskList(name))),
    pause: (target) => provide(pause(target)),
    unpause: (target) => provide(unpause(target)),
    tallies: (since) => provide(tallies(since)),
    now: provide(Effect.andThen(Effect.ignore(syncClock), storeNow)),
    health: provide(health),

    publications: provide(publications),
    check: (deploy) => Stream.provideContext(check(deploy), services),
    serve: (settings, registry, beforeWork = Effect.void) =>
      Effect.andThen(beforeWork, provide(serve(settings, registry, sweepIfDue)))
  }
})
