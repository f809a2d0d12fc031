// A pause as a store keeps it. worker/Pauses.ts reads it, and client/pauses.ts waits until workers obey it.
import { covers, type Pause, type PauseTarget } from "../../contract/pauses.ts"

/**
 * The latest pause of a task list or of one of its activities. The row stays after the pause has ended, because the
 * deadlines of the tasks that waited through it depend on it.
 */
export interface PauseRow extends Pause {
  /** Unique among all pauses. A worker's record lists the ids of the pauses that it obeys. */
  readonly id: string
  readonly endedAt: number | null
}

/** A unique text for a pause's target. A line break is a safe separator, because no name contains one. */
export const nameOfTarget = ({ activity = "", taskList }: PauseTarget): string => `${taskList}\n${activity}`

/** Whether a pause has not ended. */
export const isInForce = ({ endedAt }: PauseRow): boolean => endedAt === null

/** The pauses that have held a task back since it became due. */
export const pausesOver = (
  pauses: ReadonlyArray<PauseRow>,
  { activity, dueAt, taskList }: { readonly taskList: string; readonly activity: string; readonly dueAt: number }
): Array<PauseRow> => pauses.filter((pause) => covers(pause, taskList, activity) && (pause.endedAt ?? Infinity) > dueAt)
