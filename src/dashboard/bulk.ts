// What the actions on all runs of a filter have in common.
import { counted } from "../internal/text.ts"
import type { Repaired } from "../runtime/contract/repairAll.ts"
import type { RunSummary } from "../runtime/contract/views.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { filtersIn, filtersInWords } from "./filters.ts"
import type { Content } from "./html.ts"
import { address } from "./links.ts"
import { folded, section } from "./parts.ts"
import { type Report, type RunList, shownRuns } from "./report.ts"
import { runsTable } from "./runs.ts"

/** The most runs that a preview lists. */
export const mostListed = 10_000

/** The listing that an action was offered on. */
export const backToListing = (query: URLSearchParams): string => address("", {}, filtersIn(query))

/** The runs that an action would touch, as a list, or nothing if there is no such run. */
export const touchedRuns = (runs: ReadonlyArray<RunSummary>, now: number): Content =>
  runs.length > 0 &&
  section(
    "runs",
    "",
    folded(runs, shownRuns, (some) => runsTable(some, now))
  )

const reasons = (id: string, heading: string, errors: ReadonlyArray<WorkflowError>): RunList => ({
  id,
  heading,
  runs: errors.map((error) => ({ id: error.id, reason: error.message }))
})

/** How many runs a preview has shown, and how many of those runs were refused alone and then resumed with a parent. */
interface Counts {
  readonly shown: number
  readonly withParents?: number
}

/** The report of an action on many runs. `done` is its verb in the past tense. */
export const bulkReport = (
  done: string,
  query: URLSearchParams,
  { ids, refused: errors }: Repaired,
  { shown, withParents = 0 }: Counts
): Report => {
  const { refused = [], unsure = [] } = Object.groupBy(errors, ({ reason }) =>
    reason._tag === "StoreFailed" ? "unsure" : "refused"
  )
  const left = shown - ids.length - errors.length - withParents
  const words = [
    `${done} ${counted(ids.length, "run")}.`,
    withParents > 0 && `${withParents} more went on with a parent, or otherwise meanwhile.`,
    refused.length > 0 && `Refused ${refused.length}.`,
    unsure.length > 0 && `For ${unsure.length} the store did not confirm it, so look before you try again.`,
    left > 0 && `${left} needed nothing done, or had changed since they were shown.`,
    filtersInWords(filtersIn(query))
  ]
  return {
    verdict: ids.length === 0 ? "notDone" : errors.length > 0 ? "partial" : "done",
    words: words.filter(Boolean).join(" "),
    lists: [
      reasons("unsure", "Not confirmed", unsure),
      reasons("refused", "Refused", refused),
      { id: "changed", heading: done, runs: ids.slice(0, mostListed).map((id) => ({ id })) }
    ]
  }
}
