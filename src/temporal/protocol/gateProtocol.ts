// How limits work on Temporal, and the messages for that. They are stored: add optional keys, and change none.
//
// The worker decides, just before an attempt starts. A run schedules every attempt alike, so a deploy may add or remove
// a limit, and an attempt that has waited in a task queue cannot start on an old permission.
//
// - A gate is the workflow of one limit and key. It counts shares and spaces starts (`sandbox/Gate.ts`).
// - A share is an attempt's right to run. A worker tells the gate how many it holds, under a lease
//   (`gates/Permits.ts`).
// - A lobby is a task queue that no worker polls, where Temporal orders waiters and times them out
//   (`gates/callLobby.ts`).
// - A waiter is the activity that waits in a lobby for an attempt (`sandbox/NativeWait.ts`).
// - A ticket is the id of a waiter that has been called. The gate keeps a share for it for one lease.
//
// 1. A worker takes an attempt and asks the gate, by an update that starts the gate if need be.
// 2. If there is room, also for all earlier waiters, the attempt runs. The worker's next message reports its end.
// 3. Otherwise the attempt fails as `pulse/held`, which frees its slot, and its run schedules a waiter in the lobby.
// 4. Once the gate has room, it has a worker poll the lobby and complete the first waiters.
// 5. The run schedules the attempt again, with its ticket: back to 1.
//
// `history/waits.ts` takes these failures and waiters out of a history, so a wait does not count as an attempt. Any
// worker of the namespace may run a gate, whatever its keys. So a gate's payloads are not encrypted, and name the limit
// only by a hash.
import { shortHash } from "../../internal/ids.ts"
import { limitName, type ResolvedLimit } from "../../runtime/model/limit.ts"

/** The task queue of the gates and the pauses of a namespace. Any worker may serve it. */
export const gateQueue = "pulse/gates"

/** The types of the workflows on that queue. */
export const [gateWorkflow, pausesWorkflow] = ["pulse/gate", "pulse/pauses"]

/** A gate's update and signal, and the activity by which it calls waiters. */
export const [askUpdate, holdSignal, callActivity] = ["ask", "hold", "pulse/call"]

/**
 * The activity that waits in a lobby for an attempt, and the activity that asks whether a timed-out attempt is really
 * too late.
 */
export const [lobbyActivity, overdueActivity] = ["pulse/turn", "pulse/overdue"]

/**
 * The task queue of `overdueActivity`, which each worker of a run's task list polls. It never has a backlog of
 * attempts.
 */
export const overdueQueueOf = (taskList: string): string => `${overdueActivity}:${shortHash(taskList)}`

/** The type of the failure of an attempt that has been held back. Its details are a `Held`. */
export const heldFailure = "pulse/held"

/** The id of a limit's gate, which is also the name of the task queue that is its lobby. */
export const gateOfLimit = (limit: ResolvedLimit): string => `pulse/limit:${shortHash(limitName(limit))}`

/** The id of a pause's gate and the name of its lobby. This gate starts when the pause ends. */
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

/** The shares of a limit that one worker holds. Each such message also renews the lease on those shares. */
export interface Holding {
  readonly holder: string
  /** Rises with each change, so that a late or repeated message changes no count. */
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

/**
 * Tells a worker to call waiters from a lobby: the first after `firstIn` milliseconds, and the others `spacing` apart.
 */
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
  /** The time from which the attempt's `scheduleToStart` counts. */
  readonly since: number
  readonly scheduleToStart: number | null
  readonly closeAt: number | null
}

/** How an overdue attempt goes on waiting, or `null` if it is too late. */
export type Extension = { readonly since: number; readonly held?: Held } | null
