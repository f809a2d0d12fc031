// What the runtime knows about folder watches. These names are stored.

/** The label by which a file's run, its children and their attempts know which version of the file they are for. */
export const fileLabel = "pulse.file"

/** Whether an activity is a watch's look at its folder. */
export const isLook = (activity: string): boolean => activity.endsWith("/scan")

/** Whether an id has the form of the id of a watched file's run: `WATCH/FILE@TIME`. */
export const mayBeFileRun = (id: string): boolean => id.includes("/") && /@[\d-]+T[\d:.]+Z$/.test(id)

/** The id of the run that keeps the memory of a removed watch. */
export const memoryIdOf = (watch: string): string => `removed-watch:${watch}`

/** What a purge has to know of a watch's state. */
export interface WatchState {
  readonly memory: { readonly taken: ReadonlyArray<unknown>; readonly absent?: ReadonlyArray<unknown> }
  readonly endedRun?: string
}

/** Whether a watch would take files again without this state. */
export const remembersFiles = ({ memory: { absent = [], taken } }: WatchState): boolean =>
  taken.length + absent.length > 0

/** The fix for a watch whose own run has failed. */
export const toRestartWatch = "Create it again, or start a worker that has it."
