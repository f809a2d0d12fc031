// The workflow and the activity that every worker has, for the schedules that are created at run time. Their names are stored.

/** Their names. */
export const [scheduleWorkflow, scheduleTick] = ["pulse/schedule", "pulse/schedule.tick"]

/** Whether a workflow or an activity is ours. */
export const isBuiltIn = (name: string): boolean => name === scheduleWorkflow || name === scheduleTick

/** The names of the user's own handlers. */
export const ownNames = (handlers: ReadonlyMap<string, unknown>): Array<string> =>
  [...handlers.keys()].filter((name) => !isBuiltIn(name))
