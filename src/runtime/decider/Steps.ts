import { absurd } from "effect/Function"
import type * as Schema from "effect/Schema"
import { TimeQueue } from "../../internal/TimeQueue.ts"
import { defaultPolicy } from "../../policy/make.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import type { FailedAttempt } from "../model/ActivityError.ts"
import { mayHaveFed } from "../model/feed.ts"
import { type Abandoned, type Event, type EventOf, isOpeningEvent, type OpeningEvent } from "../model/history.ts"
import type { End } from "./calls.ts"
import { FailedSteps, failureIn } from "./FailedSteps.ts"
import { never, type Suspicion, suspicionAfter } from "./suspicion.ts"
import { SignalKeys } from "../model/SignalKeys.ts"
import { type Awaited, awaitedIn } from "../model/update.ts"

/** How soon a parked run is tried again. Another worker may have the code or the key that it needs. */
export const parkedRetry = 30_000

/** An activity that has been scheduled and has not ended. */
export interface OpenActivity {
  readonly scheduled: EventOf<"ActivityScheduled">
  /** Identifies the call within its run, and is part of its idempotency key. */
  readonly call: number
  readonly attempts: Array<FailedAttempt>
  policy: RetryPolicy
  /** How many of its attempts came before a resume, and so do not count against its policy. */
  attemptsBeforeResume: number
  /** When `scheduleToClose` passes. */
  closeAt: number
  /** The task of the current attempt. Its number is the position in history of the event that asked for the attempt. */
  task: number
  dueAt: number
  checkpoint: Schema.Json | undefined
  wasHandedOver: boolean
  /** Set once an attempt may have acted under the call's key. No attempt acted before this time. */
  firstTriedAt: number | undefined
  /** Whether an earlier attempt may have written to a feed. History does not say that of an attempt which a resume has cut off. */
  mayHaveFed: boolean
  suspicion: Suspicion | undefined
  /**
   * Set while workers cannot decrypt or decode the task: the last worker's reason, its time, and the number of tries.
   */
  unreadable?: { readonly reason: string; readonly at: number; readonly tries: number } | undefined
  /** The worker that the current task has been handed over to. */
  heir?: string | undefined
  cancelRequested: boolean
}

/** The activity that the event at a position schedules. */
export const toOpenActivity = (position: number, event: EventOf<"ActivityScheduled">): OpenActivity => ({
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
  firstTriedAt: event.firstTriedAt,
  mayHaveFed: event.call !== undefined,
  suspicion: undefined,
  cancelRequested: false
})

/** A child that has been asked for and has not ended. */
export interface OpenChild {
  readonly kind: "child"
  readonly requested: EventOf<"ChildRequested">
  readonly task: number
  /** The key of the child's run, once the run has started. */
  key: string | undefined
  /** Whether the child was started before a resume. If no run has its id now, its run has been purged. */
  wasStarted: boolean
  cancelRequested: boolean
}

/** A signal that has been asked for and is not sent yet. */
export interface OpenSignal {
  readonly kind: "signal"
  readonly requested: EventOf<"SignalRequested">
  readonly task: number
}

/** A child to start or a signal to send. The run's owner repeats the request until it has an answer. */
export type OutboundRequest = OpenChild | OpenSignal

type ActivityEvent = Exclude<Extract<Event, { _tag: `${"Activity" | "Attempt" | "Backoff"}${string}` }>, OpeningEvent>
type ChildEvent = Exclude<Extract<Event, { _tag: `Child${string}` }>, OpeningEvent>

/** The open steps of a run: a fold over its history that needs none of its code. */
export class Steps {
  readonly activities = new Map<number, OpenActivity>()
  readonly byTask = new Map<number, OpenActivity>()
  /** The activities that wait for an operator, because they have crashed their workers. */
  readonly quarantined = new Set<OpenActivity>()
  /** The activities whose last worker could not decrypt or decode them. */
  readonly unreadable = new Set<OpenActivity>()
  readonly children = new Map<number, OpenChild>()
  /** The open children and signals, by task. */
  readonly outboundByTask = new Map<number, OutboundRequest>()
  /** By step: the children that have not started, and the signals that are not sent. */
  readonly outbound = new Map<number, OutboundRequest>()
  /** The steps that are open timers, by when they fire. */
  readonly timers = new TimeQueue<number>()
  readonly signalKeys = new SignalKeys()
  /** Created at the first failure. */
  failed: FailedSteps | undefined
  awaitedSignals: ReadonlyArray<Awaited> = []
  abandonedSignals: Abandoned = []
  cancelRequested = false
  /** Whether the run has asked for an attached child, or has continued as new and so cannot tell. */
  mayHaveChildren = false

  /** Whether an activity, a child or the sending of a signal has been asked for and has not ended. */
  isOpen(step: number): boolean {
    return this.activities.has(step) || this.children.has(step) || this.outbound.has(step)
  }

