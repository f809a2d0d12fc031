import type * as Schema from "effect/Schema"
import type { FailedAttempt } from "../errors/ActivityError.ts"
import { Agenda } from "../internal/Agenda.ts"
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
  /** The steps that are open timers, by when they fire. */
  readonly timers = new Agenda<number>()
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
        return this.timers.set(event.step, event.fireAt)
      case "TimerFired":
      case "TimerCancelled":
        return this.timers.set(event.step, null)
      case "CancelRequested":
        this.cancelRequested = true
    }
  }
}
