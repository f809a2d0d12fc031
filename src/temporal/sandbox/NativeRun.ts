// A resume resets a run to the workflow task in which its body has ended, which loses no event. The body ends once
// more, exactly as it did. Then it is replayed up to its failure and goes on, as on our own engine. `client/resume.ts`
// lists the steps.
import * as Temporal from "@temporalio/workflow"
import * as Result from "effect/Result"
import type { Advance } from "../../runtime/decider/Advance.ts"
import { Calls } from "../../runtime/decider/calls.ts"
import type { Execution } from "../../runtime/decider/Execution.ts"
import { aborted, statusOf } from "../../runtime/decider/outcome.ts"
import { type ResumeQuestion, resumePoint } from "../../runtime/decider/resumePoint.ts"
import type { OpenActivity, OpenChild, OpenSignal } from "../../runtime/decider/Steps.ts"
import type { Event, Outcome } from "../../runtime/model/history.ts"
import type { RunInput } from "../../runtime/model/messages.ts"
import { bounds } from "../protocol/bounds.ts"
import { Followers } from "./follower.ts"
import { type Loaded, loadExecution, type RunOptions } from "./loadExecution.ts"
import { NativeResets } from "./NativeResets.ts"
import type { NativeSteps } from "./NativeSteps.ts"
import type { NativePlace } from "./NativePlace.ts"
import { byTime, callKeys, countInputs, resumedAt, splitInputs, stepOf } from "../protocol/resumedHistory.ts"
import {
  cancelSignal,
  type ResumeAnswer,
  type ResumeOrder,
  type ResumePlace,
  resumeQuery
} from "../protocol/resumeOrder.ts"

/** The workflow task in which the latest advance happened. */
interface Task {
  /** The id of the event that started the task. */
  readonly startedId: number
  readonly at: number
  /** The inputs of the task's first advance. */
  readonly inputs: ReadonlyArray<RunInput>
  advances: number
  /** Set if a resume has been carried out in the task. */
  resumed?: ResumePlace
}

/** A resume that is under way. */
interface Resume {
  readonly order: ResumeOrder
  /** The inputs that have come since the reset, which are for the resumed body. */
  held?: Array<RunInput>
  advances: number
}

const endsOtherwise =
  "The code no longer matches the run's history. It does not fail as the run did before its resume. " +
  "Deploy code that matches, and the run carries on."

/**
 * Whether a request is sent for the first time. A request for a child that has already started only starts a follower,
 * which may be repeated.
 */
const isFirstRequest = (request: OpenChild | OpenSignal): boolean => !(request.kind === "child" && request.wasStarted)

const refuse = (message: string): ResumeAnswer => ({ refusal: { message } })

/** A run's execution, which each resume replaces, and the history that it has recorded. */
export class NativeRun {
  readonly resets: NativeResets
  readonly taskList: string
  #options: Omit<RunOptions, "callKeyOf">
  readonly #first: ReadonlyArray<Event>
  readonly #native: NativeSteps
  readonly #followers: Followers
  readonly #recorded: Array<Advance["events"]> = []
  #loaded: Loaded
  #task: Task | undefined
  /** Set once the body has ended. */
  #ending: { readonly outcome: Outcome; readonly hasOpenSteps: boolean } | undefined
  #resume: Resume | undefined
  /** The calls and the answered requests of the history up to the latest resume. */
  #before: { readonly calls: Calls; readonly answered: ReadonlySet<string> } | undefined
  #callKeyOf = callKeys(Temporal.workflowInfo().originalExecutionRunId, [])
  #problem: string | undefined

