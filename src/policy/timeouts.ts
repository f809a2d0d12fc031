import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { positiveMillis } from "../internal/duration.ts"

/** The four timeouts of an activity. `"Infinity"` lifts a timeout that a definition or a default would set. */
export interface Timeouts {
  /**
   * Bounds the wait for a worker, from the moment an attempt is due. It is not retried. Leave it out unless you can do
   * something better than wait. No default.
   */
  readonly scheduleToStart?: Duration.Input | undefined
  /**
   * Bounds one attempt, and is retried. One minute if neither `scheduleToClose` nor a `heartbeat` that proves progress
   * is set. For work of unknown length, prefer `heartbeat`.
   */
  readonly startToClose?: Duration.Input | undefined
  /**
   * Bounds all attempts and the waits between them, from the moment of the call. It is not retried. If the wait before a
   * retry would end too late, the call fails at once with its last attempt's error. Set it for a real deadline. No default.
   */
  readonly scheduleToClose?: Duration.Input | undefined
  /**
   * Bounds the silence within one attempt, and is retried. Set it only on code that sends heartbeats. No default. A worker
   * stores the first and the last heartbeat at once, and between them one every 5 seconds, or every 80% of this timeout if
   * that is shorter.
   */
  readonly heartbeat?: Duration.Input | undefined
}

const Millis = Schema.optionalKey(Schema.Finite)

/** The timeouts in force, in milliseconds. An absent timeout never fires. */
export const ResolvedTimeouts = Schema.Struct({
  scheduleToStart: Millis,
  startToClose: Millis,
  scheduleToClose: Millis,
  heartbeat: Millis
})
export type ResolvedTimeouts = typeof ResolvedTimeouts.Type

const names = Object.keys(ResolvedTimeouts.fields)

/** Applies the default, so that nothing hangs for ever. Throws a `RangeError` on a bad name or value. */
export const resolveTimeouts = (timeouts: Timeouts = {}, autoHeartbeat = false): ResolvedTimeouts => {
  const resolved: Record<string, number> = {}
  for (const name in timeouts) {
    if (!names.includes(name)) throw new RangeError(`There is no timeouts.${name}. Use one of: ${names.join(", ")}.`)
    const input = timeouts[name as keyof Timeouts]
    const millis = input === undefined ? Infinity : positiveMillis(`timeouts.${name}`, input)
    if (millis < Infinity) resolved[name] = millis
  }
  const watched = resolved.heartbeat !== undefined && !autoHeartbeat
  if (timeouts.startToClose === undefined && resolved.scheduleToClose === undefined && !watched) {
    resolved.startToClose = 60_000
  }
  return resolved
}

/** The next timeout of a running attempt. Its instants are in milliseconds, all on one clock. */
export interface Deadline {
  readonly timeout: "scheduleToClose" | "startToClose" | "heartbeat"
  readonly at: number
}

/** The first timeout to come, at `Infinity` if there is none. At the same instant the wider timeout wins. */
export const nextDeadline = (
  timeouts: ResolvedTimeouts,
  startedAt: number,
  lastBeatAt: number,
  closeAt: number
): Deadline => {
  const attemptEnds = startedAt + (timeouts.startToClose ?? Infinity)
  const silenceEnds = lastBeatAt + (timeouts.heartbeat ?? Infinity)
  if (closeAt <= attemptEnds && closeAt <= silenceEnds) return { timeout: "scheduleToClose", at: closeAt }
  return attemptEnds <= silenceEnds
    ? { timeout: "startToClose", at: attemptEnds }
    : { timeout: "heartbeat", at: silenceEnds }
}

/** How long an interrupted attempt may take to stop before it is abandoned. */
export const interruptGrace = 5000

/** The least time between two writes of an attempt's heartbeats to the store. */
export const heartbeatThrottle = (timeouts: ResolvedTimeouts): number =>
  Math.min(Math.ceil(0.8 * (timeouts.heartbeat ?? Infinity)), 5000)
