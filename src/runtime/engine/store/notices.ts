import type { Rank } from "./queues.ts"

/**
 * Tells the processes on a store that a commit concerns them. A notice is only a hint: a lost notice delays work until
 * the next poll, and a wrong notice costs a read.
 */
export type Notice =
  /** A run or a task can be claimed at this time. If `taskList` is undefined, the work may be on any task list. */
  | {
      readonly _tag: "RunQueued" | "TaskQueued"
      readonly taskList: string | undefined
      readonly at: number
      /** The rank of a task that is new. */
      readonly rank?: Rank
    }
  /** A run that has an owner has a new message. */
  | { readonly _tag: "Posted"; readonly key: string; readonly owner: string; readonly taskList: string }
  /** A run that had an owner has been ended from outside. */
  | { readonly _tag: "Disowned"; readonly key: string; readonly owner: string }
  /** A run has ended or is parked. Only the process that ended the run gets `outcome`, which it may rely on. */
  | { readonly _tag: "Settled"; readonly key: string; readonly outcome?: () => string }
  /** A run with its own retention has ended, and may be purged at this time. */
  | { readonly _tag: "Kept"; readonly at: number }
  /** A run that has a follower has new events. */
  | { readonly _tag: "Advanced"; readonly key: string }
  /** A run's feeds have a new batch. */
  | { readonly _tag: "Fed"; readonly key: string }
  /** A run has a new state or answer with this name. */
  | { readonly _tag: "Published"; readonly key: string; readonly name: string }
  /** A rescuer has something to end or to interrupt at this time. */
  | { readonly _tag: "Overdue"; readonly at: number }
  /** Anything may have changed. */
  | { readonly _tag: "Unknown" }

/** Who needs a notice: a process with a worker, or one that waits for a run. */
export type Topic = "work" | "runs"

/** The topic of a notice. */
export const topicOf = ({ _tag }: Notice): Topic =>
  _tag === "Settled" || _tag === "Published" || _tag === "Advanced" || _tag === "Fed" ? "runs" : "work"

/** Receives notices soon after their commit. `isOwn` is set if this process made the commit. */
export type Listener = (notices: ReadonlyArray<Notice>, isOwn?: boolean) => void

/** Stands in for notices that may have been lost. */
export const unknown: ReadonlyArray<Notice> = [{ _tag: "Unknown" }]

/** The notice that a run has a new message: for its owner, or else for any worker on its task list. */
export const ofMessage = (key: string, taskList: string, owner: string | null, at: number): Notice =>
  owner === null ? { _tag: "RunQueued", taskList, at } : { _tag: "Posted", key, owner, taskList }

/** How often a shared store is read when no notice comes. Some changes, such as the end of a lease, have no write. */
export const pollInterval = 1000

/**
 * The pause after a poll that took `took` milliseconds. It is longer after a slow poll, to keep the store from
 * overload.
 */
export const pauseAfterRead = (took: number): number => Math.min(Math.max(pollInterval, 20 * took), 10 * pollInterval)