  constructor(options: Omit<RunOptions, "callKeyOf">, first: ReadonlyArray<Event>, native: NativeSteps) {
    this.#options = options
    this.taskList = options.taskList
    this.#first = first
    this.#native = native
    this.#followers = new Followers(native, options.taskList)
    this.#loaded = this.#load(first, undefined)
    this.resets = new NativeResets(options.taskList, native.place, (order) => this.#onReset(order))
    const cancel = (): void => void native.inbox.push({ _tag: "Cancel", at: Date.now() })
    Temporal.setHandler(Temporal.defineSignal(cancelSignal), cancel)
    Temporal.setHandler(Temporal.defineQuery<ResumeAnswer, [ResumeQuestion]>(resumeQuery), (asked) =>
      this.#answer(asked)
    )
  }

  get execution(): Execution {
    return this.#loaded.execution
  }

  /** The events that the run has recorded after its initial events. */
  get recorded(): Array<Event> {
    return this.#recorded.flat().map((event) => JSON.parse(event))
  }

  /** Why the run cannot go on with this code. */
  get problem(): string | undefined {
    return this.#problem ?? this.execution.problem
  }

  /** Whether it is time for another advance. */
  get isDue(): boolean {
    return this.#native.inbox.length > 0 || this.problem !== undefined || this.#isBetweenBodies
  }

  get #isBetweenBodies(): boolean {
    return this.#resume !== undefined && this.#ending !== undefined
  }

  /** The idempotency key of a call that inherits none from a call before a resume. A reset does not change the key. */
  callKeyOf(open: OpenActivity): string {
    return this.#callKeyOf(open)
  }

