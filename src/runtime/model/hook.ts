// A hook is what `Runs.onEnd` gives a worker. Its filter, its label and the ids of its runs are stored.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { shortHash } from "../../internal/ids.ts"
import { CurrentAttempt } from "./attempt.ts"
import { defaultTaskList } from "./definition.ts"
import type { RunOf } from "./job.ts"
import { Labels } from "./labels.ts"
import { isOwnRun } from "./ownRuns.ts"
import type { StartRequest } from "./Starter.ts"
import type { WorkflowError } from "./WorkflowError.ts"

/** How a run has ended: the payload of what `Runs.onEnd` starts. */
export const Ended = Schema.Struct({
  id: Schema.String,
  /** For a job, the name of its activity. */
  workflow: Schema.String,
  status: Schema.Literals(["succeeded", "failed", "cancelled", "timedOut", "terminated"]),
  labels: Labels,
  /** In milliseconds since the epoch. */
  endedAt: Schema.Finite,
  /** What went wrong, as one line. A long error is cut short. It is absent for a run that has succeeded. */
  error: Schema.optionalKey(Schema.String)
})
export type Ended = typeof Ended.Type

/** The endings that set a hook off. */
export interface HookFilter {
  readonly statuses: ReadonlyArray<Ended["status"]>
  readonly workflow?: string
  readonly labels?: Labels
}

/** A hook with its code. */
export interface Hook {
  readonly name: string
  readonly filter: HookFilter
  /**
   * The start of the hook's run for an ending, on `taskList` unless the definition names another. `occasion` goes into
   * the run's id, and must differ between all endings, even between two endings of one run.
   */
  readonly startFor: (ended: Ended, occasion: string, taskList: string) => Effect.Effect<StartRequest, WorkflowError>
}

/** A hook as the workers of one task list serve it, under its stored name. */
export interface ServedHook extends Hook {
  readonly taskList: string
}

/** A longer name of a task list would not fit into the id of a hook's record on Temporal. */
const longestList = 100

/** A hook belongs to its worker's task list, so that two services on one store may use the same name. */
export const storedHookName = (name: string, taskList: string): string =>
  taskList === defaultTaskList ? name : `${name}@${taskList.length > longestList ? shortHash(taskList) : taskList}`

/** The hooks of a worker of a task list. */
export const servedOn = (taskList: string, hooks: ReadonlyMap<string, Hook>): Array<ServedHook> =>
  Array.from(hooks.values(), (hook) => ({ ...hook, name: storedHookName(hook.name, taskList), taskList }))

/**
 * The label that lists the hooks which have led to a run. A hook's run has it, and so does every run that its body and
 * handlers start.
 */
export const hooksLabel = "pulse.onEnd"

/** The hooks that have led to a run with these labels, earliest first. */
export const hooksBehind = (labels: Labels): Array<string> => labels[hooksLabel]?.split(" ") ?? []

/**
 * The hooks' label for a run that is started with these services, if they belong to an attempt that a hook has led to.
 */
export const inheritedHooks = (context: Context.Context<never>): Labels | undefined => {
  const behind = Context.getOrUndefined(context, CurrentAttempt)?.run?.labels[hooksLabel]
  return behind === undefined ? undefined : { [hooksLabel]: behind }
}

/**
 * Keeps a schedule's or a watch's starts from inheriting the hooks' label. A schedule that a hook's handler creates
 * lives on by itself, so its failures must set the hook off.
 */
export const apartFromHooks = <A, E, R>(start: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.updateContext(
    start,
    (context: Context.Context<R>) => Context.omit(CurrentAttempt)(context) as Context.Context<R>
  )

/**
 * Whether an ending sets a hook off. Built-in runs also end when they move or are removed, so only their failures
 * count.
 */
export const setsOff = (
  { filter, name }: Pick<Hook, "name" | "filter">,
  run: RunOf & Pick<Ended, "id" | "status" | "labels">
): boolean =>
  filter.statuses.includes(run.status) &&
  (filter.workflow ?? run.workflow) === run.workflow &&
  Object.entries(filter.labels ?? {}).every(([label, value]) => run.labels[label] === value) &&
  !hooksBehind(run.labels).includes(name.split("@")[0]!) &&
  (run.status === "failed" || run.status === "timedOut" || !isOwnRun(run))
