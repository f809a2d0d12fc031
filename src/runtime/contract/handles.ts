// What the caller of a workflow or a job holds once it is stored.
import * as Effect from "effect/Effect"
import { type BuiltInError, fromOutcome } from "../decider/outcome.ts"
import type { ActivityDefinition, WorkflowDefinition } from "../model/definition.ts"
import { describeRunOf, type RunOf, runType } from "../model/job.ts"
import type { StartedRun } from "../model/Starter.ts"
import { WorkflowError } from "../model/WorkflowError.ts"
import { Engine } from "./service.ts"

/** A run that has been started. */
export interface Run<Success, Error> {
  readonly id: string
  /** Waits for its end. Interrupting this does not cancel the run. */
  readonly result: Effect.Effect<Success, Error | BuiltInError>
}

type Definition = ActivityDefinition | WorkflowDefinition

const runOf = ({ _tag, name }: Definition): RunOf => ({ workflow: name, job: _tag === "Activity" || undefined })

/** The error for asking one definition about the run of another. */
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
