/**
 * A workflow is a plain Effect that calls activities. Each call's result and each `Effect.sleep` is recorded, so that
 * any worker can replay the body and carry a run on from where it stood.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { positiveMillis } from "../policy/internal/duration.ts"
import { CurrentRun } from "./decider/Decider.ts"
import { type BuiltInError, fromOutcome, unfitReason } from "./decider/outcome.ts"
import { makeCodec, type PayloadOf, type PayloadSchema, type Plain } from "./definition/codec.ts"
import { checkName, defaultTaskList, nameProblem, type WorkflowDefinition } from "./definition/definition.ts"
import type { Handler, WorkflowCode } from "./definition/handler.ts"
import { Engine, type IfExists, type StartedRun, type StartRequest } from "./engine/service.ts"
import { oneLine } from "./errors/text.ts"
import { type Reason, WorkflowError } from "./errors/WorkflowError.ts"
import type { Executor } from "./supervisor/executor.ts"

export type { BuiltInError } from "./decider/outcome.ts"
export { type Reason, WorkflowError } from "./errors/WorkflowError.ts"

/** All that a workflow's body may require. Any other service belongs in an activity. */
export type Context = CurrentRun | Executor | Scope.Scope

/** The id of the current run, inside a workflow's body. */
export const runId: Effect.Effect<string, never, CurrentRun> = CurrentRun.useSync((run) => run.id)

/** Where a run goes and how long it may take. A definition sets defaults, and each start may override them. */
export interface RunOptions {
  /** The task list whose workers run its body, and its activities unless they name another. `"default"` if left out. */
  readonly taskList?: string | undefined
  /** Bounds the whole run, with its activities. It ends the run at once, and no finalizer runs. No default. */
  readonly timeout?: Duration.Input | undefined
}

/** How to start one run. */
export interface StartOptions extends RunOptions {
  /** At most 1,000 characters. Derive it from the work, and starting twice is harmless. Made up if left out. */
  readonly id?: string | undefined
  /**
   * What to do if a run has this id. `"attach"`, the default, gives that run if its workflow and payload are the same.
   * `"restartIfFailed"` does too, but starts anew if it has ended without success.
   */
  readonly ifExists?: IfExists | undefined
}

/** A run that is stored. */
export interface Run<Success, Error> {
  readonly id: string
  /** Waits for its end. Interrupting this does not cancel the run. */
  readonly result: Effect.Effect<Success, Error | BuiltInError>
}

/** The definition of a workflow: its name, its Schemas and its defaults. It holds no code. */
export interface Workflow<Payload, Success, Error> {
  readonly name: string
  /** Starts a run and waits for its end. */
  readonly execute: (payload: Payload, options?: StartOptions) => Effect.Effect<Success, Error | BuiltInError, Engine>
  /** Starts a run, and returns once it is stored. */
  readonly start: (
    payload: Payload,
    options?: StartOptions
  ) => Effect.Effect<Run<Success, Error>, WorkflowError, Engine>
  /** Waits for the end of a run that has been started, by this process or another. */
  readonly result: (id: string) => Effect.Effect<Success, Error | BuiltInError, Engine>
  /** Gives it a body, which must take the same steps whenever it gets the same results. */
  readonly implement: (body: (payload: Payload) => Effect.Effect<Success, Error | BuiltInError, Context>) => Handler
}

/** A workflow's Schemas and defaults. */
export interface Options<P, S, E> extends RunOptions {
  /** A Schema, or the fields of a struct. Nothing if left out. */
  readonly payload?: P
  readonly success?: S
  readonly error?: E
}

const toRequest = (
  definition: WorkflowDefinition,
  input: unknown,
  options: StartOptions = {}
): Effect.Effect<StartRequest, WorkflowError> =>
  Effect.suspend(() => {
    const { id, ifExists = "attach", taskList = definition.taskList, timeout } = options
    const refuse = (reason: Reason): WorkflowError =>
      new WorkflowError({ id: oneLine(String(id ?? definition.name)), reason })
    const problem = id === undefined ? undefined : nameProblem(id)
    if (problem !== undefined) return refuse({ _tag: "Invalid", message: `its id ${problem}.` })
    const payload = definition.payload.encode(input)
    if (Result.isFailure(payload)) return refuse(unfitReason("payload", payload.failure))
    return Effect.succeed({
      workflow: definition.name,
      id,
      payload: payload.success,
      taskList: checkName("A task list's name", taskList),
      timeout: timeout === undefined ? definition.timeout : positiveMillis("timeout", timeout),
      ifExists
    })
  })

/** Defines a workflow. Throws a `RangeError` if its name, its task list or its timeout is invalid. */
export const make = <
  const P extends PayloadSchema = Schema.Void,
  S extends Plain = Schema.Void,
  E extends Plain = Schema.Never
>(
  name: string,
  options: Options<P, S, E> = {}
): Workflow<PayloadOf<P>, S["Type"], E["Type"]> => {
  const definition: WorkflowDefinition = {
    _tag: "Workflow",
    name: checkName("A workflow's name", name),
    payload: makeCodec(options.payload ?? Schema.Void),
    success: makeCodec(options.success ?? Schema.Void),
    error: makeCodec(options.error ?? Schema.Never),
    taskList: checkName("A task list's name", options.taskList ?? defaultTaskList),
    timeout: positiveMillis("timeout", options.timeout ?? Infinity)
  }
  const resultOf = ({ id, outcome, workflow }: StartedRun): Effect.Effect<unknown, unknown> =>
    workflow === name
      ? Effect.flatMap(outcome, (ended) => fromOutcome(definition, id, ended))
      : new WorkflowError({
          id,
          reason: { _tag: "Invalid", message: `it is a run of "${workflow}", not of "${name}".` }
        })
  return {
    name,
    execute: (payload, overrides) =>
      toRequest(definition, payload, overrides).pipe(
        Effect.flatMap((request) => Engine.use((engine) => engine.execute(request))),
        Effect.flatMap(([id, outcome]) => fromOutcome(definition, id, outcome))
      ),
    start: (payload, overrides) =>
      toRequest(definition, payload, overrides).pipe(
        Effect.flatMap((request) => Engine.use((engine) => engine.start(request))),
        Effect.map((run) => ({ id: run.id, result: resultOf(run) }))
      ),
    result: (id) => Engine.use((engine) => Effect.flatMap(engine.attach(id), resultOf)),
    implement: (run) => ({ build: Effect.succeed([{ definition, run } as WorkflowCode]) })
  }
}
