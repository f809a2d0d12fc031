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
import { address, runLink, withRunLinks } from "./links.ts"
import { folded, paragraph, section } from "./parts.ts"
import { runsTable } from "./runs.ts"

/** The most runs in one action, and how many of them are shown unfolded. */
const [most, shown] = [10_000, 50]

interface BulkAction {
  readonly verb: string
  readonly done: string
  readonly effect: string
  /** The statuses that it can repair. The first is taken if the filter has none. */
  readonly statuses: readonly [Runs.Status, ...Array<Runs.Status>]
  readonly repair: (id: string) => Effect.Effect<boolean, WorkflowError, Engine>
}

const toAction = ({ done, effect, repair, statuses, verb }: BulkAction): Action => {
  /** The runs of a query that it can repair, as they were to be found at a time. */
  const listing = (query: URLSearchParams, at: number): Runs.ListOptions => {
    const options = toListOptions(filtersIn(query), at)
    const { status = statuses[0] } = options
    return { ...options, status: statuses.includes(status) ? status : [] }
  }
  return {
    back: (query) => address("", {}, filtersIn(query)),
    preview: Effect.fnUntraced(function* (query) {
      const at = yield* engineTime
      const runs = yield* Runs.list({ ...listing(query, at), limit: most })
      const count = counted(runs.length, `${runs[0]?.status ?? statuses[0]} run`)
      const limit =
        runs.length === most ? " These are the newest. For more, narrow the filter or use the pulse command." : ""
      return {
        title: `${verb} ${count}`,
        effect: `With ${filtersInWords(filtersIn(query))}. ${runs.length > 0 ? effect + limit : "There is nothing to do."}`,
        confirm: runs.length > 0 && `${verb} ${counted(runs.length, "run")}`,
        touches:
          runs.length > 0 &&
          section(
            "runs",
            "",
            folded(runs, shown, (some) => runsTable(some, at))
          ),
        shown: { at, keys: runs.map(({ key }) => key).join(" ") }
      }
    }),
    perform: Effect.fnUntraced(function* (query, form) {
      const keys = new Set(form.get("keys")?.match(/\S+/g))
      const { ids, refused } = yield* repairAll(listing(query, Number(form.get("at"))), ({ id, key }) =>
        keys.has(key) ? repair(id) : Effect.succeed(false)
      )
      const left = keys.size - ids.length - refused.length
      const words = [
        `${done} ${counted(ids.length, "run")} with ${filtersInWords(filtersIn(query))}.`,
        refused.length > 0 && `Refused ${refused.length}.`,
        left > 0 && `${left} needed nothing done, or had changed since they were shown.`
      ]
      const reasons = refused.map(({ id, message }) => paragraph(withRunLinks(message, [id])))
      return {
        isDone: ids.length > 0,
        isPartial: refused.length > 0,
        words: words.filter(Boolean).join(" "),
        details: [
          refused.length > 0 &&
            section(
              "refused",
              "Refused",
              folded(reasons, shown, (some) => some),
              "failed"
            ),
          ids.length > 0 &&
            section(
              "changed",
              done,
              folded(ids, shown, (some) => some.map((id) => paragraph(runLink(id))))
            )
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
      "Each activity that waits out a backoff is tried at once, which uses up one of its retries. A parked run is given another try.",
    statuses: ["running", "parked"],
    repair: Runs.retryNow
  }),
  "resume-all": toAction({
    verb: "Resume",
    done: "Resumed",
    effect:
      "Each goes on from the step that failed, with fresh retries, and a child goes on with its parent. One for which that is not safe is refused.",
    statuses: ["failed"],
    repair: (id) => Effect.as(Runs.resume(id), true)
  })
}
