import type * as Schema from "effect/Schema"
import { TimeQueue } from "../../internal/TimeQueue.ts"
import { defaultPolicy } from "../../policy/make.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import type { FailedAttempt } from "../model/ActivityError.ts"
import type { Event, EventOf } from "../model/history.ts"

/** An activity that has been scheduled and has not ended. */
export interface OpenActivity {
  readonly scheduled: EventOf<"ActivityScheduled">
  /** Makes its idempotency key. */
  readonly call: number
  readonly attempts: Array<FailedAttempt>
  policy: RetryPolicy
  /** How many of its attempts came before a resume, and so do not count against its policy. */
  attemptsBeforeResume: number
  /** When `scheduleToClose` passes. */
  closeAt: number
  /** The task of its current attempt, named by the position in history of the event that called for it. */
  task: number
  dueAt: number
  checkpoint: Schema.Json | undefined
  wasHandedOver: boolean
  cancelRequested: boolean
}

/** A child that has been asked for and has not ended. */
export interface OpenChild {
  readonly requested: EventOf<"ChildRequested">
  readonly task: number
  /** Known once it has started. */
  key: string | undefined
  /** It was started before a resume. If no run has its id now, it has been purged. */
  wasStarted: boolean
  cancelRequested: boolean
}

/** A signal that has been asked for and is not sent yet. */
export interface OpenSignal {
  readonly requested: EventOf<"SignalRequested">
  readonly task: number
}

/** What a run's owner has to do for it, and does again until it has an answer. */
export type OutboundRequest = OpenChild | OpenSignal

/** The open steps of a run: a fold over its history that needs none of its code. */
export class Steps {
  readonly activities = new Map<number, OpenActivity>()
  readonly byTask = new Map<number, OpenActivity>()
  readonly children = new Map<number, OpenChild>()
  /** The open children and signals, by task. */
  readonly others = new Map<number, OutboundRequest>()
  /** By step: the children that have not started, and the signals that are not sent. */
  readonly outbound = new Map<number, OutboundRequest>()
  /** The steps that are open timers, by when they fire. */
  readonly timers = new TimeQueue<number>()
  readonly signalKeys = new Set<string>()
  awaitedSignals: ReadonlyArray<string> = []
  cancelRequested = false

  /** Whether an activity, a child or the sending of a signal has been asked for and has not ended. */
  isOpen(step: number): boolean {
    return this.activities.has(step) || this.children.has(step) || this.outbound.has(step)
  }

  /** Takes in the next event that is in effect. */
  apply(position: number, event: Event): void {
    switch (event._tag) {
      case "ActivityScheduled": {
        const open: OpenActivity = {
          scheduled: event,
          call: event.call ?? position,
          attempts: [],
          policy: event.policy ?? defaultPolicy,
          attemptsBeforeResume: 0,
          closeAt: event.at + (event.timeouts.scheduleToClose ?? Infinity),
          task: position,
          dueAt: event.at,
          checkpoint: undefined,
          wasHandedOver: false,
          cancelRequested: false
        }
        this.activities.set(event.step, open)
        return void this.byTask.set(position, open)
      }
      case "TimerStarted":
        return this.timers.set(event.step, event.fireAt)
      case "TimerFired":
      case "TimerCancelled":
        return this.timers.set(event.step, null)
      case "ChildRequested": {
        const child = {
          requested: event,
          task: event.call ?? position,
          key: undefined,
          wasStarted: event.key !== undefined,
          cancelRequested: false
        }
        this.children.set(event.step, child)
        return this.#addOutbound(child)
      }
      case "SignalRequested":
        return this.#addOutbound({ requested: event, task: event.call ?? position })
      case "SignalSent":
        return this.#closeOutbound(this.outbound.get(event.step))
      case "SignalReceived":
        return void this.signalKeys.add(event.key)
      case "SignalsAwaited":
        return void (this.awaitedSignals = event.signals)
      case "ContinuedAsNew":
        return event.keys.forEach((key) => this.signalKeys.add(key))
      case "Resumed":
        return [...this.timers.all].forEach(({ at, item }) => this.timers.set(item, at + event.paused))
      case "CancelRequested":
        return void (this.cancelRequested = true)
    }
    if (!("step" in event)) return
    const activity = this.activities.get(event.step)
    if (activity !== undefined) return this.#applyToActivity(activity, position, event)
    const child = this.children.get(event.step)
    if (child !== undefined) this.#applyToChild(child, event)
  }

  #applyToActivity(open: OpenActivity, position: number, event: Event): void {
    switch (event._tag) {
      case "ActivityCancelRequested":
        return void (open.cancelRequested = true)
      case "BackoffSkipped":
        return void (open.dueAt = event.at)
      case "AttemptHandedOver":
        open.wasHandedOver ||= event.attempt.startedAt !== undefined
        return this.#nextTask(open, position, event.attempt.endedAt, event.checkpoint)
      case "AttemptFailed": {
        const { endedAt, verdict } = event.attempt
        open.attempts.push(event.attempt)
        return this.#nextTask(open, position, endedAt + (verdict.retry ? verdict.wait : 0), event.checkpoint)
      }
      case "ActivityReopened":
        open.attemptsBeforeResume = open.attempts.push(...event.attempts)
        open.policy = event.policy ?? open.policy
        open.closeAt = event.at + (open.scheduled.timeouts.scheduleToClose ?? Infinity)
        return this.#nextTask(open, position, event.at, event.checkpoint)
      default:
        this.activities.delete(open.scheduled.step)
        this.byTask.delete(open.task)
    }
  }

  #nextTask(open: OpenActivity, task: number, dueAt: number, checkpoint: Schema.Json | undefined): void {
    this.byTask.delete(open.task)
    this.byTask.set(task, Object.assign(open, { task, dueAt }))
    if (checkpoint !== undefined) open.checkpoint = checkpoint
  }

  #applyToChild(child: OpenChild, event: Event): void {
    switch (event._tag) {
      case "ChildStarted":
        child.key = event.key
        return void this.outbound.delete(event.step)
      case "ChildCancelRequested":
        return void (child.cancelRequested = true)
      case "ChildReopened":
        child.key = undefined
        child.wasStarted ||= event.key !== undefined
        return this.#addOutbound(child)
      default:
        this.children.delete(child.requested.step)
        this.#closeOutbound(child)
    }
  }

  #addOutbound(errand: OutboundRequest): void {
    this.others.set(errand.task, errand)
    this.outbound.set(errand.requested.step, errand)
  }

  #closeOutbound(errand: OutboundRequest | undefined): void {
    if (errand === undefined) return
    this.others.delete(errand.task)
    this.outbound.delete(errand.requested.step)
  }
}
