// What a pause of a task list covers, on every engine.
import { isOwnActivity } from "../model/ownRuns.ts"

/** What to pause: one activity on a task list, or without `activity` the whole list. */
export interface PauseTarget {
  readonly taskList: string
  readonly activity: string | undefined
}

/** A pause that is in force. */
export interface Pause extends PauseTarget {
  /** When the pause began, in milliseconds since the epoch. */
  readonly since: number
}

/** Whether a pause holds back the attempts of an activity. Schedules go on starting runs, whose attempts then wait. */
export const covers = (pause: PauseTarget, taskList: string, activity: string): boolean =>
  pause.taskList === taskList && (pause.activity ?? activity) === activity && !isOwnActivity(activity)
