/** Looks at runs, ends them and repairs them. None of this needs a workflow's code, or a worker in this process. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { nameProblem } from "../internal/checks.ts"
import { millisOrZero } from "../internal/duration.ts"
import { checkOptionNames, type OptionNames, optionsProblem } from "../internal/options.ts"
import { hideSecrets, withholdSecrets } from "../internal/secrets.ts"
import { oneLine, shown } from "../internal/text.ts"
import type { Fields } from "../policy/fields.ts"
import { NamedPolicies, resolvePolicy } from "../policy/resources.ts"
import {
  checkRepairFilter,
  type DismissFilter,
  type EndFilter,
  type Filter,
  filterNames,
  toDismissListing,
  toEndListing
} from "./contract/bulk.ts"
import { type OnEndOptions, toHook } from "./contract/hooks.ts"
import { repairAll, type Repaired, settleAll } from "./contract/repairAll.ts"
import { describePurge } from "./contract/purges.ts"
import type { HeldLine } from "./contract/lines.ts"
import { Engine } from "./contract/service.ts"
import { outsideTransaction } from "./contract/transaction.ts"
import type {
  CountOptions,
  ExportedRun,
  FailingActivity,
  FailingWorkflow,
  HookDescription,
  ListOptions,
  RunDescription,
  RunSummary
} from "./contract/views.ts"
import { dismissWithParent, failuresWithWatches } from "./contract/watches.ts"
import type { Consent } from "./decider/resumePoint.ts"
import type { Handler } from "./model/handler.ts"
import type { Event } from "./model/history.ts"
import { fileRunOf } from "./model/ownRuns.ts"
import { StoreError, WorkflowError } from "./model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  streamWithDeclaredReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "./contract/reasons.ts"

export type { Event, Outcome } from "./model/history.ts"
export type { DismissFilter, EndFilter, Filter } from "./contract/bulk.ts"
export type { OnEndOptions } from "./contract/hooks.ts"
export { Ended } from "./model/hook.ts"
export type { Repaired } from "./contract/repairAll.ts"
export type { DebounceState } from "./contract/debounces.ts"
export type { HeldLine, PlaceInLine } from "./contract/lines.ts"

export type {
  CountOptions,
  ExportedRun,
  FailingActivity,
  FailingWatch,
  FailingWorkflow,
  HookDescription,
  LastFailure,
  ListOptions,
  PendingActivity,
  ReportedAttempt,
  RunDescription,
  RunSummary,
  Status
} from "./contract/views.ts"
export type { Consent } from "./decider/resumePoint.ts"

/** Says why a run is being ended. */
export interface EndOptions {
  /** A note that is kept in the run's history and shown in its error. */
  readonly note?: string | undefined
}

const countNames: OptionNames<CountOptions> = { status: true, ...filterNames }
const listNames: OptionNames<ListOptions> = { ...countNames, after: true, limit: true }
const endNames: OptionNames<EndOptions> = { note: true }
const resumeAllNames: OptionNames<ResumeAllOptions> = {
  retry: true,
  fromStep: true,
  repeatAtMostOnce: true,
  ignoreFinalizers: true,
  keepLaterSteps: true
}
const resumeNames: OptionNames<ResumeOptions> = { ...resumeAllNames, withoutParent: true }

/** Changes a run, unless there is a `problem` with the options or the app's transaction is open. */
const change = <A>(
  id: string,
  problem: string | undefined,
  use: (engine: Engine["Service"]) => Effect.Effect<A, WorkflowError>
): Effect.Effect<A, WorkflowError, Engine> =>
  problem === undefined
    ? outsideTransaction(id, Engine.use(use))
    : new WorkflowError({ id, reason: { _tag: "Invalid", message: problem } })

/**
 * One page of runs, newest first. For the next page, pass the last run's `key` as `after`.
 *
 * @example
 * ```ts
 * import { Runs } from "effect-pulse"
 *
 * const failedOrders = Runs.list({ workflow: "Order", status: "failed", limit: 20 })
 * ```
 */
export const list = (options: ListOptions = {}): Effect.Effect<ReadonlyArray<RunSummary>, StoreError, Engine> =>
  Engine.use((engine) => {
    checkOptionNames("A listing", options, listNames)
    return engine.list(options)
  })

/** How many runs a listing would have, on all its pages. */
export const count = (filter: CountOptions = {}): Effect.Effect<number, StoreError, Engine> =>
  Engine.use((engine) => {
    checkOptionNames("A count", filter, countNames)
    return engine.count(filter)
  })

