// Counts the time that a timed-out run has for its finalizers.
import * as Temporal from "@temporalio/workflow"
import { timeoutGrace } from "../../runtime/model/runTimeout.ts"
import { overdueQueueOf } from "../protocol/gateProtocol.ts"
import { taskListOf } from "../protocol/protocol.ts"

/** The activity that gives `graceLeft` for a run's id, because only a worker can read the pauses. The name is stored. */
export const graceActivity = "pulse/grace"

/**
 * The grace is this many timers in a row. Only a worker starts the next timer, so an outage of any length uses up just
 * one timer.
 */
const partsOfGrace = 10

/**
 * While a pause holds a run, its grace doubles up to this many milliseconds, so that a pause of weeks fits into its
 * history.
 */
const longestGrace = 6 * 3_600_000

const askForMore = (): Promise<number> => {
  const { taskQueue, workflowId, workflowType } = Temporal.workflowInfo()
  return Temporal.scheduleActivity<number>(graceActivity, [workflowId], {
    taskQueue: overdueQueueOf(taskListOf(workflowType, taskQueue)),
    retry: { maximumInterval: "10 seconds" },
    startToCloseTimeout: "5 minutes"
  })
}

/** Waits until the grace is over, including the time that pauses add. */
export const awaitGrace = async (): Promise<void> => {
  for (let grace = timeoutGrace; grace > 0;) {
    for (let part = 0; part < partsOfGrace; part++)
      await Temporal.sleep(Math.ceil(grace / partsOfGrace), { summary: "grace" })
    const left = await askForMore()
    grace = left < timeoutGrace ? left : Math.min(Math.max(2 * grace, left), longestGrace)
  }
}
