// A run in memory for a check of new code. It gets its real inputs first, and then made-up inputs that lead its body
// on.
import * as Arr from "effect/Array"
import * as Result from "effect/Result"
import { anyValue, type Codec } from "../model/codec.ts"
import type { RunInput } from "../model/messages.ts"
import { addressIn, type Channel, channelOf } from "../model/update.ts"
import { allOf } from "./Advance.ts"
import type { Execution } from "./Execution.ts"
import { doesNotFit } from "./Receiver.ts"
import type { Steps } from "./Steps.ts"

/**
 * How many inputs a body gets at a time. The bound matters because `continueAsNew` copies all signals that the body has
 * been given and has not taken.
 */
const inputsAtOnce = 100

/** The rehearsal stops after this many steps or continuations in which the body takes none of its waiting signals. */
const mostIdleSteps = 30

/** If no signal waits, the rehearsal stops after this many steps in which the body needs no new handler. */
const mostFamiliarSteps = 5

/** The end of the first step that a body waits for, with a made-up result. */
const endOfStep = ({ activities, outboundByTask }: Steps, at: number): RunInput | undefined => {
  const [[open], [sent]] = [activities.values(), outboundByTask.values()]
  const succeeded = { _tag: "Succeeded", value: anyValue } as const
  if (open) return { _tag: "Report", at, task: open.task, pin: "", end: succeeded }
  if (sent?.kind === "child") return { _tag: "ChildEnded", at, task: sent.task, key: "", outcome: succeeded }
  return sent && { _tag: "SignalSent", at, task: sent.task }
}

/** A run that is given inputs, across `continueAsNew`. */
export class Rehearsed {
  execution: Execution
  /** Set once the run has ended, has parked, or has continued as new too often to follow. */
  isOver: boolean
  /** Set once the rehearsal has ended a wait that either a signal or a timer could have ended. */
  hadChoice = false
  readonly #discards: ReadonlyArray<string>
  /** The codecs of the signals that the run asked for before it continued as new. */
  readonly #earlierCodecs = new Map<Channel, Codec>()
  #now: number

  /** Gives a replayed run its unread inputs, and ends the delay of its start. */
  constructor(execution: Execution, inbox: ReadonlyArray<RunInput>, now: number) {
    this.execution = execution
    this.isOver = execution.problem !== undefined
    this.#discards = allOf(inbox).discards
    this.#now = now
    const batches = Arr.chunksOf(inbox, inputsAtOnce)
    for (const batch of batches.slice(0, -1)) this.#take(batch, Math.min(now, batch.at(-1)!.at))
    this.#take(batches.at(-1) ?? [], now)
    const { started, steps } = this.execution
    if ((started.startAt ?? now) > now && steps.timers.first !== undefined) this.#fireTimer()
  }

  /**
   * Leads the body on with made-up results, because only the body knows the Schemas of its signals and the handlers
   * that it will need. `hasNewSteps` is called with the open steps after each result. Other errors are ignored, since a
   * made-up value may have caused them.
   */
  leadOn(first: "signals" | "timers", hasNewSteps: (steps: Steps) => boolean): void {
    const madeUp: Array<Channel> = []
    Result.try(() => {
      for (let idle = 0; !this.isOver;) {
        const { untakenCount } = this.execution
        if (idle >= (untakenCount > 0 ? mostIdleSteps : mostFamiliarSteps) || !this.#endWait(first, madeUp)) return
        idle = hasNewSteps(this.execution.steps) || this.execution.untakenCount < untakenCount ? 0 : idle + 1
      }
    })
  }

  /**
   * Why a stored signal would park the run. A signal that the body has not reached is checked against the Schema that
   * the body last used for that name.
   */
  get signalProblem(): string | undefined {
    const { misfit, problem, signalCodecs, untaken } = this.execution
    if (misfit !== undefined && misfit.value !== anyValue) return problem
    for (const message of untaken) {
      const codec = signalCodecs.get(channelOf(message)) ?? this.#earlierCodecs.get(channelOf(message))
      const decoded = message.value === anyValue ? undefined : codec?.decode(message.value)
      if (decoded && Result.isFailure(decoded)) return `${doesNotFit(message, decoded.failure)}.`
    }
    return undefined
  }

  #take(inputs: ReadonlyArray<RunInput>, at: number): void {
    const given = { ...allOf(inputs), discards: this.#discards }
    for (let [idle, fewest] = [0, Infinity]; !this.isOver;) {
      const { continued, outcome } = this.execution.advance(given, at)
      this.isOver = outcome !== undefined || this.execution.problem !== undefined || idle === mostIdleSteps
      if (this.isOver || continued === undefined) return
      idle = continued.signals.length < fewest ? 0 : idle + 1
      fewest = Math.min(fewest, continued.signals.length)
      for (const [channel, codec] of this.execution.signalCodecs) this.#earlierCodecs.set(channel, codec)
      this.execution = this.execution.continuedBy(continued)
    }
  }

  /** Advances the time to the run's next timer, and fires it. */
  #fireTimer(): void {
    const { at, item: step } = this.execution.steps.timers.first!
    this.#take([{ _tag: "TimerFired", at, step }], (this.#now = Math.max(this.#now, at)))
  }

  /**
   * Ends one of the body's waits, and returns whether there was any. The same signal is made up a second time only if
   * no timer is running.
   */
  #endWait(first: "signals" | "timers", madeUp: Array<Channel>): boolean {
    const [{ steps }, at] = [this.execution, this.#now]
    const end = endOfStep(steps, at)
    if (end !== undefined) return (this.#take([end], at), true)
    const unsent = steps.awaitedSignals.find((address) => !madeUp.includes(channelOf(address)))
    const hasTimer = steps.timers.first !== undefined
    this.hadChoice ||= hasTimer && unsent !== undefined
    if (hasTimer && (first === "timers" || unsent === undefined)) return (this.#fireTimer(), true)
    const awaited = unsent ?? steps.awaitedSignals[0]
    if (awaited === undefined) return false
    const key = `\tmade up ${madeUp.push(channelOf(awaited))}`
    this.#take([{ _tag: "Signal", at, ...addressIn(awaited), value: anyValue, key }], at)
    return true
  }
}
