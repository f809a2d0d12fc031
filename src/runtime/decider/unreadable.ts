// A worker hands over a task that it cannot decrypt or decode. The task is tried again until some worker can read it.
import type { ResolvedTimeouts } from "../../policy/timeouts.ts"
import type { Report } from "../model/messages.ts"
import type { OpenActivity, Steps } from "./Steps.ts"

/** For how many milliseconds a worker leaves an activity's tasks to other workers, after it has failed to read one. */
export const standBack = 1000

/**
 * The wait before the next try. Every second try falls within `standBack`, so that in a rolling deploy a different
 * worker gets the task. Each try adds an event to history, so the other waits grow to 5 minutes, and after two days to
 * an hour.
 */
export const unreadableWait = ({ unreadable }: OpenActivity): number => {
  const tries = unreadable?.tries ?? 0
  if (tries % 2 === 0) return standBack / 4
  return tries < 1200 ? Math.min(Math.round(standBack * 1.15 ** tries), 5 * 60_000) : 3_600_000
}

/**
 * The timeouts of an activity's next attempt. `scheduleToStart` is off while the task waits for a worker that can read
 * it.
 */
export const timeoutsInQueue = ({ scheduled: { timeouts }, unreadable }: OpenActivity): ResolvedTimeouts =>
  unreadable === undefined ? timeouts : { ...timeouts, scheduleToStart: Infinity }

/** The end of a task that is pinned to a worker which has no handler for it. */
export const noHandler = (worker: string): Report["end"] => ({
  _tag: "Failed",
  cause: {
    _tag: "Failed",
    category: "UNSUPPORTED",
    code: "MISSING_HANDLER",
    message: `Its onOneWorker block runs on "${worker}", which has no handler for it`
  }
})

/** Says that a task of an activity is unreadable, and why. */
export const cannotRead = (activity: string, reason: string): string =>
  `A worker cannot read the task of "${activity}". ${reason}`

/** Why a run is parked for an unreadable task, if it is. */
export const whyUnreadable = ({ unreadable: [open] }: Steps): string | undefined =>
  open && cannotRead(open.scheduled.activity, open.unreadable!.reason)
