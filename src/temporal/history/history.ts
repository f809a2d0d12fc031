// Translates Temporal's history of a run into our events. It needs none of the run's code.
import { CancelledFailure } from "@temporalio/common"
import type * as Schema from "effect/Schema"
import { oneLine } from "../../internal/text.ts"
import { Calls } from "../../runtime/decider/calls.ts"
import { aborted } from "../../runtime/decider/outcome.ts"
import { answeredIn, inEffect, reopening, stepsAfter } from "../../runtime/decider/resume.ts"
import { type DrawWait, eventsFor, settle } from "../../runtime/decider/settle.ts"
import { type OpenActivity, Steps } from "../../runtime/decider/Steps.ts"
import { whyUnreadable } from "../../runtime/decider/unreadable.ts"
import type { Event, Outcome, SignalMessage, Unread } from "../../runtime/model/history.ts"
import type { Report } from "../../runtime/model/messages.ts"
import { signalKeyOf } from "../../runtime/model/update.ts"
import { ChildHistory } from "./ChildHistory.ts"
import { argumentsIn } from "./debounce.ts"
import { startSignal } from "../protocol/debounce.ts"
import { attributeAdvice } from "../protocol/labels.ts"
import { type Release, releaseSignal } from "../protocol/lineProtocol.ts"
import { answerKey, ownSignalKey, type StoredAnswer } from "../protocol/memo.ts"
import {
  decoded,
  isReset,
  isResetBetween,
  millisOf,
  type NativeEvent,
  plainOutcome,
  resumeIn,
  succeeded,
  toError
} from "./nativeEvents.ts"
import {
  type AttemptInput,
  type AttemptResult,
  deadlineOf,
  discardSignal,
  drawWaitFor,
  firstEvents,
  type RequestInput,
  retryNowSignal,
  type SignalInput,
  sleepSummary,
  timeoutSummary,
  unreadKey,
  type WorkflowInput
} from "../protocol/protocol.ts"
import { Receipts } from "../protocol/Receipts.ts"
import { ownOutcome, reportOfFailure, reportOfResult } from "../protocol/reports.ts"
import { resumedAt } from "../protocol/resumedHistory.ts"
import { cancelSignal, type ChildRun } from "../protocol/resumeOrder.ts"
import { withoutWaits } from "./waits.ts"

/** Temporal's number for a workflow task that it has refused over a search attribute. */
const badSearchAttributes = 23

/** Stands for an ending that a resume has voided, and that retention has removed since. */
const forgotten = aborted({ _tag: "NotFound" })

const toNote = (text: string | null | undefined): { note?: string } => (text ? { note: oneLine(text) } : {})

/** Reads Temporal's events in order. It works out each retry as the workflow did, with the same rules and jitter. */
export class Translation {
  readonly events: Array<Event> = []
  /** The message of the workflow task that failed last, unless a later task has succeeded. */
  parked: string | undefined
  /** When the run times out, unless it has Temporal's own timeout. */
  deadline: number | undefined
  /** When a debounced run is due, or when a run was released by its line. */
  dueAt: number | undefined
  /**
   * The ids of the previous and the next run in a chain of `continueAsNew`. A run that `startOrSignal` has started has
   * a `previous` too.
   */
  previous: string | undefined
  next: string | undefined
  /** The answers to requests, by the keys of their signals. */
  readonly answers = new Map<string, Outcome>()
  receipts = new Receipts()
  readonly #requests = new Map<string, string>()
  /** The step of each of Temporal's activity ids. */
  readonly activities = new Map<string, number>()
  /** Whether the run is independent of any parent: it was started detached and not `executed`, or has been resumed on its own. */
  isDetached = false
  /** The id that the run had before any reset. */
  originalRunId = ""
  #steps = new Steps()
  #position = 0
  #children = new ChildHistory({})
  /** The step that each of Temporal's events began, by the event's id. */
  readonly #stepOf = new Map<number, number>()
  readonly #workers = new Map<number, string>()
  #input: WorkflowInput = {}
  /** The id that the latest reset has given the run. */
  #resetId: string | undefined
  #timeoutTimer: number | undefined
  #unread: Unread | undefined
  #lastStep = 0
  #drawWait: DrawWait = () => undefined

