// The workflows and activities that every worker has. Their names are stored.

/** The workflow and the activity of the schedules that are created at run time. */
export const [scheduleWorkflow, scheduleTick] = ["pulse/schedule", "pulse/schedule.tick"]

/** The workflows of the watches that are created at run time: a watch's own run, and the parent of each file's run. */
export const [watchWorkflow, watchFileWorkflow] = ["pulse/watch", "pulse/watch.file"]

/** The job that passes unread signals on to a new run, on Temporal. */
export const forwardSignals = "pulse/forward"

const names = new Set([scheduleWorkflow, scheduleTick, watchWorkflow, watchFileWorkflow, forwardSignals])

/** Whether a workflow or an activity is built in. */
export const isBuiltIn = (name: string): boolean => names.has(name)

/** The names of the user's own handlers. */
export const ownNames = (handlers: ReadonlyMap<string, unknown>): Array<string> =>
  [...handlers.keys()].filter((name) => !isBuiltIn(name))