/**
 * The activities that runs are retrying, or have failed or timed out by, with an entry for each code. A run counts until it
 * is resumed or dismissed. An entry for the looks of watches names them.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Runs } from "effect-pulse"
 *
 * const report = Effect.gen(function* () {
 *   for (const { activity, code, retrying } of yield* Runs.failures) yield* Effect.log(activity, code, retrying)
 * })
 * ```
 */
export const failures: Effect.Effect<ReadonlyArray<FailingActivity>, StoreError, Engine> = Engine.use(
  failuresWithWatches
)

/**
 * The runs that have failed or timed out with no activity as the cause, with an entry for each workflow and `ownCode`.
 */
export const ownFailures: Effect.Effect<ReadonlyArray<FailingWorkflow>, StoreError, Engine> = Engine.use(
  (engine) => engine.ownFailures
)

/**
 * Up to 100 of the failed runs that hold the line of an `inOrder` key while other runs wait, the longest line first.
 */
export const heldLines: Effect.Effect<ReadonlyArray<HeldLine>, StoreError, Engine> = Engine.use(
  (engine) => engine.heldLines ?? Effect.succeed([])
)

/** A run's status, and what it is waiting for or how it ended. Each secret in the description reads `"<redacted>"`. */
export const describe = (id: string): Effect.Effect<RunDescription, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    Engine.use((engine) => Effect.map(engine.describe(id), hideSecrets))
  )

/** All that has happened in a run, in order. Each secret in the events reads `"<redacted>"`. */
export const history = (id: string): Effect.Effect<ReadonlyArray<Event>, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    Engine.use((engine) => Effect.map(engine.history(id), hideSecrets))
  )

/** A run's history as plain JSON, for `TestEngine.replay`. It holds every value, with a stand-in for each secret. */
export const exportHistory = (
  id: string
): Effect.Effect<ExportedRun, WorkflowErrorOf<AccessReason | "Unsupported">, Engine> =>
  withDeclaredReasons(
    [...accessReasons, "Unsupported"],
    Engine.use((engine) => Effect.map(engine.exportHistory(id), withholdSecrets))
  )

/**
 * A run's history, and then its events as they are stored, also across `continueAsNew`. It ends with the run. The store
 * keeps the events that a follower has yet to read. A follower that may not write to the store fails if it has missed
 * any event.
 */
export const follow = (id: string): Stream.Stream<Event, WorkflowErrorOf<AccessReason>, Engine> =>
  streamWithDeclaredReasons(
    accessReasons,
    Stream.unwrap(Engine.useSync((engine) => Stream.map(engine.follow(id), hideSecrets)))
  )

/**
 * Interrupts a run's body. Its running activities are stopped first, and its finalizers may call further activities.
 * Returns once the request is stored, with `false` if the run had already ended. A job that waits, or a workflow that
 * has not begun and has no signal to read, ends at once, with no worker.
 *
 * @example
 * ```ts
 * import { Runs } from "effect-pulse"
 *
 * const wasRunning = Runs.cancel("order:17", { note: "The customer withdrew it." })
 * ```
 */
export const cancel = (
  id: string,
  options: EndOptions = {}
): Effect.Effect<boolean, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    change(id, optionsProblem("cancel", options, endNames), (engine) =>
      engine.cancel(id, options.note && oneLine(options.note))
    )
  )

/**
 * Ends a run at once, even a parked one. Its activities are stopped and no finalizer runs. Gives `false` if the run had
 * already ended.
 */
export const terminate = (
  id: string,
  options: EndOptions = {}
): Effect.Effect<boolean, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    change(id, optionsProblem("terminate", options, endNames), (engine) =>
      engine.terminate(id, options.note && oneLine(options.note))
    )
  )

const endAll = Effect.fnUntraced(function* (
  verb: "cancel" | "terminate",
  filter: EndFilter,
  options: EndOptions
): Effect.fn.Return<Repaired, StoreError, Engine> {
  checkOptionNames(`${verb}All`, options, endNames)
  const note = options.note && oneLine(options.note)
  const listing = toEndListing(`${verb}All`, filter)
  return yield* settleAll(listing, ({ id, key }) => change(id, undefined, (engine) => engine[verb](id, note, key)))
})

/**
 * `cancel` for every run that matches, except the own runs of schedules and watches. An empty filter is a defect.
 *
 * A run that has begun stays `running` until a worker has stopped it. Its queued steps do not start meanwhile, but its
 * children go on, so let the filter match them too.
 *
 * @example
 * ```ts
 * import { Runs } from "effect-pulse"
 *
 * const recall = Runs.cancelAll({ workflow: "Mail", labels: { campaign: "spring" } }, { note: "Wrong price." })
 * ```
 */
