/** Looks at runs, ends them and repairs them. None of this needs a workflow's code, or a worker in this process. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { millisOrZero } from "../internal/duration.ts"
import { oneLine } from "../internal/text.ts"
import type { Fields } from "../policy/fields.ts"
import { NamedPolicies, resolvePolicy } from "../policy/resources.ts"
import { Engine } from "./contract/service.ts"
import type { ExportedRun, ListOptions, RunDescription, RunSummary } from "./contract/views.ts"
import type { Consent } from "./decider/resumePoint.ts"
import type { Event } from "./model/history.ts"
import type { StoreError, WorkflowError } from "./model/WorkflowError.ts"

export type { Event, Outcome } from "./model/history.ts"
export type { ExportedRun, ListOptions, PendingActivity, RunDescription, RunSummary, Status } from "./contract/views.ts"
export type { Consent } from "./decider/resumePoint.ts"

/** Says why a run is being ended. */
export interface EndOptions {
  /** Kept in its history and shown in its error. */
  readonly note?: string | undefined
}

/**
 * One page of runs, newest first. For the next, pass the last run's `key` as `after`.
 *
 * @example
 * ```ts
 * import { Runs } from "effect-pulse"
 *
 * const failedOrders = Runs.list({ workflow: "Order", status: "failed", limit: 20 })
 * ```
 */
export const list = (options: ListOptions = {}): Effect.Effect<ReadonlyArray<RunSummary>, StoreError, Engine> =>
  Engine.use((engine) => engine.list(options))

/** A run's status, and what it is waiting for or how it ended. */
export const describe = (id: string): Effect.Effect<RunDescription, WorkflowError, Engine> =>
  Engine.use((engine) => engine.describe(id))

/** All that has happened in a run, in order. */
export const history = (id: string): Effect.Effect<ReadonlyArray<Event>, WorkflowError, Engine> =>
  Engine.use((engine) => engine.history(id))

/** A run's history as plain JSON, for `TestEngine.replay`. It holds every payload and result. */
export const exportHistory = (id: string): Effect.Effect<ExportedRun, WorkflowError, Engine> =>
  Engine.use((engine) => engine.exportHistory(id))

/** A run's history, and then its events as they are stored, also across `continueAsNew`. It ends with the run. */
export const follow = (id: string): Stream.Stream<Event, WorkflowError, Engine> =>
  Stream.unwrap(Engine.useSync((engine) => engine.follow(id)))

/**
 * Interrupts a run's body. Its running activities are stopped first, and its finalizers may call others. Returns once
 * the request is stored, with `false` if the run had already ended.
 *
 * @example
 * ```ts
 * import { Runs } from "effect-pulse"
 *
 * const wasRunning = Runs.cancel("order:17", { note: "The customer withdrew it." })
 * ```
 */
export const cancel = (id: string, { note }: EndOptions = {}): Effect.Effect<boolean, WorkflowError, Engine> =>
  Engine.use((engine) => engine.cancel(id, note && oneLine(note)))

/** Ends a run at once, even a parked one. Its activities are stopped and no finalizer runs. `false` if it had ended. */
export const terminate = (id: string, { note }: EndOptions = {}): Effect.Effect<boolean, WorkflowError, Engine> =>
  Engine.use((engine) => engine.terminate(id, note && oneLine(note)))

/** Removes the runs that ended at least this long ago, each in one transaction, and counts them. Their ids become free. */
export const purge = (options: { readonly olderThan: Duration.Input }): Effect.Effect<number, StoreError, Engine> =>
  Engine.use((engine) => engine.purge(millisOrZero("olderThan", options.olderThan)))

/** How to resume. */
export interface ResumeOptions extends Consent {
  /** Replaces the policy of the steps that run again: a policy, its fields, or the name of a policy file. */
  readonly retry?: Fields | string | undefined
}

/**
 * Continues a failed run from its failed step, with fresh retries and a fresh timeout. Steps that succeeded do not run
 * again, and the earlier attempts stay on record. It fails with `NotResumable` once compensation has undone a step.
 *
 * @example
 * ```ts
 * import { RetryPolicy, Runs } from "effect-pulse"
 *
 * const afterTheOutage = Runs.resume("order:17", { retry: RetryPolicy.patient })
 * ```
 */
export const resume = Effect.fnUntraced(function* (
  id: string,
  { retry, ...consent }: ResumeOptions = {}
): Effect.fn.Return<void, WorkflowError, Engine> {
  const policy = retry === undefined ? undefined : resolvePolicy(retry, yield* NamedPolicies)
  yield* Engine.use((engine) => engine.resume(id, { ...consent, policy }))
})

/**
 * Retries a run's activities now, without waiting for the rest of their backoff, and gives a parked run another try.
 * `false` if there is nothing to do.
 */
export const retryNow = (id: string): Effect.Effect<boolean, WorkflowError, Engine> =>
  Engine.use((engine) => engine.retryNow(id))

/** Which runs a bulk repair looks at. */
export type Filter = Pick<ListOptions, "workflow" | "idPrefix" | "labels" | "since" | "until">

/** What a bulk repair has done. */
export interface Repaired {
  /** The runs that were resumed or retried. */
  readonly ids: ReadonlyArray<string>
  /** An error for each run that could not be. */
  readonly refused: ReadonlyArray<WorkflowError>
}

const pageSize = 200

const repairAll = Effect.fnUntraced(function* (
  filter: ListOptions,
  repair: (id: string) => Effect.Effect<boolean, WorkflowError, Engine>
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const [ids, refused] = [new Array<string>(), new Array<WorkflowError>()]
  const each = ({ id }: RunSummary): Effect.Effect<unknown, never, Engine> =>
    Effect.match(repair(id), { onSuccess: (done) => done && ids.push(id), onFailure: (error) => refused.push(error) })
  for (let after: string | undefined; ;) {
    const page = yield* list({ ...filter, after, limit: pageSize })
    yield* Effect.forEach(page, each, { concurrency: 10, discard: true })
    if (page.length < pageSize) return { ids, refused }
    after = page.at(-1)!.key
  }
})

/**
 * `resume` for every failed run that matches.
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
  options?: ResumeOptions
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const { ids, refused } = yield* repairAll({ ...filter, status: "failed" }, (id) =>
    Effect.as(resume(id, options), true)
  )
  // A child that was refused on its own may have been resumed with its parent.
  const isStillFailed = ({ id }: WorkflowError): Effect.Effect<boolean, never, Engine> =>
    Effect.match(describe(id), { onSuccess: ({ status }) => status === "failed", onFailure: () => true })
  return { ids, refused: yield* Effect.filter(refused, isStillFailed) }
})

/** `retryNow` for every running run that matches. */
export const retryNowAll = (filter: Filter = {}): Effect.Effect<Repaired, StoreError, Engine> =>
  repairAll({ ...filter, status: "running" }, retryNow)
