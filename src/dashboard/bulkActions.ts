// The actions on all runs of a filter. Each touches only the runs that its preview listed.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { repairAll } from "../runtime/contract/repairAll.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action } from "./action.ts"
import { filtersIn, filtersInWords, toListOptions } from "./filters.ts"
import { address } from "./links.ts"
import { folded, section } from "./parts.ts"
import { type RunList, shownRuns } from "./report.ts"
import { runsTable } from "./runs.ts"

/** The most runs in one action. */
const most = 10_000

interface BulkAction {
  readonly verb: string
  readonly done: string
  readonly effect: string
  /** What leaves only those runs of a listing that it can repair. */
  readonly narrow: (options: Runs.ListOptions) => Runs.ListOptions
  readonly repair: (id: string) => Effect.Effect<boolean, WorkflowError, Engine>
}

/** Names a run as it was shown. One that has failed again since is another, and is left alone. */
const versionOf = ({ endedAt, key, lastFailure }: Runs.RunSummary): string =>
  `${key}@${endedAt ?? lastFailure?.at ?? ""}`

const reasons = (id: string, heading: string, errors: ReadonlyArray<WorkflowError>): RunList => ({
  id,
  heading,
  runs: errors.map((error) => ({ id: error.id, reason: error.message }))
})

const toAction = ({ done, effect, narrow, repair, verb }: BulkAction): Action => {
  /** The runs of a query that it can repair, as they were to be found at a time. */
  const listing = (query: URLSearchParams, at: number): Runs.ListOptions => {
    const options = toListOptions(filtersIn(query), at)
    return { ...options, ...narrow(options) }
  }
  return {
    back: (query) => address("", {}, filtersIn(query)),
    preview: Effect.fnUntraced(function* (query) {
      const at = yield* engineTime
      const runs = yield* Runs.list({ ...listing(query, at), limit: most })
      const count = counted(runs.length, "run")
      const limit =
        runs.length === most ? " These are the newest. For more, narrow the filter or use the pulse command." : ""
      return {
        title: `${verb} ${count}`,
        effect: `${filtersInWords(filtersIn(query))} ${runs.length > 0 ? effect + limit : "It finds no run that this could help."}`,
        confirm: runs.length > 0 && `${verb} ${count}`,
        touches:
          runs.length > 0 &&
          section(
            "runs",
            "",
            folded(runs, shownRuns, (some) => runsTable(some, at))
          ),
        shown: { at, runs: runs.map(versionOf).join(" ") }
      }
    }),
    perform: Effect.fnUntraced(function* (query, { shown }) {
      const [versions, failed] = [new Set(shown.get("runs")?.match(/\S+/g)), new Set<string>()]
      const { ids, refused: errors } = yield* repairAll(listing(query, Number(shown.get("at"))), (run) =>
        versions.has(versionOf(run))
          ? Effect.tapError(repair(run.id), () => Effect.succeed(failed.add(run.id)))
          : Effect.succeed(false)
      )
      const { refused = [], unsure = [] } = Object.groupBy(errors, ({ reason }) =>
        reason._tag === "StoreFailed" ? "unsure" : "refused"
      )
      const [withParents, left] = [failed.size - errors.length, versions.size - ids.length - failed.size]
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
          { id: "changed", heading: done, runs: ids.map((id) => ({ id })) }
        ]
      }
    })
  }
}

/** The actions on many runs, by their pages. */
export const bulkActions: Readonly<Record<string, Action>> = {
  "retry-all": toAction({
    verb: "Retry",
    done: "Retried",
    effect:
      "In each, every activity that waits out a backoff is tried at once, which uses up one of its retries. A parked run is given another try.",
    narrow: ({ failedSince = 0, status = "running" }) =>
      status === "parked" ? {} : { status: status === "running" ? status : [], failedSince },
    repair: Runs.retryNow
  }),
  "resume-all": toAction({
    verb: "Resume",
    done: "Resumed",
    effect:
      "Each goes on from the step that failed, with fresh retries, and a child goes on with its parent. One for which that is not safe is refused, " +
      "such as one that took steps after its failure, or whose POST may have taken effect. Resume such a run from its own page, which asks you to confirm.",
    narrow: ({ status = "failed" }) => ({ status: status === "failed" ? status : [] }),
    repair: (id) => Effect.as(Runs.resume(id), true)
  })
}
