import { constFalse } from "effect/Function"
import type * as Schema from "effect/Schema"
import type { Codec } from "../model/codec.ts"
import { currentFormat } from "../model/formats/rules.ts"
import {
  type Event,
  eventLimit,
  type EventOf,
  isOpeningEvent,
  type OpeningEvent,
  type PositionedEvent,
  type SignalMessage
} from "../model/history.ts"
import type { RunInput } from "../model/messages.ts"
import { Advance, allOf, type Inputs } from "./Advance.ts"
import { hasBegun } from "./begun.ts"
import { type Call, Calls, isEnd } from "./calls.ts"
import { type Command, type Defaults, toEvent } from "./commands.ts"
import { failureIn } from "./FailedSteps.ts"
import { aborted, cancelledBy } from "./outcome.ts"
import { type Replay, replay, type ReplayOptions } from "./Replay.ts"
import { answeredIn, inEffect, isSameCall, reopening, repeatEnd, toWithdraw, voidedCalls } from "./resume.ts"
import { type DrawWait, eventsFor, type RunOfTask } from "./settle.ts"
import type { Steps } from "./Steps.ts"
import { withLabels } from "../model/labels.ts"
import { lastResumedAt } from "../model/runTimeout.ts"
import { addressIn, type Channel, channelOf, namesOf } from "../model/update.ts"
import { digestOfAnswer, turnedAway } from "./Answers.ts"

/** The options of a replay, plus the defaults and the jitter that new events need. */
export interface ExecutionOptions extends ReplayOptions, Defaults {
  readonly drawWait: DrawWait
  /** `false` on an engine that has timers of its own, and delivers `TimerFired` as an input. */
  readonly firesTimers?: boolean
  /** When the run became the first of its line. A job's call is not due before that time. */
  readonly dueAt?: number | undefined
  /** An advance stops once its events have this many bytes. */
  readonly maxBytes?: number
  /** Whether the history has grown so that it is time to continue as new, given its number of events. */
  readonly isLong: (events: number) => boolean
}

const tooLong = aborted({ _tag: "HistoryTooLong", limit: eventLimit })

/** `receiveAll` leaves signals in the inbox once the history has room for only this many more events. */
const spareEvents = 5000

/**
 * A run in memory. It turns inputs into events, delivers the events to the body, and records the body's commands. It
 * does no I/O.
 */
export class Execution {
  readonly steps: Steps
  readonly started: EventOf<"RunStarted">
  readonly #replay: Replay
  readonly #options: ExecutionOptions
  /** The calls in the run's whole history. Only a run that has been resumed needs them. */
  readonly #calls: Calls | undefined
  readonly #voidedCalls: Array<Call>
  /** Events that follow at once from what the body has asked for. */
  readonly #immediate: Array<Event> = []
  /** The position of the next event. The history is full when it reaches `#fullAt`. */
  #position: number
  readonly #fullAt: number
  /** A resume that is not carried out yet, the events that it has voided, and the keys of the answered requests. */
  #resumed: readonly [EventOf<"Resumed">, Array<PositionedEvent>, Set<string>] | undefined
  readonly #resumedAt: number | undefined
  /** The body has been given all inputs and timers up to this time. */
  #reached: number
  #advance = new Advance()
  #continuation: { readonly payload: Schema.Json } | undefined

  /**
   * Replays a history. Check `problem` afterwards. If the caller passes a finished replay as `replayed`, only the
   * voided events of `history` need their values.
   */
  constructor(options: ExecutionOptions, history: ReadonlyArray<Event>, replayed?: Replay) {
    const effective = inEffect(history)
    const [position, last] = effective.events.at(-1)!
    this.#options = options
    this.#position = position + 1
    this.#reached = last.at
    this.#resumedAt = lastResumedAt(history)
    this.#fullAt = this.#position - history.length + eventLimit - 1
    this.#calls = effective.voided.length > 0 ? new Calls(history) : undefined
    this.#voidedCalls = this.#calls ? voidedCalls(this.#calls, effective.events) : []
    this.#replay = replayed ?? replay(options, effective.events)
    this.steps = this.#replay.steps
    this.started = this.#replay.started
    // V8 puts a function literal that is assigned to a property into the old generation, and the whole run would follow it.
    const isHistoryLong = (): boolean => options.isLong(this.length)
    this.#replay.decider.isHistoryLong = isHistoryLong
    if (last._tag === "Resumed" && hasBegun(history)) {
      const voided = effective.voided.findLast(([first]) => first?.[0] === last.from)
      this.#resumed = [last, voided ?? [], answeredIn(history)]
    } else this.#advance.outbound.push(...this.steps.outbound.values())
  }

