// A task that its worker cannot decrypt or decode is handed back, and tried again until a worker can.
import type { ResolvedTimeouts } from "../../policy/timeouts.ts"
import type { Report } from "../model/messages.ts"
import type { OpenActivity, Steps } from "./Steps.ts"

/** How long a worker leaves an activity's tasks to others, after it has handed one back as unreadable. */
export const standBack = 1000

/**
 * The wait before the next try. Every other try follows while the worker stands back, so that in a rolling deploy a
 * different worker gets it. Each try is an event, so the other waits grow to 5 minutes, and after two days to an hour.
 */
export const unreadableWait = ({ unreadable }: OpenActivity): number => {
  const tries = unreadable?.tries ?? 0
  if (tries % 2 === 0) return standBack / 4
  return tries < 1200 ? Math.min(Math.round(standBack * 1.15 ** tries), 5 * 60_000) : 3_600_000
}

/** The timeouts of an activity's next attempt. While it waits for code that can read it, `scheduleToStart` rests. */
export const timeoutsInQueue = ({ scheduled: { timeouts }, unreadable }: OpenActivity): ResolvedTimeouts =>
  unreadable === undefined ? timeouts : { ...timeouts, scheduleToStart: Infinity }

/** How a task ends that is pinned to a worker which cannot run it. */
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

/** Why a run is parked for such a task, if it is. */
export const whyUnreadable = ({ unreadable: [open] }: Steps): string | undefined =>
  open && cannotRead(open.scheduled.activity, open.unreadable!.reason)
