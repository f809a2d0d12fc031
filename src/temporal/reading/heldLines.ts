// While a failed run holds its line, an open record says so. Diagnosis lists those records, and a dismissal finds the run by its record
// once retention has removed it.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { shortHash } from "../../internal/ids.ts"
import { type HeldLine, mostHeldLines } from "../../runtime/contract/lines.ts"
import type { RunSummary } from "../../runtime/contract/views.ts"
import { StoreError, type WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, streamOf, unlessMissing } from "../connection/link.ts"
import { recordQueue } from "../protocol/records.ts"
import { withDismissal } from "./dismissals.ts"
import { countOf, readLine, summaryOfFirst } from "./lines.ts"

const type = "pulse/line-holder"

const recordOf = (id: string): string => `${type}:${shortHash(id)}`

/** The memo of a record. */
type Holder = { readonly line: string; readonly run: RunSummary }

/** Notes that a failed run holds a line. The run's failure is left out, because a record is not encrypted. */
export const noteHolder = (
  link: Link,
  line: string,
  { lastFailure: _, ...run }: RunSummary
): Effect.Effect<unknown, WorkflowError> =>
  callFor(link, run.id, () =>
    link.plain.workflow.start(type, {
      workflowId: recordOf(run.id),
      taskQueue: recordQueue,
      workflowIdConflictPolicy: "USE_EXISTING",
      memo: { line, run } satisfies Holder
    })
  )

/** The opposite of `noteHolder`. */
export const dropHolder = (link: Link, id: string): Effect.Effect<unknown, WorkflowError> =>
  unlessMissing(callFor(link, id, () => link.plain.workflow.getHandle(recordOf(id)).terminate("Its line goes on.")))

/** The failed run with this id, if it holds a line, even if retention has removed it. */
export const findHolder = (link: Link, id: string): Effect.Effect<Holder | undefined, WorkflowError> =>
  Effect.map(unlessMissing(callFor(link, id, () => link.plain.workflow.getHandle(recordOf(id)).describe())), (record) =>
    record?.status.name === "RUNNING" ? (record.memo as Holder) : undefined
  )

const toHeldLine = Effect.fnUntraced(function* (link: Link, { line, run }: Holder) {
  const { first, waiting } = yield* readLine(link, line, run.id)
  if (first?.id !== run.id || waiting.length === 0) return []
  const now = yield* Effect.flatMap(summaryOfFirst(link, run.id), (found) => withDismissal(link, found?.run ?? run))
  return now.key === run.key && !now.dismissed ? [{ ...now, waiting: countOf(waiting) }] : []
})

/** Each held line costs a read, so only this many of the latest lines are read. */
const mostRead = 5 * mostHeldLines

/** The failed runs that have other runs waiting behind them, longest line first. */
export const heldLines = (link: Link): Effect.Effect<Array<HeldLine>, StoreError> =>
  streamOf(link, () =>
    link.plain.workflow.list({ query: `WorkflowType = '${type}' AND ExecutionStatus = 'Running'` })
  ).pipe(
    Stream.take(mostRead),
    Stream.mapEffect(
      ({ memo }) => Effect.mapError(toHeldLine(link, memo as Holder), ({ message }) => new StoreError({ message })),
      { concurrency: 10 }
    ),
    Stream.runCollect,
    Effect.map((all) =>
      all
        .flat()
        .sort((a, b) => b.waiting - a.waiting)
        .slice(0, mostHeldLines)
    )
  )
