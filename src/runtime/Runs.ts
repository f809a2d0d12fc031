/** Looks at runs and ends them, by id. None of this needs a workflow's code, or a worker in this process. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { millisOrZero } from "../policy/internal/duration.ts"
import type { Event } from "./decider/history.ts"
import { Engine } from "./engine/service.ts"
import type { ListOptions, RunDescription, RunSummary } from "./engine/views.ts"
import { oneLine } from "./errors/text.ts"
import type { StoreError, WorkflowError } from "./errors/WorkflowError.ts"

export type { Event, Outcome } from "./decider/history.ts"
export type { ListOptions, PendingActivity, RunDescription, RunSummary } from "./engine/views.ts"
export type { Status } from "./store/Store.ts"

/** Says why a run is being ended. */
export interface EndOptions {
  /** Kept in its history and shown in its error. */
  readonly note?: string | undefined
}

/** One page of runs, newest first. For the next, pass the last run's `key` as `after`. */
export const list = (options: ListOptions = {}): Effect.Effect<ReadonlyArray<RunSummary>, StoreError, Engine> =>
  Engine.use((engine) => engine.list(options))

/** A run's status, and what it is waiting for or how it ended. */
export const describe = (id: string): Effect.Effect<RunDescription, WorkflowError, Engine> =>
  Engine.use((engine) => engine.describe(id))

/** All that has happened in a run, in order. */
export const history = (id: string): Effect.Effect<ReadonlyArray<Event>, WorkflowError, Engine> =>
  Engine.use((engine) => engine.history(id))

/** A run's history, and then its events as they are stored. It ends with the run. */
export const follow = (id: string): Stream.Stream<Event, WorkflowError, Engine> =>
  Stream.unwrap(Engine.useSync((engine) => engine.follow(id)))

/**
 * Interrupts a run's body. Its running activities are stopped first, and its finalizers may call others. Returns once
 * the request is stored, with `false` if the run had already ended.
 */
export const cancel = (id: string, { note }: EndOptions = {}): Effect.Effect<boolean, WorkflowError, Engine> =>
  Engine.use((engine) => engine.cancel(id, note && oneLine(note)))

/** Ends a run at once, even a parked one. Its activities are stopped and no finalizer runs. `false` if it had ended. */
export const terminate = (id: string, { note }: EndOptions = {}): Effect.Effect<boolean, WorkflowError, Engine> =>
  Engine.use((engine) => engine.terminate(id, note && oneLine(note)))

/** Removes the runs that ended at least this long ago, each whole or not at all, and counts them. Their ids become free. */
export const purge = (options: { readonly olderThan: Duration.Input }): Effect.Effect<number, StoreError, Engine> =>
  Engine.use((engine) => engine.purge(millisOrZero("olderThan", options.olderThan)))