  /** Why the run cannot go on with this code. Once this is set, the result of `advance` must not be stored. */
  get problem(): string | undefined {
    return this.#replay.decider.sandbox.problem
  }

  /** The exception that the body has thrown, if an exception caused `problem`. */
  get thrown(): { readonly bug: unknown } | undefined {
    return this.#replay.decider.sandbox.thrown
  }

  /** Whether `problem` is that the body blocked the event loop for too long. */
  get hasSpun(): boolean {
    return this.#replay.decider.sandbox.hasSpun
  }

  /** The number of events in the run's history. */
  get length(): number {
    return eventLimit - 1 - (this.#fullAt - this.#position)
  }

  /** The facts about the run that each new task carries. */
  get forTasks(): RunOfTask {
    const { trace, workflow } = this.started
    const { published, refusesSecrets } = this.#replay.decider
    return { runId: this.#options.runId, workflow, trace, refusesSecrets, ...withLabels(published.labels) }
  }

  /** The signals in the history that the body has not taken. */
  get untaken(): Array<SignalMessage> {
    return this.#replay.decider.mailbox.untaken
  }

  get untakenCount(): number {
    return this.#replay.decider.mailbox.size
  }

  /** The codec that the body last used for each channel. */
  get signalCodecs(): ReadonlyMap<Channel, Codec> {
    return this.#replay.decider.mailbox.codecs
  }

  /** The signal that does not fit its Schema, if such a signal caused `problem`. */
  get misfit(): SignalMessage | undefined {
    return this.#replay.decider.mailbox.misfit
  }

  /** The execution that replaces this one after `continueAsNew`. */
  continuedBy(event: EventOf<"ContinuedAsNew">): Execution {
    return new Execution(this.#options, [this.started, event])
  }

  /** Whether the body is paused for signals that the inbox has kept back. A paused body takes no other input. */
  get isFetching(): boolean {
    return this.#replay.decider.fetching !== undefined && !this.#hasEnded
  }

  /**
   * Whether to record the first waiting signal of a channel now. A signal is recorded if the body needs it, or if it is
   * the oldest of all signals and the mailbox has room. A run that has ended takes all signals, to keep them on record.
   */
  takesSignal(channel: Channel, { at, bytes, isOldest }: { at: number; bytes: number; isOldest: boolean }): boolean {
    const { fetching, mailbox } = this.#replay.decider
    const fits = isOldest && mailbox.hasRoom(channel, bytes)
    if (this.#hasEnded) return fits || this.#advance.outcome !== undefined
    if (fetching !== undefined) {
      const isFirst = !fetching.channels.some((other) => mailbox.has(other))
      return fetching.channels.includes(channel) && at <= this.#reached && (isFirst || fits)
    }
    const isDrained = this.#position < this.#fullAt - spareEvents && [...mailbox.draining.values()].includes(channel)
    return fits || isDrained || mailbox.awaited.includes(channel)
  }

  /** Takes in inputs and fires the timers that are due, in the order in which they happened. */
  advance(given: Inputs | ReadonlyArray<RunInput>, now: number): Advance {
    const inputs = "peek" in given ? given : allOf(given)
    const advance = this.#advance
    const { continuedAt, decider } = this.#replay
    decider.discards = inputs.discards
    const isOwed: typeof decider.isOwed = (channel, occasion) =>
      occasion === "receive" ? inputs.hasPassed(channel, this.#reached) : this.#skipTo(channel, inputs, now)
    decider.isOwed = isOwed
    if (continuedAt !== undefined || this.isFetching) inputs.passAll()
    this.#replay.begin(now)
    this.#applyCommands(now, this.#resumed === undefined)
    this.#reopen(now)
    while (!this.#isFull && this.#takeNext(inputs, now));
    decider.isOwed = constFalse
    if (this.#hasEnded) this.#recordEnd(now)
    else if (this.#isFull || inputs.peek() === "later") advance.isPartial = true
    else this.#recordAwaitedSignals(now)
    advance.entryChanges = decider.published.takeChanges(advance.entryChanges)
    advance.failure = this.#hasEnded ? advance.outcome && failureIn(advance.outcome) : this.steps.failed?.latest
    this.#advance = new Advance()
    return advance
  }

  /** Whether a signal that was sent `at` might have changed this ending, if the body had received it in time. */
  hasMissedSignal(ending: Advance, channel: Channel, at: number): boolean {
    const isAwaited = this.steps.awaitedSignals.some((address) => channelOf(address) === channel)
    return (at < ending.reached && isAwaited) || ending.drained.includes(channel)
  }

  /** Restores an ending that the store has refused, so that the next advance adds to it. */
  takeBack(ending: Advance): void {
    this.#advance = ending
  }

  get #hasEnded(): boolean {
    return this.problem !== undefined || this.#advance.outcome !== undefined || this.#continuation !== undefined
  }

  get #isFull(): boolean {
    return this.#advance.bytes >= (this.#options.maxBytes ?? Infinity)
  }

  /**
   * If a signal was sent before the next timer or other input, advances the run's time to just before that timer or
   * input. Returns whether there was such a signal.
   */
  #skipTo(channel: Channel, inputs: Inputs, now: number): boolean {
    const until = Math.min(now, this.steps.timers.first?.at ?? now, inputs.nextOtherAt())
    if (!inputs.has(channel, until)) return false
    this.#reached = Math.max(this.#reached, until)
    inputs.passAll()
    return true
  }

  /**
   * Takes in the earliest timer or input, and returns whether there was any. The timer of a `receiveAll` comes last.
   */
  #takeNext(inputs: Inputs, now: number): boolean {
    const input = inputs.peek()
    if (input === "later") return false
    const { fetching, mailbox } = this.#replay.decider
    const { draining } = mailbox
    const timer =
      this.#options.firesTimers === false || this.#hasEnded || fetching ? undefined : this.steps.timers.first
    if (this.isFetching && input === undefined) {
      this.#takeInput({ _tag: "TimerFired", at: this.#reached, step: fetching!.step }, now)
    } else if (timer !== undefined && timer.at <= Math.min(input?.at ?? now, now) && !draining.has(timer.item)) {
      this.#takeInput({ _tag: "TimerFired", at: timer.at, step: timer.item }, now)
    } else if (input?._tag === "Signal" && this.#position >= this.#fullAt) {
      // The signal stays in the inbox, where the run's ending finds it.
      this.#advance.outcome ??= tooLong
      return false
    } else if (input !== undefined) {
      inputs.shift()
      this.#takeInput(input, now)
    } else {
      const [drain] = draining
      if (drain === undefined || this.#hasEnded) return false
      const isCut = inputs.has(drain[1])
      this.#advance.drained.push(drain[1])
      this.#takeInput({ _tag: "TimerFired", at: now, step: drain[0] }, now)
      // A `receiveAll` that is the body's last step must miss no signal, so the run fails if the history has no room
      // for all.
      if (isCut && this.#advance.outcome?._tag === "Succeeded") this.#advance.outcome = tooLong
    }
    return true
  }

  #reopen(now: number): void {
    if (this.#resumed === undefined) return
    const events = reopening(this.steps, this.#calls!, ...this.#resumed, now)
    for (const request of toWithdraw(this.untaken, this.#resumed[1], this.#resumed[2])) {
      const { key } = request
      this.#advance.answers.push(turnedAway(request))
      this.#record({ _tag: "RequestAnswered", at: now, ...addressIn(request), key, refused: true, withdrawn: true })
    }
    this.#resumed = undefined
    for (const request of this.steps.outbound.values())
      if (request.kind === "signal") this.#advance.outbound.push(request)
    this.#deliverAll(events, now)
  }

  #takeInput(input: RunInput, now: number): void {
    if (input._tag === "Cancel" && this.#continuation !== undefined) this.#advance.outcome = cancelledBy(input)
    if (!this.#hasEnded) this.#advance.reached = Math.max(this.#advance.reached, input.at)
    this.#reached = Math.max(this.#reached, input.at)
    const events = eventsFor(this.steps, input, now, this.#options.drawWait)
    for (const event of events) {
      const open = "attempt" in event && event._tag !== "AttemptHandedOver" && this.steps.activities.get(event.step)
      if (open && !this.#hasEnded) this.#advance.attempts.push([open.scheduled, event.attempt])
    }
    this.#deliverAll(events, now)
  }

  /** Once the body has ended only signals are recorded, because their senders have been told that they arrived. */
  #deliverAll(events: ReadonlyArray<Event>, now: number): void {
    for (const event of events) {
      if (this.#hasEnded && event._tag !== "SignalReceived") continue
      if (!this.#isStale(event)) this.#record(event)
      this.#applyCommands(now, event === events.at(-1))
    }
  }

  /**
   * Records the body's commands. With `mayStop`, a full advance leaves the remaining commands to the next advance,
   * unless an immediate event must follow.
   */
  #applyCommands(at: number, mayStop: boolean): void {
    const { decider, newPatches } = this.#replay
    while (!this.#hasEnded) {
      for (const name of newPatches.splice(0)) this.#record({ _tag: "Patched", at, name })
      if (decider.answers.unrecorded.length > 0) this.#recordAnswers(at)
      const commands = decider.commands.splice(0)
      for (const [index, command] of commands.entries()) {
        if (mayStop && this.#isFull && this.#immediate.length === 0)
          return commands.slice(index).forEach((rest) => decider.commands.push(rest))
        if (!this.#hasEnded) this.#applyCommand(command, at)
      }
      const event = this.#immediate.shift()
      if (event === undefined || this.#hasEnded) return
      if (!this.#isStale(event)) this.#record(event)
    }
  }

  /**
   * Whether an event ends a step that is no longer open. The body may cancel a step before a resume has repeated its
   * end.
   */
  #isStale(event: Event): boolean {
    return isEnd(event) && !this.steps.isOpen(event.step)
  }

  #applyCommand(command: Command, at: number): void {
    if (command._tag === "Finish")
      return void (this.#advance.outcome = this.steps.failed?.explain(command.outcome) ?? command.outcome)
    if (command._tag === "Continue") return void (this.#continuation = command)
    const { started } = this
    // A job's call is due when the job is, so its wait for a first worker counts against its timeouts.
    const jobDueAt = Math.max(started.startAt ?? started.at, this.#resumedAt ?? 0, this.#options.dueAt ?? 0)
    const dueAt = started.job && command._tag === "ScheduleActivity" ? jobDueAt : at
    const event = toEvent(command, dueAt, this.#options, started, this.#replay.decider.published.labels)
    if (this.#voidedCalls.length > 0 && isOpeningEvent(event)) return this.#callAgain(command, event)
    if (event._tag === "ActivityCancelRequested") {
      const open = this.steps.activities.get(event.step)!
      if (this.#advance.schedule.delete(open)) this.#immediate.push({ _tag: "ActivityCancelled", at, step: event.step })
      else this.#advance.cancelTasks.push(open.task)
    }
    this.#record(event)
  }

  #callAgain(command: Command, event: OpeningEvent): void {
    const index = this.#voidedCalls.findIndex((call) => isSameCall(call, command))
    if (index === -1) return this.#record(event)
    const call = this.#voidedCalls.splice(index, 1)[0]!
    const { checkpoint, id, key, opening } = call
    // The repeated call keeps the key that it had before the resume, and takes over no other call's key.
    const { callKey: _, ...asked } = event as OpeningEvent & { callKey?: string }
    const had = {
      ...("id" in opening && { id: opening.id }),
      ...("callKey" in opening && { callKey: opening.callKey }),
      ...(opening._tag === "ActivityScheduled" && { firstTriedAt: opening.firstTriedAt ?? opening.at })
    }
    this.#record({ ...asked, call: id, ...had, ...(key !== undefined && { key }) })
    const kept = this.#calls!.keptEnd(call, id)
    if (kept !== undefined) this.#immediate.push(...repeatEnd(call, kept[1], event.step, event.at))
    else if (checkpoint !== undefined)
      this.#record({ _tag: "ActivityReopened", at: event.at, step: event.step, attempts: [], checkpoint })
  }

  #recordAnswers(at: number): void {
    for (const answer of this.#replay.decider.answers.unrecorded.splice(0)) {
      const { key, outcome, signal } = answer
      this.#advance.answers.push(answer)
      const refused = outcome._tag !== "Succeeded" && { refused: true }
      this.#record({
        _tag: "RequestAnswered",
        at,
        signal,
        request: true,
        key,
        ...refused,
        digest: digestOfAnswer(outcome)
      })
    }
  }

  #recordAwaitedSignals(at: number): void {
    const { forks, mailbox } = this.#replay.decider
    const { abandonedSignals, awaitedSignals } = this.steps
    const [awaited, abandoned] = [
      mailbox.awaitedAddresses,
      forks.abandoned((channel) => mailbox.first(channel), abandonedSignals)
    ]
    const channels = new Set(awaitedSignals.map(channelOf))
    const isSame = awaited.length === channels.size && awaited.every((address) => channels.has(channelOf(address)))
    if (isSame && abandoned.length === abandonedSignals.length) return
    const { signals, updates } = namesOf(awaited)
    const secrets = mailbox.awaited.filter((channel) => mailbox.codecs.get(channel)?.declaresSecret?.())
    this.#record({
      _tag: "SignalsAwaited",
      at,
      signals,
      ...(updates.length > 0 && { updates }),
      ...(secrets.length > 0 && { secrets }),
      ...(abandoned.length > 0 && { abandoned })
    })
  }

  #recordEnd(at: number): void {
    const advance = this.#advance
    for (const open of this.steps.activities.values())
      if (!advance.schedule.has(open)) advance.cancelTasks.push(open.task)
    advance.schedule.clear()
    if (this.#continuation === undefined || advance.outcome !== undefined) return
    for (const { kind, task } of this.steps.outbound.values()) if (kind === "signal") advance.closedSignals.push(task)
    const unfinished = this.#replay.decider.unfinished.carried
    advance.continued = {
      _tag: "ContinuedAsNew",
      at,
      format: currentFormat,
      position: this.#position,
      payload: this.#continuation.payload,
      ...withLabels(this.#replay.decider.published.labels),
      signals: this.#replay.decider.mailbox.untaken,
      keys: this.steps.signalKeys.inherited,
      ...(unfinished.length > 0 && { unfinished }),
      ...(this.#resumedAt !== undefined && { resumedAt: this.#resumedAt })
    }
    this.#append(advance.continued)
  }

  #append(event: Event): void {
    const text = JSON.stringify(event)
    this.#advance.events.push(text)
    this.#advance.bytes += text.length
  }

  #record(event: Event): void {
    const { steps } = this
    const advance = this.#advance
    // The event that ends the run counts too.
    if (this.#position >= this.#fullAt) return void (advance.outcome ??= tooLong)
    const position = this.#position++
    const step = "step" in event ? event.step : 0
    if (isEnd(event)) advance.schedule.delete(steps.activities.get(step)!)
    if (event._tag === "SignalSent") advance.closedSignals.push(steps.outbound.get(step)!.task)
    this.#append(event)
    this.#replay.apply(position, event)

    const needsTask = steps.byTask.get(position)
    if (needsTask !== undefined) advance.schedule.add(needsTask)
    switch (event._tag) {
      case "TimerStarted":
        return void (event.fireAt > event.at && advance.timers.push(event))
      case "TimerCancelled":
        return void advance.timers.push(event)
      case "BackoffSkipped":
        return void advance.hastenTasks.push(steps.activities.get(step)!.task)
      case "ChildRequested":
      case "ChildReopened":
      case "SignalRequested":
        return void advance.outbound.push(steps.outbound.get(step)!)
      case "ChildStarted":
      case "ChildCancelRequested": {
        const child = steps.children.get(step)!
        if (child.cancelRequested && child.key !== undefined) advance.cancelChildren.push(child)
      }
    }
  }
}
