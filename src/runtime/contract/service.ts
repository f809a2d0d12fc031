// oxlint-disable-next-line typescript/triple-slash-reference -- Lets tsc name every public type from any entry point.
/// <reference path="../../index.ts" preserve="true" />
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import type { RetryPolicy } from "../../policy/policy.ts"
import type { Consent } from "../decider/resumePoint.ts"
import type { FeedBatch } from "../model/feed.ts"
import type { Registry } from "../model/handler.ts"
import type { Event, Outcome, Trace, SignalMessage } from "../model/history.ts"
import {
  ChildStarter,
  type SignalRequest,
  type StartedRun,
  type StarterService,
  type StartRequest
} from "../model/Starter.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import type {
  CountOptions,
  ExportedRun,
  FailingActivity,
  FailingWorkflow,
  Health,
  HookDescription,
  ListOptions,
  RunDescription,
  RunSummary,
  Tally,
  TaskListDescription,
  TaskListName
} from "./views.ts"
import type { WorkerSettings } from "./workerOptions.ts"
import type * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import type { UpdateRequest } from "./requests.ts"
import type { ActionLog } from "./actionLog.ts"
import type { CheckedRun, Deploy } from "./check.ts"
import type { Publication } from "./definitions.ts"
import type { KeysService } from "./keys.ts"
import type { HeldLine } from "./lines.ts"
import type { Purge } from "./purges.ts"
import type { OutboxReports } from "./outboxes.ts"
import type { PauseTarget } from "./pauses.ts"
import type { Receipt } from "../model/Receipt.ts"
import type { Cipher } from "../model/sealed.ts"

/** How to resume a run. */
export interface ResumeRequest extends Consent {
  readonly policy?: RetryPolicy | undefined
  /** The key of the intended run, as a listing gave it. Without a key, whichever run has the id is resumed. */
  readonly key?: string | undefined
}

/** Ends a run. With a `key`, only the run that a listing gave under that key is ended. */
type EndRun = (id: string, note: string | undefined, key?: string) => Effect.Effect<boolean, WorkflowError>

/** The follow-ups that match a filter, and an error for each follow-up that cannot be read. */
interface OpenFollowUps {
  readonly found: ReadonlyArray<Pick<RunSummary, "id" | "key" | "startedAt">>
  readonly unreadable: ReadonlyArray<WorkflowError>
}

