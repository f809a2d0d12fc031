// Runs in Temporal's sandbox. Temporal tells a sender nothing about a signal's key, so a body has a worker read the other
// run's history, as a client does.
import * as Temporal from "@temporalio/workflow"
import type { Reason } from "../runtime/model/WorkflowError.ts"
import { overdueQueueOf } from "./gateProtocol.ts"
import type { NativeRoom } from "./NativeRoom.ts"
import { taskListOf } from "./protocol.ts"
import type { Sought } from "./signalKeys.ts"

/** The activity that reads it, on the queue that each worker of the task list polls. The name is stored. */
export const keyActivity = "pulse/key"

/** That activity's argument. */
export interface KeyQuestion {
  readonly to: string
  readonly sought: Sought
  readonly isSent: boolean
}

/** Its result: that the run has had the signal, or why the signal is refused. */
export type KeyAnswer = "known" | Reason | null

const ask = (room: NativeRoom, question: KeyQuestion): Promise<KeyAnswer> => {
  const { taskQueue, workflowType } = Temporal.workflowInfo()
  return room.send("activity", question, [], () =>
    Temporal.scheduleActivity<KeyAnswer>(keyActivity, [question], {
      taskQueue: overdueQueueOf(taskListOf(workflowType, taskQueue)),
      retry: { maximumInterval: "10 seconds" },
      startToCloseTimeout: "1 minute"
    })
  )
}

/** Sends a signal that has a key of its own, unless its run has had that. It gives the reason for a refusal. */
export const sendKeyed = async (
  room: NativeRoom,
  question: Omit<KeyQuestion, "isSent">,
  send: () => Promise<Reason | void>
): Promise<Reason | void> => {
  // Another sender may use the key between the first question and the signal.
  const answer =
    (await ask(room, { ...question, isSent: false })) ??
    (await send()) ??
    (await ask(room, { ...question, isSent: true }))
  return answer === "known" || answer === null ? undefined : answer
}