  /** `endings` has the last event of each earlier run of Temporal's that a resume has reset to this run. */
  constructor(history: ReadonlyArray<NativeEvent>, endings: Readonly<Record<string, NativeEvent | undefined>> = {}) {
    for (const event of withoutWaits(history)) {
      const at = millisOf(event.eventTime)
      this.#readRunEvent(event, at, history)
      this.#readResume(event, at, endings)
      this.#readRelease(event)
      this.#readActivityEvent(event, at)
      this.#readTimerEvent(event, at, history)
      this.#readChildEvent(event, at)
      this.#readSignalEvent(event, at)
      this.#readUpdateEvent(event, at)
    }
  }

  /** Why the run waits for a worker that can read one of its tasks, if it does. */
  get unreadable(): string | undefined {
    return whyUnreadable(this.#steps)
  }

  /** Whether the run has forwarded unread signals to a new run with its id. */
  get hasForwarded(): boolean {
    return this.#children.hasForwarded
  }

  /** The open, attached children that were resumed with the run. A child `isFollowed` once its follower has started. */
  get resumedChildren(): Array<ChildRun & { readonly isFollowed: boolean }> {
    const { byId } = new Calls(this.events)
    return [...this.#steps.children.values()].flatMap(({ key, requested: { detached, id }, task, wasStarted }) =>
      wasStarted && !detached ? { id, key: byId.get(task)!.key!, isFollowed: key !== undefined } : []
    )
  }

  #add(...events: ReadonlyArray<Event>): void {
    for (const event of events) {
      if (event._tag === "ContinuedAsNew") this.#position = event.position
      this.events.push(event)
      this.#steps.apply(this.#position++, event)
    }
  }

  /**
   * Adds the event that begins a step. Its `call` is left out, because that is a position in the run's own count of
   * events.
   */
  #beginStep(native: NativeEvent, given: Extract<Event, { step: number }>): void {
    const { call: _, ...event } = { call: undefined, ...given }
    this.#stepOf.set(Number(native.eventId), event.step)
    this.#lastStep = Math.max(this.#lastStep, event.step)
    if (!this.#steps.activities.has(event.step) && !this.#steps.children.has(event.step)) this.#add(event)
  }

