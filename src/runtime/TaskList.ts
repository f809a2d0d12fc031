/** A task list is a named queue between runs and the workers that serve them. It exists as soon as it is named. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { checkName } from "../internal/checks.ts"
import { Engine } from "./contract/service.ts"
import { type Tally, tallyWindow, type TaskListDescription } from "./contract/views.ts"
import { StoreError } from "./model/WorkflowError.ts"

export type { Tally, TaskListDescription, WorkerDescription, WorkerInfo } from "./contract/views.ts"

/**
 * A task list's workers, its backlog, and how fast attempts arrive and end.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { TaskList } from "effect-pulse"
 *
 * const isServed = Effect.map(TaskList.describe("emails"), ({ workers }) => workers.length > 0)
 * ```
 */
export const describe = (name: string): Effect.Effect<TaskListDescription, StoreError, Engine> =>
  Engine.use((engine) => engine.describeTaskList(checkName("A task list's name", name)))

/** Describes every task list that has a worker or work, in the order of their names. */
export const list: Effect.Effect<ReadonlyArray<TaskListDescription>, StoreError, Engine> = Engine.use((engine) =>
  Effect.flatMap(
    engine.taskLists,
    Effect.forEach(({ name }) => engine.describeTaskList(name))
  )
)

/**
 * How many attempts ended and failed in each minute of the last three hours, oldest first, on one task list or on all.
 * Each worker gives an entry of its own for a minute and an activity.
 */
export const tallies = Effect.fnUntraced(function* (
  name?: string
): Effect.fn.Return<ReadonlyArray<Tally>, StoreError, Engine> {
  const { tallies: read } = yield* Engine
  if (read === undefined)
    return yield* new StoreError({ message: "This engine keeps no counts of attempts. Use the metrics." })
  const all = yield* read((yield* Clock.currentTimeMillis) - tallyWindow)
  return all.filter(({ taskList }) => (name ?? taskList) === taskList)
})
