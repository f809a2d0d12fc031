import * as Effect from "effect/Effect"
import { Engine } from "../runtime/contract/service.ts"
import type { RunSummary, Tally, TaskListName } from "../runtime/contract/views.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import * as TaskList from "../runtime/TaskList.ts"

/** What every diagnosis looks at beside its own subject. */
export interface DiagnosisContext {
  readonly names: ReadonlyArray<TaskListName>
  /** The latest parked runs, where the engine can list them. */
  readonly parked: ReadonlyArray<RunSummary>
  /** Counts of attempts per minute. Empty on an engine that keeps none. */
  readonly tallies: ReadonlyArray<Tally>
}

/** Reads the context of a diagnosis from the engine. */
export const readContext: Effect.Effect<DiagnosisContext, StoreError, Engine> = Engine.use((engine) =>
  Effect.all({
    names: engine.taskLists,
    parked: Effect.orElseSucceed(engine.list({ status: "parked" }), () => []),
    tallies: engine.tallies ? TaskList.tallies() : Effect.succeed([])
  })
)
