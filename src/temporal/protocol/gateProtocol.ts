// What passes between attempts, their runs and the gates that hold them back. docs/internals/gates.md has the whole
// exchange. It is stored: add optional keys, and change none. A gate's payloads are plain, and hold no value of a user's.
import { shortHash } from "../../internal/ids.ts"
import { limitName, type ResolvedLimit } from "../../runtime/model/limit.ts"

/** The task queue of the gates and the pauses of a namespace. Any worker may serve it. */
export const gateQueue = "pulse/gates"

/** The types of the workflows on that queue. */
export const [gateWorkflow, pausesWorkflow] = ["pulse/gate", "pulse/pauses"]

/** A gate's update and signal, and the activity by which it calls waiters. */
export const [askUpdate, holdSignal, callActivity] = ["ask", "hold", "pulse/call"]

/** The activity that waits in a lobby for an attempt, and the one that follows a timeout in a queue. */
export const [lobbyActivity, overdueActivity] = ["pulse/turn", "pulse/overdue"]

/** The task queue of the latter, which each worker of a run's task list polls. Its backlog is never that of attempts. */
export const overdueQueueOf = (taskList: string): string => `${overdueActivity}:${shortHash(taskList)}`

/** The type of the failure of an attempt that has been held back. Its details are a `Held`. */
export const heldFailure = "pulse/held"

/** The id of a limit's gate, which is also the name of the task queue that is its lobby. */
export const gateOfLimit = (limit: ResolvedLimit): string => `pulse/limit:${shortHash(limitName(limit))}`

/** The same for a pause. Its gate starts when the pause ends. */
export const gateOfPause = ({ id }: { readonly id: string }): string => `pulse/pause:${id}`

/** For how many milliseconds a gate goes on polling its lobby after the last sign of a waiter. */
export const linger = 30_000

/** Says where an attempt is to wait. */
export interface Held {
  readonly gate: string
  readonly at: number
  readonly isPaused?: boolean
}

/** What a limit allows. */
export interface Bounds {
  readonly concurrency?: number | undefined
  /** Milliseconds from one start to the next. */
  readonly spacing?: number | undefined
}

/** The shares of a limit that one worker holds. It also renews their lease. */
export interface Holding {
  readonly holder: string
  /** Rises with each change, so that a message which comes late or twice changes no count. */
  readonly version: number
  readonly shares: number
  readonly lease: number
}

/** An attempt's request for a share. It has a `ticket` if it has been called from the lobby. */
export interface Ask extends Bounds {
  readonly ticket?: string | undefined
}

/** For each `Ask`: in how many milliseconds its attempt may start, or `null` if it has to wait in the lobby. */
export type Answers = ReadonlyArray<number | null>

/** Tells a worker to call waiters from a lobby: the first in so many milliseconds, and the others evenly spaced. */
export interface Call {
  readonly lobby: string
  readonly most: number
  readonly firstIn: number
  readonly spacing: number
}

/** The result of a `Call`. */
export interface Called {
  /** The ticket of each waiter, and for how many milliseconds a share is to be kept for it. */
  readonly tickets: ReadonlyArray<readonly [ticket: string, keptFor: number]>
  readonly isEmpty: boolean
}

/** An attempt whose wait in a queue has timed out. */
export interface Overdue {
  readonly taskList: string
  readonly activity: string
  readonly at: number
  /** The time from which its `scheduleToStart` counts. */
  readonly since: number
  readonly scheduleToStart: number | null
  readonly closeAt: number | null
}

/** How such an attempt goes on waiting, or `null` if it is too late. */
export type Extension = { readonly since: number; readonly held?: Held } | null