/** What every engine does. */
export interface EngineService extends StarterService {
  /** Starts runs as `start` does, and gives them in order. After a failure, some of the runs may be stored. */
  readonly startMany: (requests: ReadonlyArray<StartRequest>) => Effect.Effect<ReadonlyArray<StartedRun>, WorkflowError>
  readonly startOrSignal: (start: StartRequest, signal: SignalRequest) => Effect.Effect<StartedRun, WorkflowError>
  readonly attach: (id: string) => Effect.Effect<StartedRun, WorkflowError>
  /** Sends a request, and waits for its answer. */
  readonly request: (request: UpdateRequest) => Effect.Effect<Outcome, WorkflowError>
  /** The latest value of one of a run's states. */
  readonly state: (id: string, name: string) => Effect.Effect<Option.Option<Schema.Json>, WorkflowError>
  /** The latest value of a state, and then each newer value that is seen, until the run ends. */
  readonly stateChanges: (id: string, name: string) => Stream.Stream<Schema.Json, WorkflowError>
  /**
   * The batches of a run's feeds, until the run ends. The stream begins with the first batch, or with batch `from`, and
   * fails with `unknownOffset` if there is no such batch. The stream stays with the run that had the id at first, and
   * fails if that run is purged.
   */
  readonly feed: (id: string, from: number | undefined) => Stream.Stream<FeedBatch, WorkflowError>
  /**
   * With a `key`, `cancel`, `terminate` and `dismiss` leave alone any other run that has the id by now, and give
   * `false`.
   */
  readonly cancel: EndRun
  readonly terminate: EndRun
  readonly dismiss: (id: string, key?: string) => Effect.Effect<boolean, WorkflowError>
  /** How many calls of `cancel`, `terminate` or `dismiss` a bulk change should make at a time. */
  readonly changesAtOnce: number
  readonly resume: (id: string, request: ResumeRequest) => Effect.Effect<void, WorkflowError>
  /** Fails as `resume` would, and changes nothing. */
  readonly checkResume: (id: string, request: ResumeRequest) => Effect.Effect<void, WorkflowError>
  readonly retryNow: (id: string) => Effect.Effect<boolean, WorkflowError>
  readonly discardSignal: (id: string, reference: string) => Effect.Effect<boolean, WorkflowError>
  readonly list: (options: ListOptions) => Effect.Effect<ReadonlyArray<RunSummary>, StoreError>
  readonly count: (options: CountOptions) => Effect.Effect<number, StoreError>
  /** On an engine whose listings lag: waits until the listings show what has been acknowledged so far. */
  readonly awaitListings?: Effect.Effect<void, StoreError> | undefined
  /** On an engine whose listings leave the follow-ups of debounced runs out. */
  readonly openFollowUps?: ((listing: CountOptions) => Effect.Effect<OpenFollowUps, StoreError>) | undefined
  readonly failures: Effect.Effect<ReadonlyArray<FailingActivity>, StoreError>
  readonly ownFailures: Effect.Effect<ReadonlyArray<FailingWorkflow>, StoreError>
  /**
   * Up to `mostHeldLines` of the failed runs that keep other runs waiting, ordered by the length of their lines,
   * longest first.
   */
  readonly heldLines?: Effect.Effect<ReadonlyArray<HeldLine>, StoreError> | undefined
  /** The ids of up to `mostSuspectedLines` live workflows that are first in a line in which a child may wait, the oldest first. */
  readonly firstsAheadOfChildren?: Effect.Effect<ReadonlyArray<string>, StoreError> | undefined
  /** The sorted names of the workflows and jobs that have runs, up to some hundreds of names. */
  readonly workflows: Effect.Effect<ReadonlyArray<string>, StoreError>
  /** The run that has an id, as it is now. Unlike a listing it never lags, and unlike `describe` it reads no history. */
  readonly summary: (id: string) => Effect.Effect<RunSummary, WorkflowError>
  readonly describe: (id: string) => Effect.Effect<RunDescription, WorkflowError>
  readonly history: (id: string) => Effect.Effect<ReadonlyArray<Event>, WorkflowError>
  /** The oldest of the signals that are stored for a run, and are not in its history yet. */
  readonly inbox: (id: string) => Effect.Effect<ReadonlyArray<SignalMessage & { readonly at: number }>, WorkflowError>
  readonly exportHistory: (id: string) => Effect.Effect<ExportedRun, WorkflowError>
  readonly follow: (id: string) => Stream.Stream<Event, WorkflowError>
  readonly purge: (olderThan: number) => Effect.Effect<Purge, StoreError>
  readonly health: Effect.Effect<Health>
  /** The task lists that have a worker, work or a pause. */
  readonly taskLists: Effect.Effect<ReadonlyArray<TaskListName>, StoreError>
  readonly describeTaskList: (name: string) => Effect.Effect<TaskListDescription, StoreError>
  /**
   * `pause` returns once no attempt that the pause covers can start. `pause` and `unpause` say whether they changed
   * anything.
   */
  readonly pause: (target: PauseTarget) => Effect.Effect<boolean, StoreError>
  readonly unpause: (target: PauseTarget) => Effect.Effect<boolean, StoreError>
  /** The attempts that have ended since a time, on all task lists, oldest first. Not every engine counts them. */
  readonly tallies: ((since: number) => Effect.Effect<ReadonlyArray<Tally>, StoreError>) | undefined
  /** Set if runs on this engine can have labels only after an operator has set labels up. */
  readonly labelsNeedSetup?: boolean | undefined
  /** The engine's cipher, if it encrypts, with the fingerprints of its keys by their ids. */
  readonly cipher?: (Cipher & { readonly fingerprints?: Readonly<Record<string, string>> }) | undefined
  /** The engine's encryption keys. An engine that keeps its values in memory has no keys. */
  readonly keys?: KeysService | undefined
  /**
   * Fails if the store is encrypted and this process does not encrypt. It is absent on an engine that cannot be in that
   * state.
   */
  readonly checkKey?: Effect.Effect<void, StoreError> | undefined
  /**
   * Whether the engine has taken the start or the signal with this receipt. It is absent on an engine whose receipts
   * are purged with their runs.
   */
  readonly hasTaken?: ((id: string, receipt: Receipt) => Effect.Effect<boolean, WorkflowError>) | undefined
  /**
   * Makes the refusal of a start or a signal final for its receipt, and fails with that refusal. It succeeds if a
   * repeat has been taken meanwhile. It is absent on an engine whose receipts are purged with their runs.
   */
  readonly settleRefusal?:
    | ((refusal: WorkflowError, receipt: Receipt) => Effect.Effect<void, WorkflowError>)
    | undefined
  /** What operators have lately asked for in the dashboard. */
  readonly actionLog: ActionLog
  /**
   * The hooks that workers have stored. `remove` drops a hook with the endings that wait for it, and counts those
   * endings.
   */
  readonly hooks: {
    readonly list: Effect.Effect<ReadonlyArray<HookDescription>, StoreError>
    readonly remove: (name: string) => Effect.Effect<number, StoreError>
  }
  /** What the relays of outboxes have reported to this engine. */
  readonly outboxes: OutboxReports
  /** The definitions that workers have published for other processes. */
  readonly publications: Effect.Effect<ReadonlyArray<Publication>, StoreError>
  /** Checks each live run that is on a task list, or has work there, against the code that is to serve it. It only reads. */
  readonly check: (deploy: Deploy) => Stream.Stream<CheckedRun, StoreError>
  /**
   * Runs a worker until the Scope closes. Its handlers get the services of the calling fiber. The worker runs
   * `beforeWork` once it has passed its checks.
   */
  readonly serve: (
    settings: WorkerSettings,
    registry: Registry,
    beforeWork?: Effect.Effect<void>
  ) => Effect.Effect<void, never, Scope.Scope>
}

