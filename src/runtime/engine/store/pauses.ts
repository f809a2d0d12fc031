// A pause as a store keeps it. docs/internals/queue.md says how workers come to obey it.
import { covers, type Pause, type PauseTarget } from "../../contract/pauses.ts"

/** The latest pause of a task list or of one of its activities. It stays once it has ended, for the tasks that waited through it. */
export interface PauseRow extends Pause {
  /** No other pause has had it. A worker's record names the pauses that it obeys by their ids. */
  readonly id: string
  readonly endedAt: number | null
}

/** What tells a target from all others. No name has a line break. */
export const nameOfTarget = ({ activity = "", taskList }: PauseTarget): string => `${taskList}\n${activity}`

/** Whether a pause has not ended. */
export const isInForce = ({ endedAt }: PauseRow): boolean => endedAt === null

/** The pauses that have held a task back since it became due. */
export const pausesOver = (
  pauses: ReadonlyArray<PauseRow>,
  { activity, dueAt, taskList }: { readonly taskList: string; readonly activity: string; readonly dueAt: number }
): Array<PauseRow> => pauses.filter((pause) => covers(pause, taskList, activity) && (pause.endedAt ?? Infinity) > dueAt)
