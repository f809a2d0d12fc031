// Tells the runs of schedules and watches from a user's. A run's workflow says whose it is, because a user may choose any
// id. These names are stored.
import { isBuiltIn, scheduleWorkflow, watchFileWorkflow, watchWorkflow } from "./builtIn.ts"
import type { RunOf } from "./job.ts"

type Run = RunOf & { readonly id: string }

/** Begins the id of a schedule's own run, and the name of its workflow if it is among a worker's handlers. */
export const schedulePrefix = "schedule:"

/**
 * Begins the id of a watch's own run, and the names of its workflows. Before the id of a file's run, it gives that of the
 * parent which puts the file away.
 */
export const watchPrefix = "watch:"

/** Ends the name of the workflow of such a parent. */
export const fileSuffix = ".file"

/** A schedule among the handlers and a watch each have a workflow of their own, whose one run has its name as the id. */
const nameAfter = (prefix: string, { id, job, workflow }: Run): string | undefined =>
  !job && workflow === id && workflow.startsWith(prefix) ? workflow.slice(prefix.length) : undefined

/** The name of the schedule whose own run this is, if it is one. */
export const scheduleOf = (run: Run): string | undefined =>
  !run.job && run.workflow === scheduleWorkflow ? run.id.slice(schedulePrefix.length) : nameAfter(schedulePrefix, run)

/** Ends the name of the activity in which a schedule makes its pass. */
export const passSuffix = ".tick"

/** Whether an activity does our own bookkeeping, and none of the user's work. */
export const isOwnActivity = (name: string): boolean =>
  isBuiltIn(name) || (name.startsWith(schedulePrefix) && name.endsWith(passSuffix))

/** The name of the watch whose own run this is, if it is one. */
export const watchOf = (run: Run): string | undefined =>
  !run.job && run.workflow === watchWorkflow && run.id.startsWith(watchPrefix)
    ? run.id.slice(watchPrefix.length)
    : nameAfter(watchPrefix, run)

/** If this is the parent that puts a watched file away: the id of the user's run for that file. */
export const fileRunOf = ({ id, job, workflow }: Run): string | undefined =>
  !job &&
  (workflow === watchFileWorkflow ||
    (workflow.startsWith(watchPrefix) &&
      workflow.endsWith(fileSuffix) &&
      id.startsWith(`${workflow.slice(0, -fileSuffix.length)}/`)))
    ? id.slice(watchPrefix.length)
    : undefined

/** Whether a run is one of ours, and not one that ours have started for the user. */
export const isOwnRun = (run: Run): boolean =>
  isBuiltIn(run.workflow) || (scheduleOf(run) ?? watchOf(run) ?? fileRunOf(run)) !== undefined