export const cancelAll = (filter: EndFilter, options: EndOptions = {}): Effect.Effect<Repaired, StoreError, Engine> =>
  endAll("cancel", filter, options)

/** `terminate` for the runs that `cancelAll` would take. */
export const terminateAll = (
  filter: EndFilter,
  options: EndOptions = {}
): Effect.Effect<Repaired, StoreError, Engine> => endAll("terminate", filter, options)

/**
 * Notes that an operator has dealt with a run that has failed or timed out. `failures` and `resumeAll` then leave the
 * run out. The run can still be resumed by its id, which undoes this. `false` if there is nothing to dismiss. It
 * refuses the own run of a stopped schedule or watch, which only `Schedules.remove` or `Watches.remove` takes away.
 */
export const dismiss = (id: string): Effect.Effect<boolean, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    change(id, undefined, (engine) => dismissWithParent(engine, id))
  )

/** `dismiss` for every run that matches. */
export const dismissAll = (filter: DismissFilter = {}): Effect.Effect<Repaired, StoreError, Engine> =>
  Effect.suspend(() =>
    settleAll(toDismissListing(filter), ({ id, key }) =>
      change(id, undefined, (engine) => dismissWithParent(engine, id, key))
    )
  )

/**
 * A handler that starts a job or a workflow once for each ending that matches, whoever has ended the run. The hook is
 * stored when a worker that has it first starts, and from then on also gets the endings that happen while no worker
 * runs. The hook belongs to that worker's task list. A run that the hook starts never sets the hook off again. Throws a
 * `RangeError` that names an invalid option.
 *
 * The youngest live worker of the task list sets the hook's filter. Another list's hook of the same name is separate, but
 * the two never start the same job twice on one list. If a run is purged while its ending waits, only its `error` is lost.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Activity, Runs } from "effect-pulse"
 *
 * const Alert = Activity.make("Alert", { payload: Runs.Ended })
 * const handlers = [
 *   Alert.implement(({ error, id }) => Effect.log(id, error)),
 *   Runs.onEnd("alerts", { status: ["failed", "timedOut"], start: Alert })
 * ]
 * ```
 */
export const onEnd = (name: string, options: OnEndOptions): Handler => ({
  build: Effect.succeed([toHook(name, options)])
})

/** Each `onEnd` that is stored, with how many endings wait for it. */
export const hooks: Effect.Effect<ReadonlyArray<HookDescription>, StoreError, Engine> = Engine.use(
  (engine) => engine.hooks.list
)

/**
 * Removes an `onEnd` that no worker has any more, by its name in `hooks`. It drops the endings that wait for the hook,
 * and gives their count.
 *
 * The hook `alerts` of the task list `billing` has the name `alerts@billing`.
 */
export const removeHook = Effect.fnUntraced(function* (name: string): Effect.fn.Return<number, StoreError, Engine> {
  const engine = yield* Engine
  // A worker that has just stopped has stored its hooks anew, which a listing may not show yet.
  if (engine.awaitListings) yield* engine.awaitListings
  const hook = (yield* hooks).find((each) => each.name === name)
  if (hook !== undefined && !hook.served) return yield* engine.hooks.remove(name)
  const message = hook
    ? `A worker still has onEnd "${name}". Take it out of the handlers first.`
    : `No onEnd is stored under the name ${shown(name, 80)}. Runs.hooks lists them.`
  return yield* new StoreError({ message, permanent: true })
})

/**
 * Removes the runs that ended at least this long ago, each in one transaction, and counts them. Their ids become free.
 * It logs how many runs it has kept back, such as a run whose definition's `retention` is not over.
 */
export const purge = (options: { readonly olderThan: Duration.Input }): Effect.Effect<number, StoreError, Engine> =>
  Engine.use((engine) => {
    checkOptionNames("A purge", options, { olderThan: true })
    return Effect.flatMap(engine.purge(millisOrZero("olderThan", options.olderThan)), (done) =>
      Effect.as(done.kept > 0 ? Effect.logInfo(describePurge(done)) : Effect.void, done.purged)
    )
  })

/** How to resume. */
export interface ResumeOptions extends Consent {
  /** Replaces the policy of the steps that run again: a policy, its fields, or the name of a policy file. */
  readonly retry?: Fields | string | undefined
}

