// The runs from which diagnosis searches for a deadlock of lines. A line does not know which of its waiters are children.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { mostSuspectedLines } from "../../runtime/contract/lines.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { lineWorkflow } from "../protocol/lineProtocol.ts"
import { readLine, summaryOfFirst } from "./lines.ts"

/**
 * Temporal lists the latest lines first, and cannot sort them. This many lines are listed, and the oldest of them are
 * read.
 */
const mostListed = 1000

const firstOf = Effect.fnUntraced(
  function* (link: Link, line: string) {
    const { first, waiting } = yield* readLine(link, line, line)
    const found = first && waiting.length > 0 ? yield* summaryOfFirst(link, first.id) : undefined
    return found && found.run.endedAt === undefined && !found.run.job ? [found.run.id] : []
  },
  Effect.mapError(({ message }) => new StoreError({ message }))
)

/**
 * The open runs of workflows that have other runs waiting behind them, in the lines that have been open for longest.
 */
export const firstsAheadOfChildren = (link: Link): Effect.Effect<Array<string>, StoreError> =>
  streamOf(link, () =>
    link.plain.workflow.list({ query: `WorkflowType = '${lineWorkflow}' AND ExecutionStatus = 'Running'` })
  ).pipe(
    Stream.take(mostListed),
    Stream.runCollect,
    Effect.map((lines) => lines.reverse().slice(0, 5 * mostSuspectedLines)),
    Effect.flatMap((lines) =>
      Effect.forEach(lines, ({ workflowId }) => firstOf(link, workflowId), { concurrency: 10 })
    ),
    Effect.map((ids) => ids.flat().slice(0, mostSuspectedLines))
  )
