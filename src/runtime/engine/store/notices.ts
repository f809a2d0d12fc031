import type { Rank } from "./queues.ts"

/**
 * Tells the processes on a store that a commit concerns them. It is only a hint: one that is lost delays work until the
 * next poll, and one that is wrong costs a read.
 */
export type Notice =
  /** A run or a task can be claimed at this time. Without a task list, that may be on any. */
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
  /** A run has ended or is parked. Only the process that has ended it is told its outcome, which is no mere hint. */
  | { readonly _tag: "Settled"; readonly key: string; readonly outcome?: () => string }
  /** The own retention of a run that has just ended is over at this time. */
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

/** Is given notices, soon after their commit. `isOwn` is set if that was made in this process. */
export type Listener = (notices: ReadonlyArray<Notice>, isOwn?: boolean) => void

/** Stands for notices that cannot be had. */
export const unknown: ReadonlyArray<Notice> = [{ _tag: "Unknown" }]

/** The notice that a run has a new message: for its owner, or else for any worker on its task list. */
export const ofMessage = (key: string, taskList: string, owner: string | null, at: number): Notice =>
  owner === null ? { _tag: "RunQueued", taskList, at } : { _tag: "Posted", key, owner, taskList }

/** How often a shared store is read when no notice comes. A lease, for one, ends without a write. */
export const pollInterval = 1000

/** How long until such a read is repeated, if it has taken so many milliseconds. A slow one must not keep the store busy. */
export const pauseAfterRead = (took: number): number => Math.min(Math.max(pollInterval, 20 * took), 10 * pollInterval)
