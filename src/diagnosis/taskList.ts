// Why work waits on a task list.
import { quoted } from "../internal/text.ts"
import { queueFacts } from "../runtime/contract/description.ts"
import type { TaskListDescription } from "../runtime/contract/views.ts"
import { blockedLoop } from "../runtime/findings/attempts.ts"
import { byLikelihood, type Finding, onePerCause } from "../runtime/findings/Finding.ts"
import { ofQueue, startAWorker } from "../runtime/findings/queue.ts"
import type { DiagnosisContext } from "./DiagnosisContext.ts"
import { ofRates, recentWindow } from "./rates.ts"

/** A task that has waited this long for a worker is a finding. A shorter wait only means that the list is busy. */
export const longWait = 5000

/** The findings about a task list. */
export const explainTaskList = (
  list: TaskListDescription,
  { names, parked, tallies }: DiagnosisContext,
  now: number
): Array<Finding> => {
  const waits = list.waiting
    .toSorted((a, b) => b.oldestAge - a.oldestAge)
    .flatMap(({ kind, limited, name, oldestAge }) => {
      const queue = queueFacts(list, names, kind, name)
      // A task that waits because of its limit is working as intended.
      return queue.capable === 0 || (oldestAge >= longWait && !limited) ? ofQueue(queue, oldestAge) : []
    })
  const unserved: Finding = {
    cause: "MISSING_POLLERS",
    evidence: `No worker serves task list "${list.name}", and nothing is queued on it.`,
    fix: startAWorker(queueFacts(list, names, "workflow", ""))
  }
  const stalls = list.workers.flatMap(({ identity, stall }) =>
    stall !== undefined && stall.endedAt > now - recentWindow ? blockedLoop(`Worker "${identity}"`, stall.millis) : []
  )
  const ids = parked.flatMap(({ id, taskList }) => (taskList === list.name ? id : []))
  const stuck: Finding = {
    cause: "RUN_PARKED",
    evidence: `On task list "${list.name}" these runs are parked: ${quoted(ids, 3)}.`,
    fix: "Diagnose one of them for the reason."
  }
  return byLikelihood([
    ...(ids.length > 0 ? [stuck] : []),
    ...(list.workers.length === 0 && waits.length === 0 ? [unserved] : []),
    ...onePerCause(waits.filter(({ cause }) => cause !== "MISSING_HANDLER")),
    ...waits.filter(({ cause }) => cause === "MISSING_HANDLER"),
    ...stalls,
    ...ofRates(
      tallies.filter(({ taskList }) => taskList === list.name),
      now
    )
  ])
}
