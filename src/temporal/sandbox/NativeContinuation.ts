// Continues a run as the next run of its chain, whose input holds at most 2 MB.
import * as Temporal from "@temporalio/workflow"
import * as Struct from "effect/Struct"
import { aborted, cancelledBy } from "../../runtime/decider/outcome.ts"
import type { EventOf, Outcome, SignalMessage } from "../../runtime/model/history.ts"
import { signalId } from "../../runtime/model/SignalKeys.ts"
import { withKeyHolder } from "../protocol/memo.ts"
import { type EndingRun, lateSignals, passOn } from "./NativeEnding.ts"
import type { NativeEntries } from "./NativeEntries.ts"
import type { NativeRequests } from "./NativeRequests.ts"
import type { NativeSignals } from "./NativeSignals.ts"
import { keysToCarry, tooLarge, type WorkflowInput } from "../protocol/protocol.ts"

/** What `continueAsNew` needs of its run. */
export interface ContinuingRun extends EndingRun {
  readonly deadline: number | undefined
  readonly dueAt: number | undefined
  readonly entries: NativeEntries
  readonly requests: NativeRequests
  readonly signals: NativeSignals
}

/**
 * If the signal keys do not all fit, the next run begins with only this many. The other keys are found in the previous
 * run's history.
 */
const keysAfterOverflow = 1000

/**
 * The next run's input and memo, given the signals that go into that input and the signals that jobs forward ahead of
 * them.
 */
const following = (
  { deadline, dueAt, entries, execution, requests, signals: { input, receipts } }: ContinuingRun,
  { payload, ...event }: EventOf<"ContinuedAsNew">,
  signals: ReadonlyArray<SignalMessage>,
  passed: ReadonlyArray<SignalMessage>
) => {
  const { runId } = Temporal.workflowInfo()
  const rest: WorkflowInput = {
    ...Struct.omit(input, ["follows", "continued", "owed"]),
    ...receipts.carried,
    startedAt: execution.started.at,
    deadline,
    dueAt,
    ...(passed.length > 0 && { owed: { from: runId, count: passed.length } })
  }
  const carried = { ...event, signals, keys: [] }
  // The next run learns the key of an unread signal from that signal. Otherwise it would take the signal for a repeat.
  const unread = new Set([...passed, ...signals].flatMap((message) => [signalId(message), message.key]))
  const isCarried = (key: string): boolean => !unread.has(key) && !requests.isOpenUpdate(key)
  const { keyless, repeatable } = execution.steps.signalKeys
  const all = { keys: repeatable.filter(isCarried), keyless: keyless.filter(isCarried) }
  const fitting = keysToCarry(all, [payload, rest, carried])
  const overflows = fitting.keys.length < all.keys.length
  const keys = { ...fitting, ...(overflows && { keys: fitting.keys.slice(-keysAfterOverflow) }) }
  return {
    oversized: tooLarge("payload", [payload, rest, carried]),
    args: [payload, { ...rest, continued: { ...carried, ...keys } } satisfies WorkflowInput],
    memo: overflows ? withKeyHolder(entries.carried, { runId, at: Date.now() }) : entries.carried
  }
}

/**
 * Continues as new, and so never returns. If that is impossible, it returns the run's outcome and the unread signals.
 */
export const continueAsNew = async (
  run: ContinuingRun,
  event: EventOf<"ContinuedAsNew">
): Promise<readonly [Outcome, Array<SignalMessage>]> => {
  const { inbox, requests, budget } = run
  const [passed, waiting] = [new Array<SignalMessage>(), new Array<SignalMessage>()]
  const canPassOn = !tooLarge("payload", event.payload)
  let hasRoom = false
  // Each wait lasts into another workflow task, which may bring signals or a cancellation.
  for (let arrived = event.signals; ; arrived = lateSignals(run)) {
    waiting.push(...arrived.filter(({ key }) => !requests.isOpenUpdate(key)))
    const { args, memo, oversized } = following(run, event, waiting, passed)
    if (oversized) {
      const part = canPassOn ? await passOn(budget, waiting, { first: passed.length, isContinued: true }) : []
      if (part.length === 0) return [aborted(oversized), [...passed, ...waiting]]
      passed.push(...part)
      hasRoom = false
    } else {
      const wait = hasRoom && arrived.length === 0 ? undefined : budget.reserve(hasRoom ? arrived : [args, memo])
      if (wait === undefined) {
        if (requests.isBusy) await requests.askAgain()
        return Temporal.makeContinueAsNewFunc({ memo })(...args)
      }
      await wait
      hasRoom = true
    }
    const cancel = inbox.find((input) => input._tag === "Cancel")
    if (cancel) return [cancelledBy(cancel), [...passed, ...waiting]]
  }
}
