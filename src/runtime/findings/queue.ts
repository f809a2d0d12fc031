// Why something waited on a task list.
import { formatMillis } from "../../internal/duration.ts"
import { counted, quoted, similarity } from "../../internal/text.ts"
import { anyHandler, type QueueFacts } from "../model/attempt.ts"
import type { ResolvedLimit } from "../model/limit.ts"
import type { Finding } from "./Finding.ts"

const raiseLimit = (limit: ResolvedLimit): string => {
  const set = (["concurrency", "ratePerSecond"] as const).flatMap((key) =>
    key in limit ? `limit.${key} (${limit[key]})` : []
  )
  return `Raise ${set.join(" or ")}, or allow a longer wait.`
}

/** Explains the wait of a call that runs with no engine, which only its limit can hold back. */
export const behindLimit = (activity: string, waited: number, limit: ResolvedLimit): Finding => ({
  cause: "BACKLOG",
  evidence: `The activity "${activity}" waited ${formatMillis(waited)} behind the limit "${limit.name}".`,
  fix: raiseLimit(limit)
})

/** Names the setting that held the workers back, and estimates a value that would drain the backlog in a minute. */
const bottleneck = (queue: QueueFacts, limit: ResolvedLimit | undefined): string => {
  const { arrivalsPerMinute, backlog, capable, completionsPerMinute, pollers, ratePerSecond, slots, slotsInUse } = queue
  const factor = Math.max(1.5, arrivalsPerMinute / Math.max(1, completionsPerMinute))
  if (slots === 0) return `Add workers or raise their concurrency, to about ${factor.toFixed(1)} times as much.`
  if (slotsInUse >= 0.9 * slots) {
    const needed = Math.min(Math.ceil(slots * factor), slots + Math.max(1, backlog))
    const more = counted(Math.ceil(((needed - slots) * capable) / slots), "worker")
    return `Slots are the limit. Raise concurrency from ${slots} to about ${needed} in all, or add ${more}.`
  }
  if (limit !== undefined) return `Slots are free, and the limit "${limit.name}" holds it back. ${raiseLimit(limit)}`
  if (ratePerSecond !== undefined) {
    const needed = Number(Math.max(ratePerSecond * 1.5, arrivalsPerMinute / 60).toPrecision(2))
    return `The workers' rate is the limit. Raise ratePerSecond from ${ratePerSecond} to about ${needed} in all.`
  }
  return `Slots are free, so claiming is the limit. Raise pollers from ${pollers} to about ${2 * pollers} in all, and check that the store answers quickly.`
}

/** The fix for a task list that has no worker. */
export const startAWorker = ({ instead, taskList }: QueueFacts): string => {
  const similar = instead.filter((other) => similarity(other, taskList) >= 0.5)
  return `Start a worker with taskList "${taskList}".${similar.length > 0 ? ` Or is it misspelt? Workers serve ${quoted(similar)}.` : ""}`
}

/** The finding for a pause. `effect` says what it has held back. */
export const ofPause = (
  taskList: string,
  { activity, since }: { readonly activity?: string | undefined; readonly since: number },
  effect: string
): Finding => {
  const what = activity === undefined ? `Task list "${taskList}"` : `Activity "${activity}" on task list "${taskList}"`
  return {
    cause: "PAUSED",
    evidence: `${what} was paused at ${new Date(since).toISOString()}. ${effect}`,
    fix: "Unpause it once the reason for the pause is gone. scheduleToClose and a run's timeout run on meanwhile."
  }
}

/** Explains a wait of `waited` milliseconds. */
export const ofQueue = (queue: QueueFacts, waited: number, limit?: ResolvedLimit): Finding => {
  const { capable, instead, kind, name, taskList, workers } = queue
  if (queue.pause) return ofPause(taskList, queue.pause, `An attempt of "${name}" waited ${formatMillis(waited)}.`)
  const subject = name === anyHandler ? `The oldest ${kind} task` : `The ${kind} "${name}"`
  const wait = `${subject} waited ${formatMillis(waited)} on task list "${taskList}"`
  if (workers === 0)
    return { cause: "MISSING_POLLERS", evidence: `${wait}, which no worker served.`, fix: startAWorker(queue) }
  if (capable === 0) {
    return {
      cause: "MISSING_HANDLER",
      evidence: `${wait}, which had ${counted(workers, "worker")} but none with its handler.`,
      fix: `Add it to the handlers of a worker on that list. Their handlers of that kind are: ${quoted(instead) || "none"}.`
    }
  }
  const { starved } = queue
  const [behind, reorder] = starved
    ? [
        ` Its priority ${starved.priority} was starved: ${counted(starved.ahead, "task")} of a higher priority went first.`,
        " Or give it a higher priority, or a task list of its own."
      ]
    : ["", ""]
  const load = queue.slots === 0 ? "served it" : `had ${queue.slotsInUse} of ${counted(queue.slots, "slot")} in use`
  return {
    cause: "BACKLOG",
    evidence:
      `${wait}, in a backlog of ${queue.backlog}.${behind} ${counted(capable, "worker")} ${load}. In the last minute ` +
      `${counted(queue.arrivalsPerMinute, "task")} arrived and ${queue.completionsPerMinute} finished.`,
    fix: bottleneck(queue, limit) + reorder
  }
}