/** Keeps runs and hands their work to workers. Use it through the other modules. `_Fix` shows in type errors. */
export class Engine<_Fix = "provide an engine, such as Sqlite.layer"> extends Context.Service<Engine, EngineService>()(
  "effect-pulse/Engine"
) {}

/**
 * What starting or signalling a run requires: an engine, or a workflow's body. It is a subtype of `Engine`, so that
 * providing an engine meets the requirement, while a body that needs a whole engine does not compile.
 */
export interface Starter<_Fix = "provide an engine, such as Sqlite.layer"> extends Engine {
  readonly "use this service in an activity": true
}

/** In a workflow's body, uses the starter of its children. Anywhere else, uses the engine. */
export const useStarter = <A, E>(use: (starter: StarterService) => Effect.Effect<A, E>): Effect.Effect<A, E, Starter> =>
  Effect.withFiber((fiber) => use(fiber.getRef(ChildStarter) ?? Context.getUnsafe(fiber.context, Engine)))

const exportsSpans = (fiber: Fiber.Fiber<unknown, unknown>): boolean =>
  fiber.getRef(Tracer.Tracer) !== Tracer.nativeTracer && fiber.getRef(References.TracerEnabled)

/** Starts a run in a span that all its later spans descend from. With no exporter there is no span, and nothing to store. */
export const traced = <A, E, R>(
  { id, labels, workflow }: Pick<StartRequest, "id" | "labels" | "workflow">,
  start: (trace: Trace | undefined) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) =>
    !exportsSpans(fiber)
      ? start(undefined)
      : Effect.useSpan(
          workflow,
          { kind: "producer", attributes: { ...labels, ...(id !== undefined && { "pulse.run": id }) } },
          ({ sampled, spanId, traceId }) => start({ traceId, spanId, sampled })
        )
  )

/** `traced` for many starts. Each request gets the trace of a span of its own. */
export const withTraces = (requests: ReadonlyArray<StartRequest>): Effect.Effect<ReadonlyArray<StartRequest>> =>
  Effect.withFiber((fiber) =>
    exportsSpans(fiber)
      ? Effect.forEach(requests, (request) => traced(request, (trace) => Effect.succeed({ ...request, trace })))
      : Effect.succeed(requests)
  )
