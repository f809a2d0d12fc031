import type * as Schema from "effect/Schema"
import type { FailedAttempt } from "../errors/ActivityError.ts"
import type { Event, EventOf } from "./history.ts"

/** An activity that has been scheduled and has not ended. */
export interface OpenActivity {
  readonly scheduled: EventOf<"ActivityScheduled">
  /** When `scheduleToClose` passes. */
  readonly closeAt: number
  readonly attempts: Array<FailedAttempt>
  /** The task of its current attempt, named by the position in history of the event that called for it. */
  task: number
  dueAt: number
  checkpoint: Schema.Json | undefined
  cancelRequested: boolean
}

/** The open steps of a run: a fold over its history that needs none of its code. */
export class Steps {
  readonly activities = new Map<number, OpenActivity>()
  readonly byTask = new Map<number, OpenActivity>()
  /** When each open timer fires. */
  readonly timers = new Map<number, number>()
  cancelRequested = false
  /** How many events there have been. */
  length = 0

  /** Takes in the next event. */
  apply(event: Event): void {
    const position = this.length++
    const open = "step" in event ? this.activities.get(event.step) : undefined
    switch (event._tag) {
      case "ActivityScheduled": {
        const activity: OpenActivity = {
          scheduled: event,
          closeAt: event.at + (event.timeouts.scheduleToClose ?? Infinity),
          attempts: [],
          task: position,
          dueAt: event.at,
          checkpoint: undefined,
          cancelRequested: false
        }
        this.activities.set(event.step, activity)
        this.byTask.set(position, activity)
        return
      }
      case "AttemptFailed":
      case "AttemptHandedOver": {
        if (open === undefined) return
        this.byTask.delete(open.task)
        this.byTask.set(position, open)
        open.task = position
        open.dueAt = event.attempt.endedAt
        if (event.checkpoint !== undefined) open.checkpoint = event.checkpoint
        if (event._tag === "AttemptHandedOver") return
        open.attempts.push(event.attempt)
        if (event.attempt.verdict.retry) open.dueAt += event.attempt.verdict.wait
        return
      }
      case "ActivityCancelRequested":
        if (open !== undefined) open.cancelRequested = true
        return
      case "ActivitySucceeded":
      case "ActivityFailed":
      case "ActivityCancelled":
        this.activities.delete(event.step)
        if (open !== undefined) this.byTask.delete(open.task)
        return
      case "TimerStarted":
        return void this.timers.set(event.step, event.fireAt)
      case "TimerFired":
      case "TimerCancelled":
        return void this.timers.delete(event.step)
      case "CancelRequested":
        this.cancelRequested = true
    }
  }

  /** The timer that fires next, as its step and time. Of two at one instant, the one that started first. */
  nextTimer(): readonly [step: number, fireAt: number] | undefined {
    let next: [number, number] | undefined
    for (const timer of this.timers) if (next === undefined || timer[1] < next[1]) next = timer
    return next
  }
}
