import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Event, Outcome } from "../decider/history.ts"
import type { Registry } from "../definition/handler.ts"
import type { StoreError, WorkflowError } from "../errors/WorkflowError.ts"
import type { Health, ListOptions, RunDescription, RunSummary, TaskListDescription } from "./views.ts"

/** What to do when a run with the id exists. */
export type IfExists = "attach" | "fail" | "restartIfFailed"

/** A request to start a run, with its defaults applied. */
export interface StartRequest {
  readonly workflow: string
  readonly id: string | undefined
  readonly payload: Schema.Json
  readonly taskList: string
  /** In milliseconds, `Infinity` if there is none. */
  readonly timeout: number
  readonly ifExists: IfExists
}

/** A run that is stored. */
export interface StartedRun {
  readonly id: string
  readonly workflow: string
  readonly outcome: Effect.Effect<Outcome, WorkflowError>
}

/** A worker's options, with their defaults applied. Durations are in milliseconds. */
export interface WorkerSettings {
  readonly taskList: string
  readonly identity: string | undefined
  readonly pollers: number
  readonly concurrency: number
  readonly ratePerSecond: number
  readonly lease: number
  readonly shutdownGrace: number
  readonly cachedRuns: number
}

/** Keeps runs and hands their work to workers. Use it through `Workflow`, `Worker`, `Runs` and `TaskList`. */
export class Engine extends Context.Service<
  Engine,
  {
    readonly start: (request: StartRequest) => Effect.Effect<StartedRun, WorkflowError>
    /** Starts a run and waits for it, which can save a read. */
    readonly execute: (request: StartRequest) => Effect.Effect<readonly [id: string, Outcome], WorkflowError>
    readonly attach: (id: string) => Effect.Effect<StartedRun, WorkflowError>
    readonly cancel: (id: string, note: string | undefined) => Effect.Effect<boolean, WorkflowError>
    readonly terminate: (id: string, note: string | undefined) => Effect.Effect<boolean, WorkflowError>
    readonly list: (options: ListOptions) => Effect.Effect<ReadonlyArray<RunSummary>, StoreError>
    readonly describe: (id: string) => Effect.Effect<RunDescription, WorkflowError>
    readonly history: (id: string) => Effect.Effect<ReadonlyArray<Event>, WorkflowError>
    readonly follow: (id: string) => Stream.Stream<Event, WorkflowError>
    readonly purge: (olderThan: number) => Effect.Effect<number, StoreError>
    readonly health: Effect.Effect<Health>
    readonly describeTaskList: (name: string) => Effect.Effect<TaskListDescription, StoreError>
    /** Runs a worker until the Scope closes. Its handlers get the services of the calling fiber. */
    readonly serve: (settings: WorkerSettings, registry: Registry) => Effect.Effect<void, never, Scope.Scope>
  }
>()("effect-pulse/Engine") {}