  /** Adds an event to the step that Temporal's event `eventId` began, if that event began a step. */
  #addToStep(eventId: unknown, make: (step: number) => Event): void {
    const step = this.#stepOf.get(Number(eventId))
    if (step !== undefined) this.#add(make(step))
  }

  #readRunEvent(event: NativeEvent, at: number, history: ReadonlyArray<NativeEvent>): void {
    const {
      workflowExecutionStartedEventAttributes: started,
      workflowExecutionCancelRequestedEventAttributes: cancel
    } = event
    if (started) {
      const [payload = null, input] = argumentsIn(history)
      this.previous = started.continuedExecutionRunId || input?.follows?.runId
      this.#input = input ?? {}
      this.deadline = deadlineOf(this.#input, at)
      this.dueAt = input?.dueAt
      this.#children = new ChildHistory(this.#input)
      this.isDetached = input?.requested?.detached === true && !input.requested.executed
      this.receipts = new Receipts(input?.receipts)
      this.originalRunId = started.originalExecutionRunId!
      this.#drawWait = drawWaitFor(started.originalExecutionRunId!)
      this.#add(
        ...firstEvents(
          started.workflowType!.name!,
          payload,
          input ?? {},
          at,
          started.parentWorkflowExecution?.workflowId ?? undefined
        )
      )
    }
    this.next ??= event.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId || undefined
    if (cancel) this.#add({ _tag: "CancelRequested", at, ...toNote(cancel.cause) })
    if (event.workflowTaskCompletedEventAttributes) this.parked = undefined
    const failure = event.workflowTaskFailedEventAttributes?.failure
    // The server also fails a workflow task when an event arrives during it, and that does not park the run.
    if (failure?.message && !failure.serverFailureInfo)
      this.parked = decoded<[string]>(failure.cause?.applicationFailureInfo?.details)[0] ?? failure.message
    if (event.workflowTaskFailedEventAttributes?.cause === badSearchAttributes) this.parked = attributeAdvice
    const unread = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[unreadKey]
    if (unread) [this.#unread] = decoded<[Unread]>({ payloads: [unread] })
    const outcome = plainOutcome(event) ?? this.#abortedOutcome(event, at)
    if (outcome)
      this.#add({ _tag: "RunEnded", at, outcome: { ...outcome, ...(this.#unread && { unread: this.#unread }) } })
  }

  #readResume(event: NativeEvent, at: number, endings: Readonly<Record<string, NativeEvent | undefined>>): void {
    const resume = resumeIn(event)
    if (resume === undefined) return
    const ending = endings[resume.runId]
    const outcome = (ending && (plainOutcome(ending) ?? this.#abortedOutcome(ending, at))) ?? forgotten
    const resumed = resumedAt(this.events, resume.order, outcome, at)
    this.#add(resumed)
    const { events, voided } = inEffect(this.events)
    this.#steps = stepsAfter(events)
    this.#lastStep = events.reduce((last, [, each]) => ("step" in each ? Math.max(last, each.step) : last), 0)
    this.#add(...reopening(this.#steps, new Calls(this.events), resumed, voided.at(-1)!, answeredIn(this.events), at))
    this.isDetached ||= resume.order.isAlone === true
  }

  /** A reset undoes the line's release, and repeats the signals that were for the run before the reset. */
  #readRelease(event: NativeEvent): void {
    const { input, signalName } = event.workflowExecutionSignaledEventAttributes ?? {}
    if (isReset(event)) [this.dueAt, this.#resetId] = [undefined, event.workflowTaskFailedEventAttributes!.newRunId!]
    const [release] = signalName === releaseSignal ? decoded<[Release]>(input) : []
    if (release?.runId !== (this.#resetId ?? this.originalRunId)) return
    this.dueAt = release.at
    this.deadline &&= Math.max(this.deadline, release.at + this.#input.timeout!)
  }

  #abortedOutcome(event: NativeEvent, at: number): Outcome | undefined {
    const terminated = event.workflowExecutionTerminatedEventAttributes
    if (terminated) return aborted({ _tag: "Terminated", ...toNote(terminated.reason) })
    if (event.workflowExecutionCanceledEventAttributes) {
      return aborted({
        _tag: "Cancelled",
        ...toNote(this.events.findLast((each) => each._tag === "CancelRequested")?.note)
      })
    }
    if (!event.workflowExecutionTimedOutEventAttributes) return undefined
    const started = this.events.find((each) => each._tag === "RunStarted")!
    return {
      ...aborted({ _tag: "TimedOut", timeout: started.timeout ?? at - started.at }),
      ...(this.parked && { parked: this.parked })
    }
  }

  #readActivityEvent(event: NativeEvent, at: number): void {
    const scheduled = event.activityTaskScheduledEventAttributes
    const [payload = null, input] = decoded<[Schema.Json, AttemptInput]>(scheduled?.input)
    if (input?.scheduled) {
      this.activities.set(scheduled!.activityId!, input.scheduled.step)
      return this.#beginStep(event, { ...input.scheduled, payload })
    }
    const {
      activityTaskStartedEventAttributes: started,
      activityTaskCompletedEventAttributes: completed,
      activityTaskCanceledEventAttributes: cancelled
    } = event
    if (started) this.#workers.set(Number(started.scheduledEventId), started.identity ?? "")
    this.#addToStep(event.activityTaskCancelRequestedEventAttributes?.scheduledEventId, (step) => ({
      _tag: "ActivityCancelRequested",
      at,
      step
    }))
    const failed = event.activityTaskFailedEventAttributes ?? event.activityTaskTimedOutEventAttributes
    const id = Number((completed ?? failed ?? cancelled)?.scheduledEventId)
    const open = this.#steps.activities.get(this.#stepOf.get(id) ?? 0)
    const report = (own: OpenActivity): Report => {
      if (completed) return reportOfResult(own, decoded<[AttemptResult]>(completed.result)[0]!)
      const failure = cancelled ? new CancelledFailure("", decoded(cancelled.details)) : toError(failed!.failure)
      return reportOfFailure(own, failure, this.#workers.get(id) ?? "", at)
    }
    if (open) this.#add(settle(open, report(open), at, this.#drawWait))
  }

  #readTimerEvent(event: NativeEvent, at: number, history: ReadonlyArray<NativeEvent>): void {
    const started = event.timerStartedEventAttributes
    const [summary = ""] =
      started && event.userMetadata?.summary ? decoded<[string]>({ payloads: [event.userMetadata.summary] }) : []
    if (summary.startsWith(sleepSummary)) {
      this.#beginStep(event, {
        _tag: "TimerStarted",
        at,
        step: Number(summary.slice(sleepSummary.length)),
        fireAt: at + millisOf(started!.startToFireTimeout)
      })
    }
    if (summary === timeoutSummary) this.#timeoutTimer = Number(event.eventId)
    if (this.deadline !== undefined && isReset(event))
      this.deadline = Math.max(this.deadline, at + this.#input.timeout!)
    const fired = Number(event.timerFiredEventAttributes?.startedEventId)
    if (fired === this.#timeoutTimer && !isResetBetween(history, fired, Number(event.eventId))) {
      const timedOut = aborted({ _tag: "TimedOut", timeout: this.#input.timeout! })
      this.#add(...eventsFor(this.#steps, { _tag: "Cancel", at, timedOut }, at, this.#drawWait))
    }
    this.#addToStep(event.timerFiredEventAttributes?.startedEventId, (step) => ({ _tag: "TimerFired", at, step }))
    this.#addToStep(event.timerCanceledEventAttributes?.startedEventId, (step) => ({
      _tag: "TimerCancelled",
      at,
      step
    }))
  }

  #readChildEvent(event: NativeEvent, at: number): void {
    for (const each of this.#children.read(event, at)) {
      if (each._tag === "ChildRequested") this.#beginStep(event, each)
      // After a resume, both a detached child and its follower may report the child's ending.
      else if (each._tag !== "ChildEnded" || this.#steps.children.has(each.step)) this.#add(each)
    }
  }

  #readUpdateEvent(event: NativeEvent, at: number): void {
    // A reset admits again the updates that it has dropped.
    const accepted =
      event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest ??
      event.workflowExecutionUpdateAdmittedEventAttributes?.request
    const completed = event.workflowExecutionUpdateCompletedEventAttributes
    const key = signalKeyOf((accepted ?? completed)?.meta?.updateId ?? "")
    if (accepted) {
      const [signal, [value = null, , keyless]] = [accepted.input!.name!, decoded<RequestInput>(accepted.input!.args)]
      this.#requests.set(key, signal)
      const request = { _tag: "Signal", at, signal, request: true, value, key, ...(keyless && { keyless }) } as const
      this.#add(...eventsFor(this.#steps, request, at, this.#drawWait))
    }
    const { failure, success } = completed?.outcome ?? {}
    const outcome = success ? succeeded(success) : failure ? ownOutcome(toError(failure)) : undefined
    if (outcome) this.#addAnswer({ key, outcome, signal: this.#requests.get(key) ?? "" }, at)
    const written = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[answerKey]
    const [answer] = decoded<[StoredAnswer]>(written && { payloads: [written] })
    if (answer) this.#addAnswer(answer, at)
  }

  #addAnswer({ key, outcome, signal }: StoredAnswer, at: number): void {
    this.answers.set(key, outcome)
    const refused = outcome._tag !== "Succeeded" && { refused: true }
    this.#add({ _tag: "RequestAnswered", at, signal, request: true, key, ...refused })
  }

  #readSignalEvent(event: NativeEvent, at: number): void {
    const {
      workflowExecutionSignaledEventAttributes: received,
      signalExternalWorkflowExecutionInitiatedEventAttributes: sent
    } = event
    const [value = null, given, , , marks] = decoded<SignalInput>((received ?? sent)?.input)
    const key = given ?? `${this.originalRunId}#${event.eventId}`
    const signal = (received ?? sent)?.signalName ?? ""
    if (received && signal === cancelSignal)
      return this.#add(...eventsFor(this.#steps, { _tag: "Cancel", at, ...toNote(String(value)) }, at, this.#drawWait))
    if (
      received &&
      ![discardSignal, releaseSignal, startSignal].includes(signal) &&
      this.receipts.take(marks?.receipt)
    ) {
      const keyless = (!given || marks?.keyless) && { keyless: true }
      const request = marks?.request && { request: true }
      const input =
        signal === retryNowSignal
          ? ({ _tag: "RetryNow", at } as const)
          : ({ _tag: "Signal", at, signal, value, key, ...request, ...keyless } as const)
      this.#add(...eventsFor(this.#steps, input, at, this.#drawWait))
    }
    const written = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[ownSignalKey]
    const [own] = decoded<[SignalMessage]>(written && { payloads: [written] })
    if (own) this.#add(...eventsFor(this.#steps, { _tag: "Signal", at, ...own }, at, this.#drawWait))
    if (sent)
      this.#beginStep(event, {
        _tag: "SignalRequested",
        at,
        step: this.#lastStep + 1,
        to: sent.workflowExecution!.workflowId!,
        signal,
        value
      })
    this.#addToStep(event.externalWorkflowExecutionSignaledEventAttributes?.initiatedEventId, (step) => ({
      _tag: "SignalSent",
      at,
      step
    }))
    this.#addToStep(event.signalExternalWorkflowExecutionFailedEventAttributes?.initiatedEventId, (step) => ({
      _tag: "SignalSent",
      at,
      step,
      refusal: { _tag: "NotFound" }
    }))
  }
}
