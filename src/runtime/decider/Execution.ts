import type * as Schema from "effect/Schema"
import {
  type Entry,
  type Event,
  eventLimit,
  type EventOf,
  isRequest,
  type Outcome,
  type Request
} from "../model/history.ts"
import type { RunInput } from "../model/messages.ts"
import type { EndedAttempt } from "../supervisor/metrics.ts"
import { type Call, Calls, isEnd } from "./calls.ts"
import { type Command, type Defaults, toEvent } from "./commands.ts"
import { aborted } from "./outcome.ts"
import { type Replay, replay, type ReplayOptions } from "./Replay.ts"
import { inEffect, isSameCall, reopening, repeatEnd, voidedCalls } from "./resume.ts"
import { type DrawWait, eventsFor } from "./settle.ts"
import type { OpenActivity, OpenChild, OutboundRequest, Steps } from "./Steps.ts"

/** What a replay needs, with the defaults and the jitter for new events. */
export interface ExecutionOptions extends ReplayOptions, Defaults {
  readonly drawWait: DrawWait
  /** `false` on an engine that has timers of its own, and delivers `TimerFired` as an input. */
  readonly firesTimers?: boolean
}

/** What one batch of inputs has led to. It has to be stored before any of it may take effect. */
export class Advance {
  /** The new events. They are turned into JSON at once, before the body can change a value. */
  readonly events: Array<string> = []
  /** The activities that need a task for their next attempt. */
  readonly schedule = new Set<OpenActivity>()
  readonly cancelTasks: Array<number> = []
  /** The tasks that are due now, whatever their backoff. */
  readonly hastenTasks: Array<number> = []
  readonly timers: Array<EventOf<"TimerStarted" | "TimerCancelled">> = []
  readonly outbound: Array<OutboundRequest> = []
  readonly cancelChildren: Array<OpenChild> = []
  readonly attempts: Array<readonly [EventOf<"ActivityScheduled">, EndedAttempt]> = []
  outcome: Outcome | undefined
  /** The body has ended, but its outcome is left for the next owner to store. */
  isEndPostponed = false
  /** The last of `events`, if the body is to start afresh. This execution is then over. */
  continued: EventOf<"ContinuedAsNew"> | undefined
}

/** How many signal keys `continueAsNew` carries over. */
const keptKeys = 1000

/**
 * A run in memory. It turns inputs into events, hands those to the body, and records the body's commands. It does no
 * I/O.
 */
export class Execution {
  readonly steps: Steps
  readonly started: EventOf<"RunStarted">
  readonly #replay: Replay
  readonly #options: ExecutionOptions
  /** The calls in its whole history. Only a run that has been resumed needs them. */
  readonly #calls: Calls | undefined
  readonly #voidedCalls: Array<Call>
  /** Events that follow at once from what the body has asked for. */
  readonly #immediate: Array<Event> = []
  /** The timers of zero milliseconds, which fire after all the inputs. */
  readonly #zeroTimers: Array<number> = []
  /** The position of the next event, and the one at which the history is full. */
  #position: number
  readonly #fullAt: number
  /** The resume that is still to be carried out, and the events that it has voided. */
  #resumed: readonly [EventOf<"Resumed">, Array<Entry>] | undefined
  #advance = new Advance()
  #continuation: { readonly payload: Schema.Json } | undefined

  /** Replays a history. Check `problem` afterwards. */
  constructor(options: ExecutionOptions, history: ReadonlyArray<Event>) {
    const effective = inEffect(history)
    const [position, last] = effective.entries.at(-1)!
    this.#options = options
    this.#position = position + 1
    this.#fullAt = this.#position - history.length + eventLimit - 1
    this.#calls = effective.voided.length > 0 ? new Calls(history) : undefined
    this.#voidedCalls = this.#calls ? voidedCalls(this.#calls, effective.entries) : []
    this.#replay = replay(options, effective.entries)
    this.steps = this.#replay.steps
    this.started = this.#replay.started
    if (last._tag === "Resumed") this.#resumed = [last, effective.voided.at(-1)!]
    else this.#advance.outbound.push(...this.steps.outbound.values())
  }

  /** Why the run cannot go on with this code. Nothing that `advance` returned with it may be stored. */
  get problem(): string | undefined {
    return this.#replay.decider.sandbox.problem
  }

