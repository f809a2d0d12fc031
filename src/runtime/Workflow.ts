/**
 * A workflow is a plain Effect that calls activities. Each call's result and each `Effect.sleep` is recorded, so that
 * any worker can replay the body and continue a run where it stopped.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { checkName } from "../internal/checks.ts"
import { positiveMillis } from "../internal/duration.ts"
import type { Inferring } from "../internal/types.ts"
import { checkOptionNames, type OptionNames, optionsProblem } from "../internal/options.ts"
import { type NothingDropped, type SchemaOf, type Schemas, schemasOf } from "../internal/schemas.ts"
import { type OneOfMany, ofAnother, resultOf, type Run, startMany, toRun } from "./contract/handles.ts"
import { runOptionNames, type RunOptions, type SendOptions, type StartOptions } from "./contract/options.ts"
import { encodeFor, toSignalRequest, toStartRequest, unknownIn } from "./contract/requests.ts"
import { Engine, type Starter, useStarter } from "./contract/service.ts"
import { type BuiltInError, fromOutcome } from "./decider/outcome.ts"
import type { Executor } from "./model/activity.ts"
import type { ActivityError } from "./model/ActivityError.ts"
import { makeCodec, makeResultCodec, type PayloadOf, type PayloadSchema, type Plain } from "./model/codec.ts"
import { CurrentRun } from "./model/CurrentRun.ts"
import type { WorkflowDefinition } from "./model/definition.ts"
import { checkCode, type Handler, type WorkflowCode } from "./model/handler.ts"
import type { AllowedInBody, MarksOf } from "./model/marks.ts"
import { checkPrecedence } from "./model/precedence.ts"
import { checkRetention, type RetentionOptions } from "./model/retention.ts"
import { WorkflowError } from "./model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  type StartError,
  startReasons,
  type ValueReason,
  valueReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "./contract/reasons.ts"
import type { Signal } from "./Signal.ts"
import { checkLabels, type Labels, labelsProblem } from "./model/labels.ts"

export type { CurrentRun } from "./model/CurrentRun.ts"
export type { Inferring } from "../internal/types.ts"
export type { AllowedInBody } from "./model/marks.ts"
export type { BuiltInError } from "./decider/outcome.ts"
export { type Reason, WorkerLostError, WorkflowError } from "./model/WorkflowError.ts"
export { type Undo, withCompensation } from "./decider/compensation.ts"
export { onOneWorker } from "./decider/onOneWorker.ts"
export type { Labels } from "./model/labels.ts"
export type { IfExists } from "./model/history.ts"
export type { DebounceOptions } from "./model/debounce.ts"
export type { InOrder, InOrderOptions } from "./model/inOrder.ts"
export type { RetentionByEnding, RetentionOptions } from "./model/retention.ts"
export type { OnParentEnd } from "./model/Starter.ts"
export type { AccessReason, InstallReason, StartError, ValueReason, WorkflowErrorOf } from "./contract/reasons.ts"
export type { OneOfMany, Run } from "./contract/handles.ts"
export type { PrecedenceOptions, PriorityFrom1To5 } from "./model/precedence.ts"
export type { RunOptions, StartOptions } from "./contract/options.ts"

/** All that a workflow's body may require. Any other service belongs in an activity, as `Fix` says in a type error. */
export type Context<Fix = "use other services in an activity"> =
  | CurrentRun
  | (Executor & AllowedInBody)
  | Starter<Fix>
  | Scope.Scope

/**
 * The errors that a body may fail with undeclared. The error of `Activity.supervise` is not among them, so a body
 * cannot supervise.
 */
export type BodyError = Exclude<BuiltInError, ActivityError> | (ActivityError & AllowedInBody)

/** The id of the current run, inside a workflow's body. */
export const runId: Effect.Effect<string, never, CurrentRun> = CurrentRun.useSync((run) => run.id)

/**
 * A version marker for a change to a body. It is `false` for the runs that had passed this point before the marker was
 * there, and `true` for all other runs. A run always gets the same answer for a name.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Activity, Workflow } from "effect-pulse"
 *
 * const CheckFraud = Activity.make("CheckFraud")
 * const newStep = Effect.when(CheckFraud.execute(), Workflow.patched("check-fraud"))
 * ```
 */
export const patched = (name: string): Effect.Effect<boolean, never, CurrentRun> =>
  CurrentRun.useSync((run) => run.patched(checkName("A patch's name", name)))

/** The labels of the current run, inside a workflow's body. */
export const labels: Effect.Effect<Labels, never, CurrentRun> = CurrentRun.useSync((run) => run.labels())

/**
 * Adds labels to the current run, or changes them. Labelling is not a step: the labels are stored with the run's next
 * write. A label cannot be removed.
 */
