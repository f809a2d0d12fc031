// What clients and workers tell a line. The messages are not encrypted, because the worker that serves the line may
// have other keys.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import type { RunSummary } from "../../runtime/contract/views.ts"
import type { InLines } from "../../runtime/model/line.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { unlessTaken } from "../connection/failures.ts"
import { callFor, type Link } from "../connection/link.ts"
import { onGateQueue } from "../gates/gateClient.ts"
import {
  endedSignal,
  joinSignal,
  lineIdOf,
  lineIn,
  type LineState,
  lineWorkflow,
  type Member
} from "../protocol/lineProtocol.ts"
import { findHolder } from "../reading/heldLines.ts"
import { findRun, firstRunIdOf } from "../reading/inspect.ts"
import { findLostState } from "../reading/lines.ts"
import { summary } from "../reading/summary.ts"

/** gRPC does not repeat a signal with a start, so we do. A repeat does a line no harm. */
const afterLostReply = Schedule.upTo(Schedule.exponential("100 millis"), { duration: "10 seconds" })

/**
 * Signals a line's workflow, and starts it with `args` if it is not open. Without `args`, the result is `false` if the
 * workflow has ended.
 */
const signalWithStart = (
  link: Link,
  line: string,
  signal: string,
  member: Member,
  args?: Array<LineState>
): Effect.Effect<boolean, WorkflowError> => {
  const start = args ? { args } : ({ workflowIdReusePolicy: "REJECT_DUPLICATE" } as const)
  const options = { ...onGateQueue, ...start, workflowId: line, signal, signalArgs: [member] }
  return callFor(link, member.id, () =>
    link.plain.workflow.signalWithStart(lineWorkflow, options).catch(unlessTaken).then(Boolean)
  )
}

/**
 * Sends a join. A new workflow starts with the state of a workflow that was cut short, so no start overtakes the runs
 * that were in the line.
 */
const sendJoin = Effect.fnUntraced(function* (link: Link, line: string, member: Member) {
  if (yield* signalWithStart(link, line, joinSignal, member)) return
  const lost = yield* findLostState(link, line, member.id)
  yield* signalWithStart(link, line, joinSignal, member, lost ? [lost] : [])
})

const join = (link: Link, line: string, member: Member): Effect.Effect<void, WorkflowError> =>
  sendJoin(link, line, member).pipe(
    Effect.retry({ schedule: afterLostReply, while: ({ reason }) => reason._tag === "StoreFailed" }),
    Effect.mapError((error) => {
      const cause = "message" in error.reason ? error.reason.message : ""
      const message = `it is stored, but has no place in its line until its start is repeated or a worker has it. ${cause}`
      return new WorkflowError({ id: member.id, reason: { _tag: "StoreFailed", message } })
    })
  )

/** Puts a run that has just been started into its line, if the start has an `inOrder` key. */
export const joinAsAsked = (link: Link, { inOrder }: InLines, member: Member): Effect.Effect<void, WorkflowError> =>
  inOrder ? join(link, lineIdOf(inOrder), member) : Effect.void

/** Puts an existing run into its line, if the run is open and has a line. */
export const joinIfOpen = (link: Link, found: WorkflowExecutionDescription): Effect.Effect<void, WorkflowError> => {
  const line = found.status.name === "RUNNING" ? lineIn(found.memo) : undefined
  return line ? join(link, line, { id: found.workflowId, runId: found.runId }) : Effect.void
}

/**
 * `joinIfOpen` for a start that attaches, whose first try may have been cut short. A run that has continued as new or
 * been reset has had its place already.
 */
export const joinUnlessBegun = (link: Link, found: WorkflowExecutionDescription): Effect.Effect<void, WorkflowError> =>
  firstRunIdOf(found) === found.runId ? joinIfOpen(link, found) : Effect.void

/** The run that has an id, with its line. A run that holds its line can be dismissed even after retention has removed it. */
export const findToDismiss = (
  link: Link,
  id: string
): Effect.Effect<{ readonly line: string | undefined; readonly run: RunSummary }, WorkflowError> =>
  findRun(link, id).pipe(
    Effect.map((found) => ({ line: lineIn(found.memo), run: summary(found) })),
    Effect.catchReason("WorkflowError", "NotFound", (reason) =>
      Effect.filterOrFail(findHolder(link, id), Predicate.isNotUndefined, () => new WorkflowError({ id, reason }))
    )
  )

/** Sends a signal that only makes a line act sooner or wait longer, and so may be lost. */
export const notify = (link: Link, line: string, signal: string, ...args: Array<unknown>): Effect.Effect<void> =>
  Effect.ignore(link.call(() => link.plain.workflow.getHandle(line).signal(signal, ...args)))

/**
 * Tells a run's line, if it has one, that the run has ended or been dismissed. This restarts a line whose workflow was
 * cut short.
 */
export const notifyEnded = (link: Link, line: string | undefined, member: Member): Effect.Effect<void> =>
  line === undefined
    ? Effect.void
    : callFor(link, member.id, () => link.plain.workflow.getHandle(line).signal(endedSignal, member)).pipe(
        Effect.catchReason("WorkflowError", "NotFound", () =>
          Effect.flatMap(findLostState(link, line, member.id), (lost) =>
            lost ? signalWithStart(link, line, endedSignal, member, [lost]) : Effect.void
          )
        ),
        Effect.ignore
      )
