// How many tasks a limit lets through, once for every store.
import type { TaskLimit } from "./Store.ts"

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

/** A limit's `nextAt` once some tasks have started. */
export const nextAfter = (limit: TaskLimit, started: number, now: number): number => now + started * limit.spacing
