// Does in memory what a worker would do with a run, to see whether it would park. Nothing that the body asks for is
// carried out, and nothing is stored.
import * as Arr from "effect/Array"
import * as Result from "effect/Result"
import { activityKills } from "../findings/poison.ts"
import { anyValue } from "../model/codec.ts"
import { rulesOf } from "../model/formats/rules.ts"
import type { Event } from "../model/history.ts"
import type { RunInput, TaskSpec } from "../model/messages.ts"
import type { StoredStart } from "../model/StoredStart.ts"
import { type Channel, channelOf } from "../model/update.ts"
import { allOf } from "./Advance.ts"
import type { Execution } from "./Execution.ts"
import { inEffect, stepsAfter } from "./resume.ts"
import { type DrawWait, eventsFor } from "./settle.ts"
import type { Steps } from "./Steps.ts"

/** An attempt, or a run that is still to start, which needs a handler on its task list. It is plain JSON. */
export interface Work extends Pick<TaskSpec, "payload" | "checkpoint" | "refusesSecrets"> {
  readonly kind: "activity" | "workflow"
  readonly name: string
  readonly taskList: string
  /** Set for an attempt. */
  readonly step?: number
  readonly task?: number
}

/** Why a run would be parked, or else the work that it would wait for. */
export interface Rehearsal {
  readonly problem?: string | undefined
  /** Set if the body kept the event loop for too long. */
  readonly hasSpun?: boolean | undefined
  readonly work: ReadonlyArray<Work>
}

/** The work that a start becomes. */
export const workOfStart = ({ job, payload, workflow }: StoredStart, taskList: string): Work => ({
  kind: job ? "activity" : "workflow",
  name: workflow,
  taskList,
  payload
})

/** An attempt that is cancelled, or pinned to the worker that has it, never goes to another worker. */
const workIn = ({ activities, outbound }: Steps, refusesSecrets: boolean): Array<Work> => [
  ...[...activities.values()].flatMap(({ cancelRequested, checkpoint, scheduled, task }): Array<Work> => {
    const { activity: name, payload, pin, step, taskList } = scheduled
    if (cancelRequested || typeof pin === "string") return []
    const saved = checkpoint !== undefined && { checkpoint }
    return [{ kind: "activity", name, taskList, step, task, payload, refusesSecrets, ...saved }]
  }),
  ...[...outbound.values()].flatMap((open) =>
    open.kind === "child" && !open.wasStarted ? workOfStart(open.requested, open.requested.taskList) : []
  )
]

/** The work of a run whose body is another task list's, once the reports in its inbox are read. It needs no code. */
export const workWithoutBody = (
  history: ReadonlyArray<Event>,
  inbox: ReadonlyArray<RunInput>,
  options: { readonly drawWait: DrawWait; readonly isEncrypted?: boolean | undefined }
): Array<Work> => {
  const { entries } = inEffect(history)
  const steps = stepsAfter(entries)
  let [position] = entries.at(-1)!
  for (const input of inbox)
    for (const event of eventsFor(steps, input, input.at, options.drawWait)) steps.apply(++position, event)
  const start = history.findLast((event) => event._tag === "RunStarted" || event._tag === "ContinuedAsNew")!
  return workIn(steps, rulesOf(start).checksRequests && !options.isEncrypted)
}

/** A body gets so many inputs at a time. `continueAsNew` copies all signals that it has been given and has not taken. */
const inputsAtOnce = 100

/** A body is followed through so many steps, or restarts, in which it takes none of its waiting signals. */
const mostIdleSteps = 30

/** The end of the first step that a body waits for, with a made-up result. */
const endOfStep = ({ activities, outboundByTask }: Steps, at: number): RunInput | undefined => {
  const [[open], [sent]] = [activities.values(), outboundByTask.values()]
  const succeeded = { _tag: "Succeeded", value: anyValue } as const
  if (open) return { _tag: "Report", at, task: open.task, pin: "", end: succeeded }
  if (sent?.kind === "child") return { _tag: "ChildEnded", at, task: sent.task, key: "", outcome: succeeded }
  return sent && { _tag: "SignalSent", at, task: sent.task }
}

