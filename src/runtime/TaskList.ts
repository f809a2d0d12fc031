/** A task list is a named queue between runs and the workers that serve them. It exists as soon as it is named. */
import type * as Effect from "effect/Effect"
import { checkName } from "./definition/definition.ts"
import { Engine } from "./engine/service.ts"
import type { TaskListDescription } from "./engine/views.ts"
import type { StoreError } from "./errors/WorkflowError.ts"

export type { TaskListDescription, WorkerDescription } from "./engine/views.ts"

/** A task list's workers, its backlog, and how fast attempts arrive and end. */
export const describe = (name: string): Effect.Effect<TaskListDescription, StoreError, Engine> =>
  Engine.use((engine) => engine.describeTaskList(checkName("A task list's name", name)))
