// Tells the runs of schedules and watches from a user's runs. The test uses a run's workflow, because a user may choose
// any id. These names are stored.
import { isBuiltIn, scheduleWorkflow, watchFileWorkflow, watchWorkflow } from "./builtIn.ts"
import type { RunOf } from "./job.ts"

type Run = RunOf & { readonly id: string }

/** Begins the id of a schedule's own run, and the name of its workflow if it is among a worker's handlers. */
export const schedulePrefix = "schedule:"

/**
 * Begins the id of a watch's own run, and the names of its workflows. This prefix plus the id of a file's run is the id
 * of the parent run that puts the file away.
 */
export const watchPrefix = "watch:"

/** Ends the workflow name of the parent run that puts a watched file away. */
export const fileSuffix = ".file"

/**
 * The name of a schedule or a watch that is defined in code. Each has its own workflow, whose only run has the
 * workflow's name as its id.
 */
const nameAfter = (prefix: string, { id, job, workflow }: Run): string | undefined =>
  !job && workflow === id && workflow.startsWith(prefix) ? workflow.slice(prefix.length) : undefined

/** The name of the schedule whose own run this is, if it is one. */
export const scheduleOf = (run: Run): string | undefined =>
  !run.job && run.workflow === scheduleWorkflow ? run.id.slice(schedulePrefix.length) : nameAfter(schedulePrefix, run)

/** Ends the name of the activity in which a schedule makes its pass. */
export const passSuffix = ".tick"

/** Whether an activity does the runtime's own bookkeeping, and none of the user's work. */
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

/** Whether a run is the runtime's own. The runs that a schedule or a watch starts for the user are not. */
export const isOwnRun = (run: Run): boolean =>
  isBuiltIn(run.workflow) || (scheduleOf(run) ?? watchOf(run) ?? fileRunOf(run)) !== undefined

/** Whether the own run of a schedule or a watch has failed, and no operator has dismissed that. It has not been removed. */
export const hasStopped = (run: { readonly status: string; readonly dismissed?: true | undefined }): boolean =>
  run.status === "failed" && !run.dismissed