export const label = (given: Labels): Effect.Effect<void, WorkflowErrorOf<"Invalid">, CurrentRun> =>
  withDeclaredReasons(
    ["Invalid"],
    CurrentRun.use((run) => {
      const all = Object.freeze({ ...run.labels(), ...given })
      const message = labelsProblem(given) ?? labelsProblem(all)
      const reason = message === undefined ? run.setLabels(all) : ({ _tag: "Invalid", message } as const)
      return reason ? new WorkflowError({ id: run.id, reason }) : Effect.void
    })
  )

/**
 * Whether the run's history is so long or large that it is time for `continueAsNew`. A replay gets the same answers. It
 * is `true` from 10,000 events or 10 MiB on. A step takes two events, a child three, and each retry one more.
 */
export const shouldContinueAsNew: Effect.Effect<boolean, never, CurrentRun> = CurrentRun.useSync((run) =>
  run.shouldContinueAsNew()
)

/** Which run to signal or start, and with what signal. */
export interface StartOrSignalOptions<A> extends RunOptions, SendOptions {
  readonly id: string
  readonly signal: Signal<A>
  readonly value: NoInfer<A>
}

/** The definition of a workflow: its name, its Schemas and its defaults. It holds no code. */
export interface Workflow<Payload, Success, Error, P = unknown, S = unknown, E = unknown> extends Schemas<
  Payload,
  Success,
  Error,
  P,
  S,
  E
> {
  readonly name: string
  /**
   * Starts a run and waits for its end. In a workflow's body the run is a child, and interrupting this cancels it.
   *
   * @example
   * ```ts
   * import { Schema } from "effect"
   * import { Workflow } from "effect-pulse"
   *
   * const Order = Workflow.make("Order", { payload: { amount: Schema.Number }, success: Schema.String })
   * const receipt = Order.execute({ amount: 42 }, { id: "order:17" })
   * ```
   */
  readonly execute: (payload: Payload, options?: StartOptions) => Effect.Effect<Success, Error | BuiltInError, Starter>
  /**
   * Starts a run, and returns once it is stored. In a body the run is a child, and a body that succeeds waits for its end.
   *
   * @example
   * ```ts
   * import { Effect } from "effect"
   * import { Workflow } from "effect-pulse"
   *
   * const Remind = Workflow.make("Remind")
   * const runId = Effect.map(Remind.start(undefined, { delay: "1 hour" }), (run) => run.id)
   * ```
   */
  readonly start: (payload: Payload, options?: StartOptions) => Effect.Effect<Run<Success, Error>, StartError, Starter>
  /**
   * Starts many runs in a few commits, and gives them in order. If one start is invalid, no run is stored. After any
   * other failure some runs may be stored, so give them ids if you will try again.
   */
  readonly startMany: (
    starts: Iterable<OneOfMany<Payload, StartOptions>>
  ) => Effect.Effect<Array<Run<Success, Error>>, StartError, Starter>
  /**
   * Signals the run that has the id. If there is no such run, or the run has ended or ends without taking the signal, a
   * new run starts and gets the signal. A `key` holds for all runs that have had the id.
   *
   * It works only outside a body. The ended run is kept under the id `ID~KEY`, where `KEY` is its unique `key`.
   */
  readonly startOrSignal: <A>(
    payload: Payload,
    options: StartOrSignalOptions<A>
  ) => Effect.Effect<
    Run<Success, Error>,
    WorkflowErrorOf<AccessReason | ValueReason | "AlreadyExists" | "KeyReused">,
    Engine
  >
  /** Waits for the end of a run that has been started, by this process or another. */
  readonly result: (id: string) => Effect.Effect<Success, Error | BuiltInError, Engine>
  /**
   * Called in its own body, restarts the body with this payload and an empty history. It stays the same run. Unread
   * signals are carried over, and their keys stay used. If a signal is still in a `Stream`'s buffer or a `Queue`, the
   * run is parked instead.
   */
  readonly continueAsNew: (payload: Payload) => Effect.Effect<never, WorkflowErrorOf<ValueReason>, CurrentRun>
  /**
   * Gives the workflow a body, which must take the same steps whenever it gets the same results.
   *
   * A body may make its own `Deferred`, `Semaphore`, `Ref` and queues. `Clock`, `Random`, `Date`, `Math.random` and
   * `crypto.randomUUID` give the run's own time and random numbers. Promises, callbacks, `Config` and random bytes park
   * the run. Logs, spans and metrics are silent during a replay. Heavy computation belongs in an activity, because
   * every replay would repeat it. A waiting body takes none of a worker's slots.
   *
   * @example
   * ```ts
   * import { Effect, Schema } from "effect"
   * import { Activity, Workflow } from "effect-pulse"
   *
   * const Mail = Activity.make("Mail", { payload: { to: Schema.String, text: Schema.String } })
   * const Trial = Workflow.make("Trial", { payload: { to: Schema.String } })
   * const handler = Trial.implement(
   *   Effect.fn(function* ({ to }) {
   *     yield* Mail.execute({ to, text: "Welcome" })
   *     yield* Effect.sleep("30 days")
   *     yield* Mail.execute({ to, text: "Your trial has ended" })
   *   })
   * )
   * ```
   */
  readonly implement: <R = never>(
    body: (
      payload: Payload
    ) => Effect.Effect<Success | NothingDropped<Success>, Error | BodyError, Inferring<R, Context>>
  ) => Handler<never, never, MarksOf<R>>
}