  /** Takes in inputs and fires the timers that are due, in the order in which they happened. */
  advance(inputs: ReadonlyArray<RunInput>, now: number): Advance {
    this.#replay.begin(now)
    this.#applyCommands(now)
    this.#reopen(now)
    for (const input of inputs) {
      this.#fireTimers(Math.min(input.at, now), now)
      this.#takeInput(input, now)
    }
    this.#fireTimers(now, now)
    for (let step; (step = this.#zeroTimers.shift()) !== undefined;)
      this.#takeInput({ _tag: "TimerFired", at: now, step }, now)
    if (this.#hasEnded) this.#recordEnd(now)
    else this.#recordAwaitedSignals(now)
    const advance = this.#advance
    this.#advance = new Advance()
    return advance
  }

  get #hasEnded(): boolean {
    return this.problem !== undefined || this.#advance.outcome !== undefined || this.#continuation !== undefined
  }

  #reopen(now: number): void {
    if (this.#resumed === undefined) return
    const events = reopening(this.steps, this.#calls!, ...this.#resumed, now)
    this.#resumed = undefined
    for (const request of this.steps.outbound.values())
      if (request.kind === "signal") this.#advance.outbound.push(request)
    for (const event of events) this.#deliver(event, now)
  }

  #fireTimers(until: number, now: number): void {
    if (this.#options.firesTimers === false) return
    const { timers } = this.steps
    while (
      timers.first !== undefined &&
      timers.first.at <= until &&
      !this.#hasEnded &&
      !this.#zeroTimers.includes(timers.first.item)
    ) {
      this.#deliver({ _tag: "TimerFired", at: now, step: timers.first.item }, now)
    }
  }

  #takeInput(input: RunInput, now: number): void {
    if (input._tag === "Cancel" && this.#continuation !== undefined) {
      this.#advance.outcome = aborted({ _tag: "Cancelled", ...(input.note !== undefined && { note: input.note }) })
    }
    for (const event of eventsFor(this.steps, input, now, this.#options.drawWait)) {
      const open = "attempt" in event && event._tag !== "AttemptHandedOver" && this.steps.activities.get(event.step)
      if (open && !this.#hasEnded) this.#advance.attempts.push([open.scheduled, event.attempt])
      this.#deliver(event, now)
    }
  }

  /** Once the body has ended only signals are recorded, because their senders have been told that they arrived. */
  #deliver(event: Event, now: number): void {
    if (this.#hasEnded && event._tag !== "SignalReceived") return
    if (!this.#isStale(event)) this.#record(event)
    this.#applyCommands(now)
  }

  /** Records what the body has asked for. */
  #applyCommands(at: number): void {
    const { decider, newPatches } = this.#replay
    while (!this.#hasEnded) {
      for (const name of newPatches.splice(0)) this.#record({ _tag: "Patched", at, name })
      for (const command of decider.commands.splice(0)) if (!this.#hasEnded) this.#applyCommand(command, at)
      const event = this.#immediate.shift()
      if (event === undefined || this.#hasEnded) return
      if (!this.#isStale(event)) this.#record(event)
    }
  }

  /** An end that a resume repeats may find that the body has cancelled its step meanwhile. */
  #isStale(event: Event): boolean {
    return isEnd(event) && !this.steps.isOpen(event.step)
  }

  #applyCommand(command: Command, at: number): void {
    if (command._tag === "Finish") return void (this.#advance.outcome = command.outcome)
    if (command._tag === "Continue") return void (this.#continuation = command)
    const event = toEvent(command, at, this.#options)
    if (this.#voidedCalls.length > 0 && isRequest(event)) return this.#callAgain(command, event)
    if (event._tag === "ActivityCancelRequested") {
      const open = this.steps.activities.get(event.step)!
      if (this.#advance.schedule.delete(open)) this.#immediate.push({ _tag: "ActivityCancelled", at, step: event.step })
      else this.#advance.cancelTasks.push(open.task)
    }
    this.#record(event)
  }

  #callAgain(command: Command, event: Request): void {
    const index = this.#voidedCalls.findIndex((call) => isSameCall(call, command))
    if (index === -1) return this.#record(event)
    const call = this.#voidedCalls.splice(index, 1)[0]!
    const { checkpoint, id, key, request } = call
    this.#record({ ...event, call: id, ...("id" in request && { id: request.id }), ...(key !== undefined && { key }) })
    const kept = this.#calls!.keptEnd(call, id)
    if (kept !== undefined) this.#immediate.push(...repeatEnd(call, kept[1], event.step, event.at))
    else if (checkpoint !== undefined)
      this.#record({ _tag: "ActivityReopened", at: event.at, step: event.step, attempts: [], checkpoint })
  }

  #recordAwaitedSignals(at: number): void {
    const signals = this.#replay.decider.mailbox.awaited
    if (signals.join("\n") !== this.steps.awaitedSignals.join("\n"))
      this.#record({ _tag: "SignalsAwaited", at, signals })
  }

  #recordEnd(at: number): void {
    const advance = this.#advance
    for (const open of this.steps.activities.values())
      if (!advance.schedule.has(open)) advance.cancelTasks.push(open.task)
    advance.schedule.clear()
    if (this.#continuation === undefined || advance.outcome !== undefined) return
    advance.continued = {
      _tag: "ContinuedAsNew",
      at,
      position: this.#position,
      payload: this.#continuation.payload,
      signals: this.#replay.decider.mailbox.untaken,
      keys: [...this.steps.signalKeys].slice(-keptKeys)
    }
    advance.events.push(JSON.stringify(advance.continued))
  }

  #record(event: Event): void {
    const { steps } = this
    const advance = this.#advance
    // The event that ends the run counts too.
    if (this.#position >= this.#fullAt)
      return void (advance.outcome ??= aborted({ _tag: "HistoryTooLong", limit: eventLimit }))
    const position = this.#position++
    const step = "step" in event ? event.step : 0
    if (isEnd(event)) advance.schedule.delete(steps.activities.get(step)!)
    advance.events.push(JSON.stringify(event))
    this.#replay.apply(position, event)

    const needsTask = steps.byTask.get(position)
    if (needsTask !== undefined) advance.schedule.add(needsTask)
    switch (event._tag) {
      case "TimerStarted":
        return void (event.fireAt === event.at ? this.#zeroTimers.push(step) : advance.timers.push(event))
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