/** A run that is given inputs, across `continueAsNew`. */
class Rehearsed {
  execution: Execution
  /** Set once it has ended, has parked, or has restarted too often to follow. */
  isOver: boolean
  readonly #discards: ReadonlyArray<string>
  #now: number

  constructor(execution: Execution, discards: ReadonlyArray<string>, now: number) {
    this.execution = execution
    this.isOver = execution.problem !== undefined
    this.#discards = discards
    this.#now = now
  }

  take(inputs: ReadonlyArray<RunInput>, at: number): void {
    const given = { ...allOf(inputs), discards: this.#discards }
    for (let [idle, fewest] = [0, Infinity]; !this.isOver;) {
      const { continued, outcome } = this.execution.advance(given, at)
      this.isOver = outcome !== undefined || this.execution.problem !== undefined || idle === mostIdleSteps
      if (this.isOver || continued === undefined) return
      idle = continued.signals.length < fewest ? 0 : idle + 1
      fewest = Math.min(fewest, continued.signals.length)
      this.execution = this.execution.continuedBy(continued)
    }
  }

  /** Moves the time on to its next timer. */
  fireTimer(): void {
    const { at, item: step } = this.execution.steps.timers.first!
    this.take([{ _tag: "TimerFired", at, step }], (this.#now = Math.max(this.#now, at)))
  }

  /**
   * Only a body knows the Schema of a signal, at the moment that it takes one. So it is led on, with made-up results, until
   * it has taken those that wait.
   */
  goOnToSignals(): void {
    const madeUp = new Set<Channel>()
    for (let idle = 0; idle < mostIdleSteps && !this.isOver && this.execution.untakenCount > 0;) {
      const [{ steps, untakenCount }, at] = [this.execution, this.#now]
      const end = endOfStep(steps, at)
      const awaited = steps.awaitedSignals.find((address) => !madeUp.has(channelOf(address)))
      if (end !== undefined) this.take([end], at)
      else if (awaited !== undefined) {
        madeUp.add(channelOf(awaited))
        this.take([{ _tag: "Signal", at, ...awaited, value: anyValue, key: `\tmade up ${madeUp.size}` }], at)
      } else if (steps.timers.first !== undefined) this.fireTimer()
      else return
      idle = this.execution.untakenCount < untakenCount ? 0 : idle + 1
    }
  }
}

const parked = ({ hasSpun, problem }: Execution): Rehearsal => ({ problem, hasSpun, work: [] })

/** Gives a replayed run its unread inputs. It throws where a worker would park the run for what was thrown. */
export const rehearse = (execution: Execution, inbox: ReadonlyArray<RunInput>, now: number): Rehearsal => {
  const run = new Rehearsed(execution, allOf(inbox).discards, now)
  const batches = Arr.chunksOf(inbox, inputsAtOnce)
  for (const batch of batches.slice(0, -1)) run.take(batch, Math.min(now, batch.at(-1)!.at))
  run.take(batches.at(-1) ?? [], now)
  const { started, steps } = run.execution
  const isDelayed = (started.startAt ?? now) > now && steps.timers.first !== undefined
  if (isDelayed) run.fireTimer()
  if (run.isOver) return parked(run.execution)

  const [killer] = run.execution.steps.quarantined
  if (killer) return { problem: activityKills(killer.scheduled.activity, killer.suspicion!.losses), work: [] }
  const work = workIn(run.execution.steps, run.execution.forTasks.refusesSecrets)
  // Whatever else goes wrong from here on may be due to a made-up value.
  Result.try(() => run.goOnToSignals())
  const { hasSpun, misfit, problem } = run.execution
  return { problem: misfit === undefined || misfit.value === anyValue ? undefined : problem, hasSpun, work }
}
