// What a run does after its body has ended and before Temporal closes the run.
import * as Temporal from "@temporalio/workflow"
import * as Struct from "effect/Struct"
import { byteSize } from "../../internal/text.ts"
import { defaultPolicy } from "../../policy/make.ts"
import { failedStatuses, ownCodeOf } from "../../runtime/contract/failures.ts"
import type { Execution } from "../../runtime/decider/Execution.ts"
import { failureIn } from "../../runtime/decider/FailedSteps.ts"
import { statusOf } from "../../runtime/decider/outcome.ts"
import { forwardSignals } from "../../runtime/model/builtIn.ts"
import { currentFormat } from "../../runtime/model/formats/rules.ts"
import type { Outcome, SignalMessage, Unread } from "../../runtime/model/history.ts"
import { type JobSettings, runType } from "../../runtime/model/job.ts"
import type { RunInput } from "../../runtime/model/messages.ts"
import { unlessHolding, withUnread } from "../../runtime/model/unread.ts"
import { holdsOnFailure, lineIn } from "../protocol/lineProtocol.ts"
import { ownCodeKey, passedOnKey } from "../protocol/memo.ts"
import type { CommandBudget } from "./CommandBudget.ts"
import {
  failureKey,
  type ForwardInput,
  sizeLimit,
  startOptions,
  taskListOf,
  timedOutKey,
  unreadKey,
  type WorkflowInput
} from "../protocol/protocol.ts"

/** What an ending needs of its run. */
export interface EndingRun {
  readonly execution: Execution
  readonly inbox: Array<RunInput>
  readonly budget: CommandBudget
}

/**
 * The settings of the job that forwards signals. It waits for this run's end, and through any outage of Temporal. The
 * next body waits for the job, so the job must survive many lost workers.
 */
const job: JobSettings = { timeouts: { startToClose: 24 * 3_600_000 }, retry: { ...defaultPolicy, maxAttempts: 100 } }

/** The most bytes of signals that one job forwards. The attempt's own input must fit beside them. */
const bytesPerJob = sizeLimit - 10_000

/**
 * The most signals that a run forwards. Temporal lets the next run have 10,000 signals, and forwarded signals count.
 */
const mostPassedOn = 5000

/**
 * Takes the oldest signals out of `signals`, as many as one job can forward after `first` earlier signals, and starts
 * that job. No run can start under this id while this run is open, so the job outlives this run. The result is empty if
 * there is no room.
 */
export const passOn = async (
  budget: CommandBudget,
  signals: Array<SignalMessage>,
  { first, isContinued }: Pick<ForwardInput, "first" | "isContinued">
): Promise<Array<SignalMessage>> => {
  let left = bytesPerJob
  const tooMany = signals.findIndex(
    (signal, index) => (left -= byteSize(JSON.stringify(signal), 0) + 1) < 0 || first + index === mostPassedOn
  )
  const part = signals.slice(0, tooMany === -1 ? undefined : tooMany)
  if (part.length === 0 || !budget.hasRoomFor(part)) return []
  const { runId, taskQueue, workflowId: id, workflowType } = Temporal.workflowInfo()
  const input: WorkflowInput = { format: currentFormat, job, salt: Temporal.uuid4() }
  await budget.send("child", part, [], () =>
    Temporal.startChild(runType({ workflow: forwardSignals, job }), {
      ...startOptions(forwardSignals, input, taskListOf(workflowType, taskQueue), "fail"),
      workflowId: `${forwardSignals}:${Temporal.uuid4()}`,
      args: [{ id, runId, signals: part, first, isContinued } satisfies ForwardInput, input],
      parentClosePolicy: "ABANDON"
    })
  )
  return signals.splice(0, part.length)
}

/** The signals that have come since the body ended. */
export const lateSignals = ({ execution: { steps }, inbox }: EndingRun): Array<SignalMessage> =>
  inbox.splice(0).flatMap((input) => {
    if (input._tag !== "Signal" || steps.signalKeys.has(input)) return []
    steps.signalKeys.apply({ ...input, _tag: "SignalReceived" })
    return Struct.omit(input, ["_tag", "at"])
  })

/** Forwards the unread signals of `startOrSignal`, and adds the other unread signals to the outcome. */
export const settleSignals = async (
  run: EndingRun,
  given: Outcome,
  untaken: ReadonlyArray<SignalMessage>
): Promise<Outcome> => {
  const kept: Array<SignalMessage> = []
  const { memo } = Temporal.workflowInfo()
  const holdsLine = lineIn(memo) !== undefined && holdsOnFailure(memo) && failedStatuses.includes(statusOf(given))
  let first = 0
  for (let left = [...untaken, ...lateSignals(run)]; left.length > 0; left = lateSignals(run)) {
    const unread = unlessHolding(holdsLine, left)
    kept.push(...unread.filter(({ start }) => start === undefined))
    const due = unread.filter(({ start }) => start !== undefined)
    while (due.length > 0) {
      const { length } = await passOn(run.budget, due, { first, isContinued: false })
      if (length === 0) kept.push(due.shift()!)
      first += length
    }
  }
  if (first > 0) Temporal.upsertMemo({ [passedOnKey]: first })
  return withUnread(given, kept)
}

/** Puts into the memo what Temporal's own record of an ending cannot say. */
export const noteEnding = (outcome: Outcome, unread: Unread | undefined): void => {
  if (unread !== undefined) Temporal.upsertMemo({ [unreadKey]: unread })
  const status = statusOf(outcome)
  if (status === "timedOut") Temporal.upsertMemo({ [timedOutKey]: true })
  if (status === "failed" && outcome._tag !== "Succeeded" && failureIn(outcome) === undefined)
    Temporal.upsertMemo({ [ownCodeKey]: ownCodeOf(outcome), [failureKey]: null })
}
