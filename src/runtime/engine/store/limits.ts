// How many tasks a limit and a claim let through, once for every store.
import type { ClaimRequest, TaskLimit } from "./Store.ts"

/** What the tasks behind one limit are doing. */
export interface LimitState {
  readonly running: number
  /** No task starts before this time. */
  readonly nextAt: number
}

/** Timers are coarse, so a high rate starts this many milliseconds' worth at once. */
const burst = 10

/** How many more tasks may start now. */
export const room = ({ concurrency, spacing }: TaskLimit, { nextAt, running }: LimitState, now: number): number =>
  now < nextAt
    ? 0
    : Math.max(0, Math.min((concurrency ?? Infinity) - running, Math.max(1, Math.floor(burst / spacing))))

/**
 * How many of the tasks that wait for one limit may start now, given their own values for it, oldest first. None passes
 * one that has to wait, because a task with a lower concurrency than the others would never start.
 */
export const admit = (waiting: ReadonlyArray<TaskLimit>, state: LimitState, now: number): number => {
  const refused = waiting.findIndex((limit, ahead) => room(limit, state, now) <= ahead)
  return refused === -1 ? waiting.length : refused
}

/** A limit's `nextAt` once one more task has started. */
export const nextAfter = ({ spacing }: TaskLimit, nextAt: number, now: number): number =>
  spacing === 0 ? nextAt : Math.max(nextAt, now) + spacing

/** The first of the `due` tasks that a claim has room for, and whether it has left one for lack of bytes. */
export const withinBudget = <Task>(
  { maxBytes, maxTasks }: ClaimRequest,
  reclaimed: ReadonlyArray<Task>,
  due: ReadonlyArray<Task>,
  bytesOf: (task: Task) => number
): { readonly taken: Array<Task>; readonly isOverBudget: boolean } => {
  const wanted = due.slice(0, Math.max(0, maxTasks - reclaimed.length))
  let bytes = reclaimed.reduce((sum, task) => sum + bytesOf(task), 0)
  const taken: Array<Task> = []
  for (const task of wanted) {
    if (bytes >= maxBytes) break
    taken.push(task)
    bytes += bytesOf(task)
  }
  return { taken, isOverBudget: taken.length < wanted.length }
}