  /** Takes in the next event that is in effect. Every kind of event has to be named here. */
  apply(position: number, event: Event): void {
    if (this.failed !== undefined && !this.cancelRequested) {
      if (event._tag === "TimerFired" || event._tag === "CancelRequested") this.failed.interrupted()
      else if (isOpeningEvent(event) && !(event.finalizer || event.compensation || event.cleanup)) this.failed.movedOn()
    }
    switch (event._tag) {
      case "ActivityScheduled":
        return this.#openActivity(position, event)
      case "AttemptFailed":
      case "AttemptHandedOver":
      case "BackoffSkipped":
      case "ActivityCancelRequested":
      case "ActivityReopened":
      case "ActivitySucceeded":
      case "ActivityFailed":
      case "ActivityCancelled":
        return this.#applyToActivity(position, event)
      case "TimerStarted":
        return this.timers.set(event.step, event.fireAt)
      case "TimerFired":
      case "TimerCancelled":
        return this.timers.set(event.step, null)
      case "ChildRequested": {
        const [task, wasStarted] = [event.call ?? position, event.key !== undefined]
        const child: OpenChild = {
          kind: "child",
          requested: event,
          task,
          key: undefined,
          wasStarted,
          cancelRequested: false
        }
        this.children.set(event.step, child)
        this.mayHaveChildren ||= !event.detached
        return this.#addOutbound(child)
      }
      case "ChildStarted":
      case "ChildCancelRequested":
      case "ChildReopened":
      case "ChildRefused":
      case "ChildEnded":
        return this.#applyToChild(event)
      case "SignalRequested":
        return this.#addOutbound({ kind: "signal", requested: event, task: event.call ?? position })
      case "SignalSent":
        return this.#closeOutbound(this.outbound.get(event.step))
      case "ContinuedAsNew":
        this.mayHaveChildren = true
        return this.signalKeys.apply(event)
      case "RunStarted":
      case "SignalReceived":
      case "RequestAnswered":
        return this.signalKeys.apply(event)
      case "SignalsAwaited":
        this.abandonedSignals = event.abandoned ?? []
        return void (this.awaitedSignals = awaitedIn(event))
      case "Resumed":
        return [...this.timers.all].forEach(({ at, item }) => this.timers.set(item, at + event.paused))
      case "CancelRequested":
        return void (this.cancelRequested = true)
      case "RunEnded":
      case "Patched":
        return
      default:
        return absurd(event)
    }
  }

  #openActivity(position: number, event: EventOf<"ActivityScheduled">): void {
    const open = toOpenActivity(position, event)
    this.activities.set(event.step, open)
    this.byTask.set(position, open)
  }

  #applyToActivity(position: number, event: ActivityEvent): void {
    const open = this.activities.get(event.step)
    if (open === undefined) return
    this.quarantined.delete(open)
    this.unreadable.delete(open)
    open.mayHaveFed ||= "attempt" in event ? mayHaveFed(event.attempt) : event._tag === "ActivityReopened"
    if (event._tag === "AttemptFailed" || event._tag === "ActivityFailed")
      (this.failed ??= new FailedSteps()).attemptFailed(
        event.step,
        open.scheduled.activity,
        event.attempt,
        open.attempts
      )
    switch (event._tag) {
      case "ActivityCancelRequested":
        this.failed?.stopped(event.step)
        return void (open.cancelRequested = true)
      case "BackoffSkipped":
        return void (open.dueAt = event.at)
      case "AttemptHandedOver": {
        open.heir = event.heir
        open.wasHandedOver ||= event.attempt.startedAt !== undefined
        open.firstTriedAt ??= event.attempt.startedAt
        open.suspicion = suspicionAfter(open, event)
        if (event.quarantined) this.quarantined.add(open)
        const { attempt, unreadable: reason, wait = reason === undefined ? 0 : parkedRetry } = event
        const tries = (open.unreadable?.tries ?? 0) + 1
        open.unreadable = reason === undefined ? undefined : { reason, at: attempt.endedAt, tries }
        if (reason !== undefined) this.unreadable.add(open)
        // If a cancellation kept the task from starting, the task keeps its backoff and its place in the queue.
        const dueAt = attempt.worker === undefined && reason === undefined ? open.dueAt : attempt.endedAt + wait
        return this.#nextTask(open, position, event.quarantined ? never : dueAt, event.checkpoint)
      }
      case "AttemptFailed": {
        const { endedAt, verdict } = event.attempt
        open.attempts.push(event.attempt)
        open.firstTriedAt ??= event.attempt.startedAt ?? open.dueAt
        open.unreadable = open.heir = undefined
        open.suspicion = suspicionAfter(open, event)
        return this.#nextTask(open, position, endedAt + (verdict.retry ? verdict.wait : 0), event.checkpoint)
      }
      case "ActivityReopened":
        this.failed?.close(event.step, false)
        open.attemptsBeforeResume = open.attempts.push(...event.attempts)
        open.firstTriedAt ??= open.dueAt
        open.policy = event.policy ?? open.policy
        open.closeAt = event.at + (open.scheduled.timeouts.scheduleToClose ?? Infinity)
        return this.#nextTask(open, position, event.at, event.checkpoint)
      default:
        event satisfies End
        this.failed?.close(event.step, event._tag === "ActivityFailed")
        this.activities.delete(event.step)
        this.byTask.delete(open.task)
    }
  }

  #nextTask(open: OpenActivity, task: number, dueAt: number, checkpoint: Schema.Json | undefined): void {
    this.byTask.delete(open.task)
    this.byTask.set(task, Object.assign(open, { task, dueAt }))
    if (checkpoint !== undefined) open.checkpoint = checkpoint
  }

  #applyToChild(event: ChildEvent): void {
    const child = this.children.get(event.step)
    if (child === undefined) return
    const failure = event._tag === "ChildEnded" && failureIn(event.outcome)
    if (failure) (this.failed ??= new FailedSteps()).childFailed(event.step, failure)
    if (failure && child.cancelRequested) this.failed!.stopped(event.step)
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
        event satisfies End
        this.children.delete(event.step)
        this.#closeOutbound(child)
    }
  }

  #addOutbound(request: OutboundRequest): void {
    this.outboundByTask.set(request.task, request)
    this.outbound.set(request.requested.step, request)
  }

  #closeOutbound(request: OutboundRequest | undefined): void {
    if (request === undefined) return
    this.outboundByTask.delete(request.task)
    this.outbound.delete(request.requested.step)
  }
}