/** What a schedule or a watch starts: a workflow, or any object with its name and a `start`. */
export interface Target<Payload> {
  readonly name: string
  readonly start: (
    payload: Payload,
    options?: StartOptions
  ) => Effect.Effect<Run<unknown, unknown>, WorkflowError, Starter>
}

/** A workflow's Schemas and defaults. */
export interface Options<P, S, E> extends RunOptions, RetentionOptions {
  /** A Schema, or the fields of a struct. Nothing if left out. */
  readonly payload?: P
  readonly success?: S
  readonly error?: E
}

const optionNames: OptionNames<Options<never, never, never>> = {
  retention: true,
  payload: true,
  success: true,
  error: true,
  ...runOptionNames
}

const startOrSignalNames: OptionNames<StartOrSignalOptions<never>> = {
  id: true,
  signal: true,
  value: true,
  key: true,
  ...runOptionNames
}

/**
 * Defines a workflow. Throws a `RangeError` if its name or an option is invalid.
 *
 * @example
 * ```ts
 * import { Schema } from "effect"
 * import { Workflow } from "effect-pulse"
 *
 * const Order = Workflow.make("Order", { payload: { amount: Schema.Number }, success: Schema.String })
 * ```
 */
export const make = <
  const P extends PayloadSchema = Schema.Void,
  S extends Plain = Schema.Void,
  E extends Plain = Schema.Never
>(
  name: string,
  options: Options<P, S, E> = {}
): Workflow<PayloadOf<P>, S["Type"], E["Type"], SchemaOf<P>, SchemaOf<S>, SchemaOf<E>> => {
  checkOptionNames(`Workflow "${name}"`, options, optionNames)
  const definition: WorkflowDefinition = {
    _tag: "Workflow",
    retention: checkRetention(options),
    name: checkName("A workflow's name", name),
    payload: makeCodec(`The payload of workflow "${name}"`, options.payload ?? Schema.Void),
    success: makeResultCodec(`workflow "${name}"`, options.success),
    error: makeCodec(`An error of workflow "${name}"`, options.error ?? Schema.Never),
    taskList: options.taskList === undefined ? undefined : checkName("A task list's name", options.taskList),
    timeout: positiveMillis("timeout", options.timeout ?? Infinity),
    labels: options.labels && checkLabels(options.labels),
    ...checkPrecedence(options)
  }
  return {
    name,
    ...schemasOf(options),
    execute: (payload, overrides) =>
      toStartRequest(definition, payload, overrides).pipe(
        Effect.flatMap((request) => useStarter((starter) => starter.execute(request))),
        Effect.flatMap(([id, outcome]) => fromOutcome(definition, id, outcome))
      ),
    start: (payload, overrides) =>
      withDeclaredReasons(
        startReasons,
        Effect.flatMap(toStartRequest(definition, payload, overrides), (request) =>
          useStarter((starter) => Effect.map(starter.start(request), (run) => toRun(definition, run)))
        )
      ),
    startMany: (starts) =>
      withDeclaredReasons(
        startReasons,
        startMany(definition, starts, (payload, own) => toStartRequest(definition, payload, own))
      ),
    startOrSignal: (payload, given) =>
      withDeclaredReasons(
        [...accessReasons, ...valueReasons, "AlreadyExists", "KeyReused"],
        Effect.gen(function* () {
          const unknown = optionsProblem("startOrSignal", given, startOrSignalNames)
          yield* unknownIn(yield* Effect.context<never>(), given.id, unknown) ?? Effect.void
          const { key, signal: sent, value, ...ofStart } = given
          const start = yield* toStartRequest(definition, payload, ofStart)
          const signal = yield* toSignalRequest(sent, given.id, value, { key })
          return toRun(definition, yield* Engine.use((engine) => engine.startOrSignal(start, signal)))
        })
      ),
    result: (id) => resultOf(definition, id),
    continueAsNew: (payload) =>
      withDeclaredReasons(
        valueReasons,
        CurrentRun.use((run) =>
          run.workflow === name
            ? Effect.withFiber(({ context }) =>
                encodeFor(context, run.id, "payload", { payload: definition.payload }, payload, ({ json }) => json)
              ).pipe(Effect.flatMap((json) => run.continueAsNew(json)))
            : ofAnother(definition, run)
        )
      ),
    implement: (run) => ({ build: Effect.succeed([{ definition, run: checkCode(definition, run) } as WorkflowCode]) })
  }
}
