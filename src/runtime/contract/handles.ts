// The handle that the caller of a workflow or a job gets once the run is stored.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type BuiltInError, fromOutcome } from "../decider/outcome.ts"
import type { ActivityDefinition, WorkflowDefinition } from "../model/definition.ts"
import { describeRunOf, type RunOf, runType } from "../model/job.ts"
import { ChildStarter, type StartedRun, type StartRequest } from "../model/Starter.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { Engine, type Starter } from "./service.ts"

/** A run that has been started. */
export interface Run<Success, Error> {
  readonly id: string
  /** Waits for the run to end. Interrupting the wait does not cancel the run. */
  readonly result: Effect.Effect<Success, Error | BuiltInError>
}

type Definition = ActivityDefinition | WorkflowDefinition

const runOf = ({ _tag, name }: Definition): RunOf => ({ workflow: name, job: _tag === "Activity" || undefined })

/** The error for asking a definition about a run of another definition. */
export const ofAnother = (definition: Definition, run: RunOf & { readonly id: string }): WorkflowError => {
  const expected = runOf(definition)
  const not = run.job || expected.job ? describeRunOf(expected) : `of "${definition.name}"`
  return new WorkflowError({
    id: run.id,
    reason: { _tag: "Invalid", message: `it is ${describeRunOf(run)}, not ${not}.` }
  })
}

/** A stored run, with its result decoded by a definition. */
export const toRun = (definition: Definition, run: StartedRun): Run<unknown, unknown> => ({
  id: run.id,
  result:
    runType(run) === runType(runOf(definition))
      ? Effect.flatMap(run.outcome, (ended) => fromOutcome(definition, run.id, ended))
      : ofAnother(definition, run)
})

/** Waits for the end of the run that has an id. */
export const resultOf = (definition: Definition, id: string): Effect.Effect<unknown, unknown, Engine> =>
  Engine.use((engine) => Effect.flatMap(engine.attach(id), (run) => toRun(definition, run).result))

/** One of many starts: its payload, beside the options of a single start. */
export type OneOfMany<Payload, Options> = Options &
  (void extends Payload ? { readonly payload?: Payload } : { readonly payload: Payload })

/** Checks every start before it stores any. In a body, each run is a child. */
export const startMany = Effect.fnUntraced(function* <Success, Error, Start extends { readonly payload?: unknown }>(
  definition: Definition,
  starts: Iterable<Start>,
  toRequest: (payload: unknown, options: Omit<Start, "payload">) => Effect.Effect<StartRequest, WorkflowError>
): Effect.fn.Return<Array<Run<Success, Error>>, WorkflowError, Starter> {
  const requests = yield* Effect.forEach(starts, ({ payload, ...options }) => toRequest(payload, options))
  const runs = yield* Effect.withFiber((fiber) => {
    const parent = fiber.getRef(ChildStarter)
    return parent === undefined
      ? Context.getUnsafe(fiber.context, Engine).startMany(requests)
      : Effect.forEach(requests, (request) => parent.start(request), { concurrency: "unbounded" })
  })
  return runs.map((run) => toRun(definition, run) as Run<Success, Error>)
})
