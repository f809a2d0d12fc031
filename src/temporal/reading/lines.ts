// Reads a line from the history of its workflow. It applies the same signals as the workflow does, so it needs no
// worker.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import type { LiveState } from "../../runtime/contract/description.ts"
import { failedStatuses } from "../../runtime/contract/failures.ts"
import { wouldLeaveLine } from "../../runtime/contract/lines.ts"
import type { InLines } from "../../runtime/model/line.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { decoded } from "../history/nativeEvents.ts"
import {
  applySignal,
  type Head,
  headKey,
  holdsOnFailure,
  lineIdOf,
  lineIn,
  type LineState,
  type Member,
  newLine,
  type Page,
  type Waiter
} from "../protocol/lineProtocol.ts"
import { withDismissal } from "./dismissals.ts"
import { summary } from "./summary.ts"

/** The waiters in a page. */
export const readPage = (link: Link, page: string): Effect.Effect<Array<Waiter>, WorkflowError> =>
  Effect.map(
    callFor(link, page, () => link.plain.workflow.getHandle(page).fetchHistory()),
    ({ events }) => decoded<[Array<Waiter>]>(events![0]!.workflowExecutionStartedEventAttributes!.input)[0]!
  )

/** How many runs are among these waiters and pages. */
export const countOf = (waiting: ReadonlyArray<Waiter | Page>): number =>
  sumAll(waiting.map((each) => ("page" in each ? each.size : 1)))

/** The current state of a line's workflow. */
const readState = Effect.fnUntraced(function* (
  link: Link,
  line: string,
  about: string,
  runId?: string
): Effect.fn.Return<LineState, WorkflowError> {
  const handle = link.plain.workflow.getHandle(line, runId)
  const events = (yield* unlessMissing(callFor(link, about, () => handle.fetchHistory())))?.events ?? []
  const state = decoded<[LineState]>(events[0]?.workflowExecutionStartedEventAttributes?.input)[0] ?? newLine()
  for (const event of events) {
    const { input, signalName } = event.workflowExecutionSignaledEventAttributes ?? {}
    if (signalName) applySignal(state, signalName, decoded<[Member]>(input)[0]!)
    const head = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[headKey]
    if (head) state.head = decoded<[Head]>({ payloads: [head] })[0]!
    const released = event.externalWorkflowExecutionSignaledEventAttributes?.workflowExecution
    if (released)
      state.head = { ...state.head, first: { id: released.workflowId!, runId: released.runId!, isReleased: true } }
  }
  const isWaiting = ({ place }: Waiter | Page): boolean => place > state.head.taken
  const waiting = state.waiting.filter(isWaiting)
  if (waiting[0] && "page" in waiting[0])
    waiting.splice(0, 1, ...(yield* readPage(link, waiting[0].page)).filter(isWaiting))
  return { ...state, waiting }
})

/** The state of a line whose workflow has ended before the line was empty, as when Temporal's own tools terminate it. */
export const findLostState = Effect.fnUntraced(function* (
  link: Link,
  line: string,
  about: string
): Effect.fn.Return<LineState | undefined, WorkflowError> {
  const found = yield* unlessMissing(callFor(link, about, () => link.plain.workflow.getHandle(line).describe()))
  if (found === undefined || ["RUNNING", "CONTINUED_AS_NEW", "COMPLETED"].includes(found.status.name)) return undefined
  return yield* readState(link, line, about, found.runId)
})

/** The first run of a line and the runs behind it. `about` is the id of the run that an error names. */
export const readLine = Effect.fnUntraced(function* (
  link: Link,
  line: string,
  about: string
): Effect.fn.Return<{ first: Member | undefined; waiting: Array<Waiter | Page> }, WorkflowError> {
  const { head, waiting } = yield* readState(link, line, about)
  const first = head.first ?? (waiting.shift() as Waiter | undefined)
  // A run that takes the place of the first has joined at the end as well.
  return { first, waiting: waiting.filter((each) => "page" in each || each.id !== first?.id) }
})

const stateOf = Effect.fnUntraced(function* (link: Link, found: WorkflowExecutionDescription) {
  const run = yield* withDismissal(link, summary(found))
  return { run, holds: failedStatuses.includes(run.status) && holdsOnFailure(found.memo) && !run.dismissed }
})

/** Refuses to replace a failed run that holds its line with a run that is not in that line. */
export const checkTakesPlace = Effect.fnUntraced(function* (
  link: Link,
  replaced: WorkflowExecutionDescription | undefined,
  { inOrder }: InLines
): Effect.fn.Return<void, WorkflowError> {
  const line = lineIn(replaced?.memo)
  if (line === undefined || line === (inOrder && lineIdOf(inOrder))) return
  if ((yield* stateOf(link, replaced!)).holds) return yield* wouldLeaveLine(replaced!.workflowId)
})

/**
 * The first run of a line, and whether it has failed and holds the line. The result is undefined if retention has
 * removed the run.
 */
export const summaryOfFirst = Effect.fnUntraced(function* (link: Link, id: string) {
  const found = yield* unlessMissing(callFor(link, id, () => link.client.workflow.getHandle(id).describe()))
  return found && (yield* stateOf(link, found))
})

/** How many waiters are ahead of a run. A run whose join is not in history yet counts as the last. */
const countAhead = Effect.fnUntraced(function* (link: Link, waiting: ReadonlyArray<Waiter | Page>, runId: string) {
  const indexIn = (some: ReadonlyArray<Waiter | Page>): number =>
    some.findIndex((each) => "runId" in each && each.runId === runId)
  if (indexIn(waiting) >= 0) return countOf(waiting.slice(0, indexIn(waiting)))
  for (const [before, each] of waiting.entries()) {
    const index = "page" in each ? indexIn(yield* readPage(link, each.page)) : -1
    if (index >= 0) return countOf(waiting.slice(0, before)) + index
  }
  return countOf(waiting)
})

/** Where a run stands in its line, if it has one. `dueAt` is set if it has been released. */
export const placeOf = Effect.fnUntraced(function* (
  link: Link,
  found: WorkflowExecutionDescription,
  dueAt: number | undefined
): Effect.fn.Return<LiveState["place"], WorkflowError> {
  const [{ runId, workflowId: id }, line] = [found, lineIn(found.memo)]
  if (line === undefined) return undefined
  const [{ holds, run }, due] = [yield* stateOf(link, found), dueAt === undefined ? {} : { dueAt }]
  if (run.endedAt !== undefined && !holds) return due
  const { first, waiting } = yield* readLine(link, line, id)
  if (first?.id === id) return { ...due, waiting: countOf(waiting), ...(holds && { holds }) }
  if (first === undefined || dueAt !== undefined || holds) return due
  const [other, ahead] = [yield* summaryOfFirst(link, first.id), 1 + (yield* countAhead(link, waiting, runId))]
  return { behind: { id: first.id, status: other?.run.status ?? "failed", holds: other?.holds ?? true, ahead } }
})
