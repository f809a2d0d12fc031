// Does in memory what a worker would do with a run, to see whether the run would park. No command of the body is
// carried out, and nothing is stored.
import { activityKills } from "../findings/poison.ts"
import { rulesOf } from "../model/formats/rules.ts"
import type { Event } from "../model/history.ts"
import type { RunInput, TaskSpec } from "../model/messages.ts"
import type { StoredStart } from "../model/StoredStart.ts"
import type { Execution } from "./Execution.ts"
import { Rehearsed } from "./Rehearsed.ts"
import { inEffect, stepsAfter } from "./resume.ts"
import { type DrawWait, eventsFor } from "./settle.ts"
import type { Steps } from "./Steps.ts"

/** An attempt, or a run that has not started yet, that needs a handler on its task list. The value is plain JSON. */
export interface Work extends Pick<TaskSpec, "payload" | "checkpoint" | "refusesSecrets"> {
  readonly kind: "activity" | "workflow"
  readonly name: string
  readonly taskList: string
  /** Set for an attempt. */
  readonly step?: number
  readonly task?: number
  /** Set if the body asks for this work only after made-up values, so there is no real payload to check. */
  readonly isForeseen?: true
}

/** Why a run would be parked, or else the work that it would wait for, now and later. */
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

/** The work that the open steps need. It leaves out cancelled and pinned attempts, which never go to another worker. */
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

/**
 * The work of a run whose body runs on another task list, after the reports in its inbox are applied. This needs no
 * workflow code.
 */
export const workWithoutBody = (
  history: ReadonlyArray<Event>,
  inbox: ReadonlyArray<RunInput>,
  options: { readonly drawWait: DrawWait; readonly isEncrypted?: boolean | undefined }
): Array<Work> => {
  const { events } = inEffect(history)
  const steps = stepsAfter(events)
  let [position] = events.at(-1)!
  for (const input of inbox)
    for (const event of eventsFor(steps, input, input.at, options.drawWait)) steps.apply(++position, event)
  const start = history.findLast((event) => event._tag === "RunStarted" || event._tag === "ContinuedAsNew")!
  return workIn(steps, rulesOf(start).checksRequests && !options.isEncrypted)
}

/** The handlers that a body needs as it is led on. */
class Foreseen {
  readonly work = new Map<string, Work>()

  /** Notes the work of the open steps, and returns whether any of it needs a handler that was not needed before. */
  readonly note = (steps: Steps): boolean => {
    const { size } = this.work
    for (const { kind, name, taskList } of workIn(steps, false))
      this.work.set(`${kind}\t${name}\t${taskList}`, { kind, name, taskList, payload: null, isForeseen: true })
    return this.work.size > size
  }
}

/**
 * Gives a replayed run its unread inputs, and leads its body on with made-up inputs. An exception from this function
 * would also make a worker park the run. With `replayAgain`, a wait for a signal that has a timeout is followed both
 * ways.
 */
export const rehearse = (
  execution: Execution,
  inbox: ReadonlyArray<RunInput>,
  now: number,
  replayAgain?: () => Execution
): Rehearsal => {
  const run = new Rehearsed(execution, inbox, now)
  const { forTasks, hasSpun, problem, started, steps } = run.execution
  if (run.isOver) return { problem, hasSpun, work: [] }

  const [killer] = steps.quarantined
  if (killer) return { problem: activityKills(killer.scheduled.activity, killer.suspicion!.losses), work: [] }
  const work = workIn(steps, forTasks.refusesSecrets)
  if (started.job) return { work }

  const foreseen = new Foreseen()
  run.leadOn("signals", foreseen.note)
  const other = run.hadChoice && replayAgain ? new Rehearsed(replayAgain(), inbox, now) : undefined
  other?.leadOn("timers", foreseen.note)
  return {
    problem: run.signalProblem ?? other?.signalProblem,
    hasSpun: run.execution.hasSpun || other?.execution.hasSpun,
    work: [...work, ...foreseen.work.values()]
  }
}