  /** A second execution of the history so far, for a check. With an `order`, the history ends with that resume. */
  replayAgain(order?: ResumeOrder): Execution {
    const history = [...this.#first, ...this.recorded]
    if (order) history.push(resumedAt(history, order, aborted({ _tag: "Cancelled" }), Date.now()))
    return this.#load(history, this.#loaded).execution
  }

  /**
   * Waits until the run's line has released it. The body has not begun, so the execution is created again with the time
   * of the release.
   */
  async awaitRelease(place: NativePlace): Promise<void> {
    await this.resets.awaitRelease(place)
    this.#options = { ...this.#options, dueAt: place.dueAt }
    this.#loaded = this.#load(this.#first, undefined)
  }

  /** Gives the body what is in the inbox. */
  async advance(): Promise<Advance> {
    const reset = this.resets.check()
    // The steps that have waited for the same reset report first.
    if (reset) await reset.then(() => Temporal.condition(() => true))
    const inputs = this.#native.inbox.splice(0)
    const { historyLength: startedId } = Temporal.workflowInfo()
    if (this.#task?.startedId !== startedId) this.#task = { startedId, at: Date.now(), inputs, advances: 0 }
    this.#task.advances++
    if (this.#resume === undefined) return this.#take(byTime(inputs), Date.now())
    return this.#isBetweenBodies ? this.#goOn(this.#resume, inputs) : this.#endAgain(this.#resume, inputs)
  }

  #onReset(order: ResumeOrder | undefined): void {
    const { inbox, timeout } = this.#native
    const isTimeout = (input: RunInput): boolean =>
      input._tag === "Cancel" && input.timedOut !== undefined && statusOf(input.timedOut) === "timedOut"
    if (order) this.#resume = { order, advances: 0 }
    timeout.restart()
    inbox.push(...inbox.splice(0).filter((input) => !isTimeout(input)))
  }

  #take(inputs: ReadonlyArray<RunInput>, now: number): Advance {
    const { steps } = this.execution
    const advance = this.#native.place?.endUnbegun(this.execution, inputs, now) ?? this.execution.advance(inputs, now)
    const { answers, cancelTasks, events, outbound, outcome } = advance
    this.#recorded.push(events)
    this.#ending = outcome && {
      outcome,
      hasOpenSteps: cancelTasks.length > 0 || [...steps.outbound.values()].some(isFirstRequest)
    }
    if (this.#before === undefined) return advance
    // A step that a resumed body asks for again may have ended at once, with its earlier end. And a request's caller
    // keeps its first answer.
    const { answered, calls } = this.#before
    outbound.push(...outbound.splice(0).filter((request) => steps.outbound.get(request.requested.step) === request))
    answers.push(...answers.splice(0).filter(({ key }) => !answered.has(key)))
    if (outcome === undefined) this.#followers.takeOver(advance, ({ task }) => calls.byId.get(task)!.key!)
    return advance
  }

  /** Repeats an advance of the workflow task that the reset has taken back, with the inputs and the time that it had. */
  #endAgain(resume: Resume, arrived: Array<RunInput>): Advance {
    const { at, advances, inputs: counts } = resume.order
    const [own, held] = resume.held ? [arrived, resume.held] : splitInputs(arrived, counts)
    resume.held = held
    const advance = this.#take(
      byTime(own).map((input) => ({ ...input, at: Math.min(input.at, at) })),
      at
    )
    const { activities, timers } = this.execution.steps
    // These attempts were counted and logged before the reset.
    advance.attempts.length = 0
    if (advance.outcome === undefined) {
      const isStopping = [...activities.values()].some(({ cancelRequested }) => cancelRequested)
      if (advance.continued || (++resume.advances >= advances && !isStopping)) this.#problem = endsOtherwise
      return advance
    }
    if (advance.outcome._tag === "Succeeded") this.#problem = endsOtherwise
    const started = advance.timers.splice(0).map(({ step }) => step)
    for (const step of [...started, ...timers.all.map(({ item }) => item)])
      advance.timers.push({ _tag: "TimerCancelled", at, step })
    advance.outcome = undefined
    return advance
  }

  /**
   * Replaces the body that has ended. Its timers are started again, and the time for which the run stood failed does
   * not count.
   */
  #goOn({ held, order }: Resume, arrived: Array<RunInput>): Advance {
    const now = Date.now()
    const history = [...this.#first, ...this.recorded]
    const resumed = resumedAt(history, order, this.#ending!.outcome, now)
    history.push(resumed)
    this.#recorded.push([JSON.stringify(resumed)])
    const answered = new Set(history.flatMap((event) => (event._tag === "RequestAnswered" ? event.key : [])))
    this.#before = { calls: new Calls(history), answered }
    this.#callKeyOf = callKeys(Temporal.workflowInfo().originalExecutionRunId, history)
    this.#loaded = this.#load(history, this.#loaded)
    this.#resume = undefined
    this.#task!.resumed = order
    const timers = this.execution.steps.timers.all
    const advance = this.#take(byTime([...held!, ...arrived].filter(({ _tag }) => _tag !== "TimerFired")), now)
    advance.timers.unshift(
      ...timers.map(({ at: fireAt, item: step }) => ({ _tag: "TimerStarted", at: now, step, fireAt }) as const)
    )
    return advance
  }

  #load(history: ReadonlyArray<Event>, earlier: Loaded | undefined): Loaded {
    return loadExecution({ ...this.#options, callKeyOf: this.#callKeyOf }, history, earlier)
  }

  #answer(question: ResumeQuestion): ResumeAnswer {
    if (this.#ending === undefined || this.#ending.outcome._tag === "Succeeded")
      return refuse("it did not fail by a step, so there is none to try again.")
    const [{ hasOpenSteps, outcome }, task] = [this.#ending, this.#task!]
    const history = [...this.#first, ...this.recorded]
    const point = resumePoint(history, outcome, question)
    if (Result.isFailure(point)) return { refusal: point.failure }
    if (hasOpenSteps)
      return refuse("a detached fiber had a step under way when it ended, which Temporal's reset would repeat.")
    const step = stepOf(point.success.from)
    const trial = [...history, resumedAt(history, { step }, outcome, task.at)]
    const { problem, steps } = this.#load(trial, this.#loaded).execution
    if (problem !== undefined)
      return refuse(
        `its body takes other steps when it is replayed, as one of an earlier release does that has used Math.random or crypto.randomUUID. ${problem}`
      )
    if (!this.#native.budget.hasRoomForChildren(steps.children.size))
      return refuse(
        `on Temporal each resume counts its ${steps.children.size} open children again, and a run may have ${bounds.openChildren}. Start a new run.`
      )
    const calls = new Calls(history)
    return {
      // A reset to the task of an earlier resume undoes that resume, so the new resume goes on from the same place.
      place: task.resumed ?? { step, at: task.at, inputs: countInputs(task.inputs), advances: task.advances },
      eventId: task.startedId + 1,
      children: point.success.children.map(({ requested: { id }, task: call }) => ({
        id,
        key: calls.byId.get(call)!.key!
      }))
    }
  }
}
