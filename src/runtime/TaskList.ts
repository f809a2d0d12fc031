/** A task list is a named queue between runs and the workers that serve them. It exists as soon as it is named. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { checkName } from "../internal/checks.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import type { PauseTarget } from "./contract/pauses.ts"
import { Engine } from "./contract/service.ts"
import { type Tally, tallyWindow, type TaskListDescription } from "./contract/views.ts"
import { StoreError } from "./model/WorkflowError.ts"

export type { Pause, PauseTarget } from "./contract/pauses.ts"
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

/**
 * Describes every task list that has a worker, work or a pause, in the order of their names.
 *
 * On Temporal it finds only the lists of the latest 200 runs, and those with a pause.
 */
export const list: Effect.Effect<ReadonlyArray<TaskListDescription>, StoreError, Engine> = Engine.use((engine) =>
  Effect.flatMap(
    engine.taskLists,
    Effect.forEach(({ name }) => engine.describeTaskList(name))
  )
)

/** What to pause on a task list. */
export interface PauseOptions {
  /** The name of one activity. Without a name, the whole task list is paused. */
  readonly activity?: string | undefined
}

const pauseOptions: OptionNames<PauseOptions> = { activity: true }

const toTarget = (name: string, options: PauseOptions | undefined): PauseTarget => {
  checkOptionNames("A pause", options, pauseOptions)
  const { activity } = options ?? {}
  return {
    taskList: checkName("A task list's name", name),
    activity: activity === undefined ? undefined : checkName("An activity's name", activity)
  }
}

/**
 * Holds back the attempts of a task list, or of one of its activities, until `unpause`. Once `pause` returns, no such
 * attempt starts on any worker, so `pause` may wait for a dead worker's lease to end. Running attempts continue, and so
 * do bodies and schedules. The pause of an activity also holds back calls of it from other handlers on that list. It
 * gives `false` if that pause was there already.
 *
 * While such an inner call waits, the outer attempt keeps its slot, and its `startToClose` and `heartbeat` timeouts
 * stand still. A timed-out run whose finalizers are held back gets their ten minutes again.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { TaskList } from "effect-pulse"
 *
 * const holdMail = TaskList.pause("mail", { activity: "Mail" })
 * const forAnHour = Effect.andThen(holdMail, Effect.delay(TaskList.unpause("mail", { activity: "Mail" }), "1 hour"))
 * ```
 */
export const pause = (name: string, options?: PauseOptions): Effect.Effect<boolean, StoreError, Engine> =>
  Engine.use((engine) => engine.pause(toTarget(name, options)))

/**
 * Ends a pause, and gives `false` if there was no pause. The pause of a task list and the pause of an activity are
 * ended separately. The `scheduleToStart` of each attempt that has waited begins again.
 */
export const unpause = (name: string, options?: PauseOptions): Effect.Effect<boolean, StoreError, Engine> =>
  Engine.use((engine) => engine.unpause(toTarget(name, options)))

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
