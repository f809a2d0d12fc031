// The repairs of all runs of a filter. Each touches only the runs that its preview listed.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { failedStatuses } from "../runtime/contract/failures.ts"
import { repairAll } from "../runtime/contract/repairAll.ts"
import { dismissWithParent } from "../runtime/contract/watches.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action } from "./action.ts"
import { backToListing, bulkReport, mostListed, touchedRuns } from "./bulk.ts"
import { filtersIn, filtersInWords, toListOptions } from "./filters.ts"
import { runList, type RunList } from "./report.ts"
import { type Prospect, prospectOf } from "./resumable.ts"

/** The runs that an action will leave out, with the reasons, and a sentence about them. */
interface Forecast {
  readonly leftOut: ReadonlyArray<RunList>
  readonly words: string
}

interface BulkAction {
  readonly verb: string
  readonly done: string
  readonly effect: string
  /** Narrows a listing to the runs that the action can repair. */
  readonly narrow: (options: Runs.ListOptions) => Runs.ListOptions
  readonly forecast?: (runs: ReadonlyArray<Runs.RunSummary>) => Effect.Effect<Forecast, never, Engine>
  readonly repair: (run: Runs.RunSummary) => Effect.Effect<boolean, WorkflowError, Engine>
}

/** Identifies a run as it was shown. A run that has failed again since then gets another version, and is left alone. */
const versionOf = ({ endedAt, key, lastFailure }: Runs.RunSummary): string =>
  `${key}@${endedAt ?? lastFailure?.at ?? ""}`

const toAction = ({ done, effect, forecast, narrow, repair, verb }: BulkAction): Action => {
  /** The listing of a query's runs that the action can repair, as of the given time. */
  const listing = (query: URLSearchParams, at: number): Runs.ListOptions => {
    const options = toListOptions(filtersIn(query), at)
    return { ...options, ...narrow(options) }
  }
  return {
    back: backToListing,
    preview: Effect.fnUntraced(function* (query) {
      const at = yield* engineTime
      const found = yield* Runs.list({ ...listing(query, at), limit: mostListed })
      const { leftOut, words } = forecast ? yield* forecast(found) : { leftOut: [], words: "" }
      const refused = new Set(leftOut.flatMap((list) => list.runs.map(({ id }) => id)))
      const runs = found.filter(({ id }) => !refused.has(id))
      const title = `${verb} ${counted(runs.length, "run")}`
      const limit =
        found.length === mostListed
          ? " These are the newest. For more, narrow the filter or use the pulse command."
          : ""
      return {
        title,
        effect: `${filtersInWords(filtersIn(query))} ${runs.length > 0 ? effect + limit : "It finds no run that this could help."}${words}`,
        confirm: runs.length > 0 && title,
        touches: [touchedRuns(runs, at), leftOut.map(runList)],
        shown: { at, runs: runs.map(versionOf).join(" ") }
      }
    }),
    perform: Effect.fnUntraced(function* (query, { shown }) {
      const [versions, failed] = [new Set(shown.get("runs")?.match(/\S+/g)), new Set<string>()]
      const repaired = yield* repairAll(listing(query, Number(shown.get("at"))), (run) =>
        versions.has(versionOf(run))
          ? Effect.tapError(repair(run), () => Effect.succeed(failed.add(run.id)))
          : Effect.succeed(false)
      )
      const withParents = failed.size - repaired.refused.length
      return bulkReport(done, query, repaired, { shown: versions.size, withParents })
    })
  }
}

/** Asks the engine whether each run can be resumed, for at most ten seconds. */
const forecastResumes = Effect.fnUntraced(function* (runs: ReadonlyArray<Runs.RunSummary>) {
  const prospects = new Map<string, Prospect>()
  const ask = (run: Runs.RunSummary) => Effect.map(prospectOf(run), (prospect) => prospects.set(run.id, prospect))
  yield* Effect.timeoutOption(Effect.forEach(runs, ask, { concurrency: 10, discard: true }), "10 seconds")
  const refusals = runs.flatMap(({ id }) => {
    const prospect = prospects.get(id)
    return typeof prospect === "object" ? { id, reason: prospect.message, isChild: prospect.because === "child" } : []
  })
  const { children = [], refused = [] } = Object.groupBy(refusals, ({ isChild }) => (isChild ? "children" : "refused"))
  const unknown = runs.filter(({ id }) => (prospects.get(id) ?? "unknown") === "unknown").length
  const words = [
    refused.length > 0 &&
      ` ${counted(refused.length, "run")} would be refused, and so will be left out. Where a confirmation helps, the Resume on a run's own page asks for it.`,
    unknown > 0 && ` For ${counted(unknown, "run")} the engine could not tell in time whether it will refuse.`
  ]
  return {
    words: words.filter(Boolean).join(""),
    leftOut: [
      { id: "refused", heading: "Would be refused", runs: refused },
      { id: "children", heading: "Children that go on only with their parents", runs: children }
    ]
  }
})

/** The repairs of many runs, by their pages. */
export const bulkActions: Readonly<Record<string, Action>> = {
  "retry-all": toAction({
    verb: "Retry",
    done: "Retried",
    effect:
      "In each, every activity that waits out a backoff is tried at once, which uses up one of its retries. A parked run is given another try.",
    narrow: ({ failedSince = 0, status = "running" }) =>
      status === "parked" ? {} : { status: status === "running" ? status : [], failedSince },
    repair: ({ id }) => Runs.retryNow(id)
  }),
  "resume-all": toAction({
    verb: "Resume",
    done: "Resumed",
    effect: "Each goes on from the step that failed, with fresh retries, and its failed children go on with it.",
    narrow: ({ dismissed = false, status = "failed" }) => ({ status: status === "failed" ? status : [], dismissed }),
    forecast: forecastResumes,
    repair: ({ id, key }) => Engine.use((engine) => Effect.as(engine.resume(id, { key }), true))
  }),
  "dismiss-all": toAction({
    verb: "Dismiss",
    done: "Dismissed",
    effect:
      "They leave the front page, and a resume by filter passes them over. A line that one of them holds goes on without it.",
    narrow: ({ dismissed, status = failedStatuses }) => ({
      status: dismissed ? [] : failedStatuses.filter((each) => [status].flat().includes(each)),
      dismissed: false
    }),
    repair: ({ id, key }) => Engine.use((engine) => dismissWithParent(engine, id, key))
  })
}
