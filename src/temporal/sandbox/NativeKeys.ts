// Temporal tells a sender nothing about a signal's key. So a body asks a worker to read the receiving run's history, as
// a client does.
import * as Temporal from "@temporalio/workflow"
import type { SignalMessage } from "../../runtime/model/history.ts"
import type { Keyed } from "../../runtime/model/SignalKeys.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import { overdueQueueOf } from "../protocol/gateProtocol.ts"
import { keyHoldersIn, ownSignalKey } from "../protocol/memo.ts"
import type { CommandBudget } from "./CommandBudget.ts"
import { taskListOf, tooLarge } from "../protocol/protocol.ts"

/** A signal to look for, with its value or the digest of its value. */
export type Sought = Keyed & (Pick<SignalMessage, "value"> | { readonly digest: string })

/** The activity that looks for a key, on the queue that each worker of the task list polls. The name is stored. */
export const keyActivity = "pulse/key"

/** The argument of `keyActivity`. */
export interface KeyQuestion {
  readonly to: string
  readonly sought: Sought
  readonly isSent: boolean
}

/** The result of `keyActivity`: `"known"` if the run has had the signal, the reason for a refusal, or else `null`. */
export type KeyAnswer = "known" | Reason | null

/** Runs one of our own activities on any worker of the run's task list, until it succeeds. */
export const askOwnWorker = <A>(budget: CommandBudget, activity: string, question: unknown): Promise<A> => {
  const { taskQueue, workflowType } = Temporal.workflowInfo()
  return budget.send("activity", question, [], () =>
    Temporal.scheduleActivity<A>(activity, [question], {
      taskQueue: overdueQueueOf(taskListOf(workflowType, taskQueue)),
      retry: { maximumInterval: "10 seconds" },
      startToCloseTimeout: "1 minute"
    })
  )
}

const ask = (budget: CommandBudget, question: KeyQuestion): Promise<KeyAnswer> =>
  askOwnWorker(budget, keyActivity, question)

/**
 * Sends a signal whose key the body has chosen, unless the receiving run has had that key. It returns the reason for a
 * refusal.
 */
export const sendKeyed = async (
  budget: CommandBudget,
  question: Omit<KeyQuestion, "isSent">,
  send: () => Promise<Reason | void>
): Promise<Reason | void> => {
  // Another sender may use the key between the first question and the signal.
  const answer =
    (await ask(budget, { ...question, isSent: false })) ??
    (await send()) ??
    (await ask(budget, { ...question, isSent: true }))
  return answer === "known" || answer === null ? undefined : answer
}

/** The run of a body that signals itself. */
export interface OwnRun {
  readonly budget: CommandBudget
  /** Whether the run has had a signal with the same name and key. */
  readonly hasHad: () => boolean
  readonly receive: () => void
}

/** `sendKeyed` to the sender's own run. The signal goes into history through the memo, where every sender looks for its key. */
export const sendKeyedToItself = async (
  { hasHad, receive, budget }: OwnRun,
  message: SignalMessage,
  sought: Sought
): Promise<Reason | void> => {
  const { memo, workflowId: to } = Temporal.workflowInfo()
  const question = { to, sought, isSent: false }
  const send = async (): Promise<KeyAnswer> => {
    const wait = budget.reserve(message)
    if (wait) await wait
    if (hasHad()) return ask(budget, question)
    Temporal.upsertMemo({ [ownSignalKey]: message })
    Temporal.upsertMemo({ [ownSignalKey]: null })
    receive()
    return null
  }
  // The run knows its own keys, but not the keys that an earlier run had no room to carry over.
  const answer =
    tooLarge("signal", [message, memo]) ??
    (keyHoldersIn(memo).length > 0 ? await ask(budget, question) : null) ??
    (await send())
  return answer === "known" || answer === null ? undefined : answer
}
