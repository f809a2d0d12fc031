// What all actions on one run have in common: each action applies to the run as it was shown, or not at all.
import * as Effect from "effect/Effect"
import { engineTime } from "../runtime/contract/time.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action, Posted, Preview } from "./action.ts"
import type { Read } from "./layout.ts"
import { runAddress, runLink } from "./links.ts"
import { section } from "./parts.ts"
import type { Report } from "./report.ts"
import { arrivals, runSummary, waits } from "./runParts.ts"

/** An action on one run. */
export interface RunAction extends Pick<Action, "engineAnswersRepeats"> {
  readonly name: string
  readonly suits: (run: Runs.RunDescription) => boolean
  /** Set if the action must not be taken once another attempt has failed since its preview. */
  readonly costsRetry?: true
  /**
   * Set if the action sends the run a message. The engine knows a repeated message by its key, even after the run has
   * ended.
   */
  readonly sends?: true
  readonly preview: (
    run: Runs.RunDescription,
    form: URLSearchParams
  ) => Read<Pick<Preview, "effect"> & Partial<Pick<Preview, "confirm" | "fields" | "shown">>>
  readonly perform: (run: Runs.RunDescription, posted: Posted) => Read<Report>
}

/** Whether a run has not ended. */
export const isOpen = ({ endedAt }: Runs.RunDescription): boolean => endedAt === undefined

/** What has become of a run since it was shown, if an action must therefore leave it alone. */
const changeOf = (action: RunAction, run: Runs.RunDescription, shown: URLSearchParams): string | undefined => {
  if (String(run.startedAt) !== shown.get("startedAt")) return "is a new run with the id of the one that was shown"
  if (!action.sends && String(run.endedAt ?? "") !== shown.get("endedAt"))
    return `has ${isOpen(run) ? "been resumed" : "ended"} since it was shown`
  if (action.costsRetry && String(run.lastFailure?.at ?? "") !== shown.get("failedAt"))
    return "has been tried again since it was shown"
  return undefined
}

/** The action on the run whose id is in the query. */
export const onOneRun = (action: RunAction): Action => ({
  engineAnswersRepeats: action.engineAnswersRepeats,
  back: (query) => runAddress(query.get("id") ?? ""),
  preview: Effect.fnUntraced(function* (query, form) {
    const [run, now] = [yield* Runs.describe(query.get("id") ?? ""), yield* engineTime]
    const own = action.suits(run)
      ? yield* action.preview(run, form)
      : { effect: "There is nothing to do for this run as it is now.", confirm: false as const }
    return {
      title: `${action.name}: ${run.id}`,
      confirm: action.name,
      ...own,
      touches: [
        section("run", runLink(run.id), runSummary(run, now)),
        waits(run, now),
        action.sends && (yield* arrivals(run, yield* Runs.history(run.id), now))
      ],
      shown: {
        startedAt: run.startedAt,
        endedAt: run.endedAt ?? "",
        failedAt: run.lastFailure?.at ?? "",
        ...("shown" in own && own.shown)
      }
    }
  }),
  perform: Effect.fnUntraced(function* (query, posted) {
    const run = yield* Runs.describe(query.get("id") ?? "")
    const change = changeOf(action, run, posted.shown)
    if (change === undefined) return yield* action.perform(run, posted)
    return { verdict: "notDone", words: `Run "${run.id}" ${change}, so nothing was done.` }
  })
})
