// The actions that cancel or terminate: one run, or all runs of a filter.
import * as Effect from "effect/Effect"
import { counted, oneLine } from "../internal/text.ts"
import { settleAll } from "../runtime/contract/repairAll.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { isOwnRun, scheduleOf } from "../runtime/model/ownRuns.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action } from "./action.ts"
import { backToListing, bulkReport, mostListed, touchedRuns } from "./bulk.ts"
import { filtersIn, filtersInWords, toEndOptions } from "./filters.ts"
import { markup } from "./html.ts"
import { doneIf } from "./report.ts"
import { isOpen, type RunAction } from "./runAction.ts"

const endings = {
  cancel: {
    name: "Cancel",
    effect: "is interrupted, with its activities and children. Its finalizers and its compensation run.",
    ofOne: "is being cancelled",
    ofMany: "Cancelling"
  },
  terminate: {
    name: "Terminate",
    effect:
      "ends at once, with its activities and the children that are not detached. No finalizer or compensation runs, and it cannot be resumed.",
    ofOne: "is terminated",
    ofMany: "Terminated"
  }
} as const
type Verb = keyof typeof endings

const whileParked = "so this may wait for code that can carry it on. Terminate ends it now, and undoes nothing."

const noteField = markup`<label>A note for the history, if you like<input name="note" size="36"></label>`

const end = (verb: Verb, { id, key }: Pick<Runs.RunSummary, "id" | "key">, form: URLSearchParams) =>
  Engine.use((engine) => engine[verb](id, oneLine(form.get("note") ?? "") || undefined, key))

/** Ends one run. */
export const endOne = (verb: Verb): RunAction => ({
  name: endings[verb].name,
  suits: isOpen,
  preview: (run) =>
    Effect.succeed({
      effect: [
        `The run ${endings[verb].effect}`,
        verb === "cancel" && run.status === "parked" && ` It is parked, ${whileParked}`,
        scheduleOf(run) !== undefined &&
          markup` <b>This is a schedule's own run, so ending it removes the schedule.</b>`
      ],
      fields: noteField
    }),
  perform: (run, { form }) =>
    Effect.map(end(verb, run, form), (isDone) =>
      doneIf(isDone, `Run "${run.id}" ${endings[verb].ofOne}.`, `Run "${run.id}" had ended already.`)
    )
})

/**
 * Ends the runs of a filter that its preview has listed. If the runs were too many to list, it ends no run that has
 * started since the preview.
 */
export const endAll = (verb: Verb): Action => ({
  back: backToListing,
  preview: Effect.fnUntraced(function* (query) {
    const [filters, at] = [filtersIn(query), yield* engineTime]
    const listing = toEndOptions(filters, at)
    const found = yield* Runs.list({ ...listing, limit: mostListed })
    const [runs, isWhole] = [found.filter((run) => !isOwnRun(run)), found.length < mostListed]
    const count = isWhole ? runs.length : (yield* Runs.count(listing)) - (found.length - runs.length)
    const title = `${endings[verb].name} ${isWhole ? "" : "about "}${counted(count, "run")}`
    const parked = runs.filter(({ status }) => status === "parked").length
    const remarks = [
      count > 0 ? `Each ${endings[verb].effect}` : "It finds no run to end.",
      verb === "cancel" && parked > 0 && `${counted(parked, "of them is", "of them are")} parked, ${whileParked}`,
      runs.length < found.length && "The own runs of schedules and watches are left out.",
      !isWhole && "Only the newest are listed. It ends all that have started by now, and match when you confirm."
    ]
    return {
      title,
      effect: [filtersInWords(filters), ...remarks].filter(Boolean).join(" "),
      confirm: count > 0 && title,
      fields: noteField,
      touches: touchedRuns(runs, at),
      shown: { at, count, ...(isWhole ? { runs: runs.map(({ key }) => key).join(" ") } : { newest: found[0]!.key }) }
    }
  }),
  perform: Effect.fnUntraced(function* (query, { form, shown }) {
    const [keys, newest] = [new Set(shown.get("runs")?.split(" ")), shown.get("newest") ?? ""]
    const ended = yield* settleAll(toEndOptions(filtersIn(query), Number(shown.get("at"))), (run) =>
      keys.has(run.key) || run.key <= newest ? end(verb, run, form) : Effect.succeed(false)
    )
    return bulkReport(endings[verb].ofMany, query, ended, { shown: Number(shown.get("count")) })
  })
})
