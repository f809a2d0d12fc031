import type { RetryPolicy } from "../../policy/internal/policy.ts"
import type { Settings } from "../definition/definition.ts"
import type { FailedAttempt } from "../errors/ActivityError.ts"
import { type Command, Decider, type DeciderOptions } from "./Decider.ts"
import { type Event, eventLimit, type Message, type Outcome } from "./history.ts"
import { matches, mismatch, recordsCommand } from "./matching.ts"
import { aborted } from "./outcome.ts"
import { type DrawWait, settle } from "./settle.ts"
import { type OpenActivity, Steps } from "./Steps.ts"

/** What an execution is made from. */
export interface ExecutionOptions extends DeciderOptions {
  readonly taskList: string
  readonly drawWait: DrawWait
  /** May throw, which parks the run. */
  readonly policyOf: (retry: Settings["retry"]) => RetryPolicy
}

/** What has to be stored before any of it may take effect. */
export interface Advance {
  /** The position of the first new event. */
  readonly position: number
  /** As JSON text, taken before the body could change a value. */
  readonly events: Array<string>
  /** The activities that need a task for their next attempt. */
  readonly schedule: Set<OpenActivity>
  readonly cancelTasks: Array<number>
  readonly failures: Array<readonly [activity: string, attempt: FailedAttempt]>
  outcome: Outcome | undefined
}

const emptyAdvance = (position: number): Advance => ({
  position,
  events: [],
  schedule: new Set(),
  cancelTasks: [],
  failures: [],
  outcome: undefined
})

/** A run in memory: its body's decider and its open steps, kept in step with its history. It does no I/O. */
export class Execution {
  readonly steps = new Steps()
  readonly #decider: Decider
  readonly #options: ExecutionOptions
  #advance: Advance

  /** Replays a history. Check `problem` afterwards. */
  constructor(options: ExecutionOptions, history: ReadonlyArray<Event>) {
    this.#options = options
    this.#decider = new Decider(options)
    this.#advance = emptyAdvance(history.length)
    const { commands, sandbox } = this.#decider
    // A history of nothing but its start has never been run.
    sandbox.replaying = history.length > 1
    let matched = 0
    for (const [position, event] of history.entries()) {
      const isCommand = recordsCommand(event)
      if (isCommand ? !matches(event, commands[matched]) : matched < commands.length) {
        sandbox.halt(mismatch(position, event, commands[matched]))
      }
      if (sandbox.problem !== undefined) break
      if (isCommand) matched++
      this.#apply(event)
    }
    commands.splice(0, matched)
    sandbox.replaying = false
  }

  /** Why the run cannot go on with this code. Nothing that `advance` returned with it may be stored. */
  get problem(): string | undefined {
    return this.#decider.sandbox.problem
  }

  /** Takes in messages and fires the timers that are due, in the order in which they happened. */
  advance(messages: ReadonlyArray<Message>, now: number): Advance {
    this.#obey(now)
    for (const message of messages) {
      this.#fireTimers(Math.min(message.at, now), now)
      this.#accept(message, now)
    }
    this.#fireTimers(now, now)
    const advance = this.#advance
    this.#advance = emptyAdvance(this.steps.length)
    if (advance.outcome !== undefined) {
      for (const open of this.steps.activities.values()) {
        if (!advance.schedule.has(open)) advance.cancelTasks.push(open.task)
      }
      advance.schedule.clear()
    }
    return advance
  }

  get #over(): boolean {
    return this.problem !== undefined || this.#advance.outcome !== undefined
  }

  #fireTimers(until: number, now: number): void {
    const { timers } = this.steps
    while (timers.first !== undefined && timers.first.at <= until && !this.#over) {
      this.#record({ _tag: "TimerFired", at: now, step: timers.first.item })
      this.#obey(now)
    }
  }

  #accept(message: Message, now: number): void {
    if (this.#over) return
    if (message._tag === "Cancel") {
      if (!this.steps.cancelRequested) this.#record({ ...message, _tag: "CancelRequested", at: now })
      return this.#obey(now)
    }
    // The first report about a task counts. A later one comes from a worker that was given up on.
    const open = this.steps.byTask.get(message.task)
    if (open === undefined) return
    const event = settle(open, message, now, this.#options.drawWait)
    if (event._tag === "AttemptFailed" || event._tag === "ActivityFailed") {
      this.#advance.failures.push([open.scheduled.activity, event.attempt])
    }
    this.#record(event)
    this.#obey(now)
  }

  /** Records what the body has asked for. */
  #obey(at: number): void {
    const { commands } = this.#decider
    const neverStored: Array<number> = []
    while (!this.#over) {
      for (const command of commands.splice(0)) {
        if (!this.#over) this.#carryOut(command, at, neverStored)
      }
      const step = neverStored.shift()
      if (step === undefined || this.#over) return
      this.#record({ _tag: "ActivityCancelled", at, step })
    }
  }

  #carryOut(command: Command, at: number, neverStored: Array<number>): void {
    switch (command._tag) {
      case "ScheduleActivity": {
        const { activity, payload, settings, step } = command
        const { atMostOnce, autoHeartbeat, taskList = this.#options.taskList, timeouts } = settings
        const policy = this.#options.policyOf(settings.retry)
        const options = { taskList, timeouts, policy, autoHeartbeat, atMostOnce }
        return this.#record({ _tag: "ActivityScheduled", at, step, activity, payload, ...options })
      }
      case "CancelActivity": {
        const open = this.steps.activities.get(command.step)!
        if (this.#advance.schedule.delete(open)) neverStored.push(command.step)
        else this.#advance.cancelTasks.push(open.task)
        return this.#record({ _tag: "ActivityCancelRequested", at, step: command.step })
      }
      case "StartTimer":
        return this.#record({ _tag: "TimerStarted", at, step: command.step, fireAt: at + command.millis })
      case "CancelTimer":
        return this.#record({ _tag: "TimerCancelled", at, step: command.step })
      case "Finish":
        this.#advance.outcome = command.outcome
    }
  }

  #record(event: Event): void {
    // The event that ends the run counts too.
    if (this.steps.length + 1 >= eventLimit) {
      this.#advance.outcome = aborted({ _tag: "HistoryTooLong", limit: eventLimit })
      return
    }
    this.#advance.events.push(JSON.stringify(event))
    const position = this.steps.length
    this.#apply(event)
    const needsTask = this.steps.byTask.get(position)
    if (needsTask !== undefined) this.#advance.schedule.add(needsTask)
  }

  /** The same for a replayed event as for a new one. */
  #apply(event: Event): void {
    const decider = this.#decider
    const open = "step" in event ? this.steps.activities.get(event.step) : undefined
    const checkpoint = "checkpoint" in event ? event.checkpoint : open?.checkpoint
    this.steps.apply(event)
    switch (event._tag) {
      case "RunStarted":
        return decider.start(event.at, event.payload)
      case "ActivitySucceeded":
        return decider.resolve(event.at, event.step, { _tag: "Succeeded", value: event.value })
      case "ActivityFailed": {
        const attempts = [...(open?.attempts ?? []), event.attempt]
        return decider.resolve(event.at, event.step, { _tag: "Failed", attempts, checkpoint })
      }
      case "ActivityCancelled":
        return decider.resolve(event.at, event.step, { _tag: "Cancelled", checkpoint })
      case "TimerFired":
        return decider.resolve(event.at, event.step, { _tag: "Fired" })
      case "CancelRequested":
        return decider.cancel(event.at, event.note)
    }
  }
}
