// Translates Temporal's history of a run into our events. It needs none of the run's code.
import { CancelledFailure } from "@temporalio/common"
import type * as Schema from "effect/Schema"
import { oneLine } from "../internal/text.ts"
import { aborted } from "../runtime/decider/outcome.ts"
import { type DrawWait, eventsFor, settle } from "../runtime/decider/settle.ts"
import { type OpenActivity, Steps } from "../runtime/decider/Steps.ts"
import { whyUnreadable } from "../runtime/decider/unreadable.ts"
import type { Event, Outcome, Unread } from "../runtime/model/history.ts"
import type { Report } from "../runtime/model/messages.ts"
import { signalKeyOf } from "../runtime/model/update.ts"
import { attributeAdvice } from "./labels.ts"
import { answerKey, type StoredAnswer } from "./memo.ts"
import {
  decoded,
  isResetBetween,
  millisOf,
  type NativeEvent,
  plainOutcome,
  succeeded,
  toError
} from "./nativeEvents.ts"
import {
  type AttemptInput,
  type AttemptResult,
  discardSignal,
  drawWaitFor,
  firstEvents,
  graceOf,
  type RequestInput,
  retryNowSignal,
  type SignalInput,
  sleepSummary,
  timedOutByServer,
  timeoutSummary,
  unreadKey,
  type WorkflowInput
} from "./protocol.ts"
import { Receipts } from "./Receipts.ts"
import { outcomeOfFailure, ownOutcome, reportOfFailure, reportOfResult } from "./reports.ts"
import { withoutWaits } from "./waits.ts"

/** Temporal's number for a workflow task that it has refused over a search attribute. */
const badSearchAttributes = 23

const toNote = (text: string | null | undefined): { note?: string } => (text ? { note: oneLine(text) } : {})

/** Reads Temporal's events in order. It works out each retry as the workflow did, with the same rules and jitter. */
export class Translation {
  readonly events: Array<Event> = []
  /** The message of the workflow task that failed last, unless a later one has succeeded. */
  parked: string | undefined
  /** The ids of the runs before and after this one, by `continueAsNew`. One from `startOrSignal` has a `previous` too. */
  previous: string | undefined
  next: string | undefined
  /** The answers to requests, by the keys of their signals. */
  readonly answers = new Map<string, Outcome>()
  receipts = new Receipts()
  readonly #requests = new Map<string, string>()
  /** The step of each of Temporal's activity ids. */
  readonly activities = new Map<string, number>()
  readonly #steps = new Steps()
  /** The step that each of Temporal's events began, by the event's id. */
  readonly #stepOf = new Map<number, number>()
  readonly #workers = new Map<number, string>()
  #input: WorkflowInput = {}
  #runId = ""
  #timeoutTimer: number | undefined
  #unread: Unread | undefined
  #lastStep = 0
  #drawWait: DrawWait = () => undefined

  constructor(history: ReadonlyArray<NativeEvent>) {
    for (const event of withoutWaits(history)) {
      const at = millisOf(event.eventTime)
      this.#readRunEvent(event, at)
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

  #add(...events: ReadonlyArray<Event>): void {
    for (const event of events) this.#steps.apply(this.events.push(event) - 1, event)
  }

  #beginStep(native: NativeEvent, event: Extract<Event, { step: number }>): void {
    this.#stepOf.set(Number(native.eventId), event.step)
    this.#lastStep = Math.max(this.#lastStep, event.step)
    if (!this.#steps.activities.has(event.step)) this.#add(event)
  }

  /** Adds an event to the step that Temporal's event `eventId` began. It does nothing if that began no step. */
  #addToStep(eventId: unknown, make: (step: number) => Event): void {
    const step = this.#stepOf.get(Number(eventId))
    if (step !== undefined) this.#add(make(step))
  }

  #readRunEvent(event: NativeEvent, at: number): void {
    const {
      workflowExecutionStartedEventAttributes: started,
      workflowExecutionCancelRequestedEventAttributes: cancel
    } = event
    if (started) {
      const [payload = null, input] = decoded<[Schema.Json, WorkflowInput]>(started.input)
      this.previous = started.continuedExecutionRunId || input?.follows?.runId
      this.#input = input ?? {}
      this.receipts = new Receipts(input?.receipts)
      this.#runId = started.originalExecutionRunId!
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

  /** The milliseconds between its timeout and Temporal's own. */
  get grace(): number {
    return graceOf(this.#input)
  }

  #abortedOutcome(event: NativeEvent, at: number): Outcome | undefined {
    const terminated = event.workflowExecutionTerminatedEventAttributes
    if (terminated) return aborted({ _tag: "Terminated", ...toNote(terminated.reason) })
    if (event.workflowExecutionCanceledEventAttributes) {
      return aborted({
        _tag: "Cancelled",
        ...toNote(this.events.find((each) => each._tag === "CancelRequested")?.note)
      })
    }
    if (!event.workflowExecutionTimedOutEventAttributes) return undefined
    const started = this.events.find((each) => each._tag === "RunStarted")!
    return {
      ...timedOutByServer(started, started.timeout ?? at - started.at),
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
    const [payload = null, input] = decoded<[Schema.Json, WorkflowInput]>(
      event.startChildWorkflowExecutionInitiatedEventAttributes?.input
    )
    if (input?.requested) return this.#beginStep(event, { ...input.requested, payload })
    const {
      childWorkflowExecutionStartedEventAttributes: started,
      childWorkflowExecutionCompletedEventAttributes: completed,
      childWorkflowExecutionFailedEventAttributes: failed
    } = event
    const ended = (
      attributes: { initiatedEventId?: unknown } | null | undefined,
      outcome: (step: number) => Outcome
    ): void =>
      this.#addToStep(attributes?.initiatedEventId, (step) => ({
        _tag: "ChildEnded",
        at,
        step,
        outcome: outcome(step)
      }))
    this.#addToStep(started?.initiatedEventId, (step) => ({
      _tag: "ChildStarted",
      at,
      step,
      key: started!.workflowExecution!.runId!
    }))
    this.#addToStep(event.startChildWorkflowExecutionFailedEventAttributes?.initiatedEventId, (step) => ({
      _tag: "ChildRefused",
      at,
      step,
      reason: { _tag: "AlreadyExists", message: "" }
    }))
    ended(completed, () => succeeded(completed!.result))
    ended(failed, () => outcomeOfFailure(toError(failed!.failure)))
    ended(event.childWorkflowExecutionCanceledEventAttributes, () => aborted({ _tag: "Cancelled" }))
    ended(event.childWorkflowExecutionTerminatedEventAttributes, () => aborted({ _tag: "Terminated" }))
    ended(event.childWorkflowExecutionTimedOutEventAttributes, (step) =>
      timedOutByServer(this.#input.continued ?? this.#input, this.#steps.children.get(step)?.requested.timeout ?? 0)
    )
  }

  #readUpdateEvent(event: NativeEvent, at: number): void {
    const accepted = event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest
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
    const key = given ?? `${this.#runId}#${event.eventId}`
    const signal = (received ?? sent)?.signalName ?? ""
    if (received && signal !== discardSignal && this.receipts.take(marks?.receipt)) {
      const keyless = (!given || marks?.keyless) && { keyless: true }
      const request = marks?.request && { request: true }
      const input =
        signal === retryNowSignal
          ? ({ _tag: "RetryNow", at } as const)
          : ({ _tag: "Signal", at, signal, value, key, ...request, ...keyless } as const)
      this.#add(...eventsFor(this.#steps, input, at, this.#drawWait))
    }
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