/** How to resume many runs. What a parent has done in a child's place can only be ruled out for one run at a time. */
export type ResumeAllOptions = Omit<ResumeOptions, "withoutParent">

/**
 * Continues a failed run from its failed step, with fresh retries and a fresh timeout. Steps that succeeded do not run
 * again, and the earlier attempts stay on record. It fails with `NotResumable` once compensation has undone a step.
 *
 * The failed step is `outcome.step`. The body has let that step's error propagate, turned it into a defect, put it in
 * another error's `cause`, or raised an error of its own before any other step began or ended.
 *
 * The time that the run spent failed does not count towards a timer. A step in an `onOneWorker` block still needs its
 * worker, so if that worker is gone, the run goes on only if the block has a retry around it. The conditions of a resume
 * apply to each child that goes on with the run, and are checked in the transaction that resumes them all.
 *
 * @example
 * ```ts
 * import { RetryPolicy, Runs } from "effect-pulse"
 *
 * const afterTheOutage = Runs.resume("order:17", { retry: RetryPolicy.patient })
 * ```
 */
export const resume = (
  id: string,
  options?: ResumeOptions
): Effect.Effect<void, WorkflowErrorOf<AccessReason | "NotResumable" | "Unsupported">, Engine> =>
  withDeclaredReasons([...accessReasons, "NotResumable", "Unsupported"], resumeRun({ id }, options))

const resumeRun = Effect.fnUntraced(function* (
  { id, key }: { readonly id: string; readonly key?: string },
  options: ResumeOptions = {}
): Effect.fn.Return<void, WorkflowError, Engine> {
  const { retry, ...consent } = options
  const policy = retry === undefined ? undefined : resolvePolicy(retry, yield* NamedPolicies)
  yield* change(id, optionsProblem("a resume", options, resumeNames), (engine) =>
    engine.resume(id, { ...consent, policy, key })
  )
})

/**
 * Retries a run's activities now, without waiting for the rest of their backoff, and gives a parked run another try.
 * `false` if there is nothing to do.
 */
export const retryNow = (id: string): Effect.Effect<boolean, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    change(id, undefined, (engine) => engine.retryNow(id))
  )

/**
 * Drops the signal or request that has parked a run by not fitting its Schema, and lets the run go on. The reason in
 * `parked` gives the signal's `reference`, so a repeat drops no other signal. The signal's key stays used, and the
 * caller of a request gets `Invalid`. `false` if the run is not parked, or has no signal with that reference.
 * On Temporal only a worker knows the references, so a wrong one gives `true` and drops nothing.
 */
export const discardSignal = (
  id: string,
  reference: string
): Effect.Effect<boolean, WorkflowErrorOf<AccessReason>, Engine> =>
  withDeclaredReasons(
    accessReasons,
    change(
      id,
      nameProblem(reference) && "discardSignal needs the reference that the parked run's reason gives.",
      (engine) => engine.discardSignal(id, reference)
    )
  )

/**
 * `resume` for every failed run that matches. It leaves out dismissed runs, unless the filter asks for them, and
 * refuses a child whose parent has gone on without it.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Runs } from "effect-pulse"
 *
 * const repair = Effect.flatMap(Runs.resumeAll({ workflow: "Order" }), ({ ids, refused }) =>
 *   Effect.log(`Resumed ${ids.length} runs, and left ${refused.length}.`)
 * )
 * ```
 */
export const resumeAll = Effect.fnUntraced(function* (
  filter: Filter = {},
  options?: ResumeAllOptions
): Effect.fn.Return<Repaired, StoreError, Engine> {
  checkRepairFilter(filter)
  checkOptionNames("resumeAll", options, resumeAllNames)
  // A watched file's run is resumed with its parent, which is listed later, and by then both runs may have failed
  // again.
  const seen = new Set<string | undefined>()
  return yield* repairAll({ ...filter, status: "failed", dismissed: filter.dismissed ?? false }, (run) => {
    if (seen.has(fileRunOf(run))) return Effect.succeed(false)
    seen.add(run.id)
    return Effect.as(resumeRun(run, options), true)
  })
})

/**
 * `retryNow` for every running run that matches.
 *
 * Parked runs are left alone. Release each by its id.
 */
export const retryNowAll = (filter: Filter = {}): Effect.Effect<Repaired, StoreError, Engine> =>
  Effect.andThen(
    Effect.sync(() => checkRepairFilter(filter)),
    repairAll({ ...filter, status: "running" }, ({ id }) => retryNow(id))
  )
