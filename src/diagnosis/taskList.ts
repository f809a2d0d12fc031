// Why work waits on a task list.
import { quoted } from "../internal/text.ts"
import { pauseOver, prioritiesOf, queueFacts } from "../runtime/contract/description.ts"
import type { TaskListDescription } from "../runtime/contract/views.ts"
import { blockedLoop } from "../runtime/findings/attempts.ts"
import { byLikelihood, type Finding, onePerCause } from "../runtime/findings/Finding.ts"
import { ofPause, ofQueue, startAWorker } from "../runtime/findings/queue.ts"
import { effectOfPause } from "./attention.ts"
import type { DiagnosisContext } from "./DiagnosisContext.ts"
import { ofRates, recentWindow } from "./rates.ts"
import { ofUnreported } from "./transfers.ts"

/** A task that has waited this long for a worker is a finding. A shorter wait only means that the list is busy. */
export const longWait = 5000

/** The findings about a task list. */
export const explainTaskList = (
  list: TaskListDescription,
  { names, parked, tallies }: DiagnosisContext,
  now: number
): Array<Finding> => {
  const waits = list.waiting
    .filter((waiting) => !pauseOver(list, waiting))
    .flatMap((waiting) => {
      const { kind, limited, name } = waiting
      const all = prioritiesOf(waiting).map(({ oldestAge, priority }) => ({
        oldestAge,
        queue: queueFacts(list, names, kind, name, priority)
      }))
      if (all[0]!.queue.capable === 0) return { ...all[0]!, oldestAge: waiting.oldestAge }
      // A task that waits because of its limit is working as intended.
      return limited ? [] : all.filter(({ oldestAge }) => oldestAge >= longWait)
    })
    // A starved priority comes first, because its finding says all that the finding of another priority would say.
    .toSorted((a, b) => Number("starved" in b.queue) - Number("starved" in a.queue) || b.oldestAge - a.oldestAge)
    .map(({ oldestAge, queue }) => ofQueue(queue, oldestAge))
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
    fix: "Diagnose one of them for the reason.",
    runs: ids.slice(0, 3)
  }
  return byLikelihood([
    ...(ids.length > 0 ? [stuck] : []),
    ...list.pauses.map((pause) => ofPause(list.name, pause, effectOfPause(list, pause))),
    ...(list.workers.length + waits.length + list.pauses.length === 0 ? [unserved] : []),
    ...onePerCause(waits.filter(({ cause }) => cause !== "MISSING_HANDLER")),
    ...waits.filter(({ cause }) => cause === "MISSING_HANDLER"),
    ...stalls,
    ...ofUnreported([list]),
    ...ofRates(
      tallies.filter(({ taskList }) => taskList === list.name),
      now
    )
  ])
}
