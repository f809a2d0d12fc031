// The front page: what needs attention, and the runs that match some filters.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { lastFailureOf, nameOfRun, utc } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { failedStatuses } from "../runtime/contract/failures.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import * as Runs from "../runtime/Runs.ts"
import { attention } from "./attention.ts"
import { asMeant, filterForm, filtersIn, toEndOptions, toListOptions } from "./filters.ts"
import { type Content, type Html, markup } from "./html.ts"
import { onBadInput, type Page, type PageRequest, type Read, type Reading } from "./layout.ts"
import { address, button, link, type Query, runLink, runsLink } from "./links.ts"
import { badge, buttons, paragraph, section, short, table } from "./parts.ts"
import { mayResumeSome } from "./resumable.ts"

const pageSize = 50

/** A run's status. The badge also marks a run that is retrying, and a failure that has been dismissed. */
export const statusBadge = ({ dismissed, lastFailure, status }: Runs.RunSummary): Content => [
  badge(status === "running" && lastFailure ? "retrying" : status),
  dismissed && markup` ${badge("dismissed")}`
]

/** A link to the runs that have the same failure as this run. */
export const failureLink = (run: Runs.RunSummary): Content => {
  const { lastFailure, ownCode, workflow } = run
  if (lastFailure === undefined) return ownCode && runsLink({ workflow, ownCode }, ownCode)
  return runsLink({ activity: lastFailure.activity, code: lastFailure.code }, lastFailureOf(run))
}

/** Runs as a table. */
export const runsTable = (runs: ReadonlyArray<Runs.RunSummary>, now: number): Content =>
  table(
    ["Id", "Workflow", "Status", "Last failure", "Task list", "Started", "Took"],
    runs.map((run) => ({
      id: `run-${run.key}`,
      cells: [
        runLink(run.id),
        nameOfRun(run),
        statusBadge(run),
        failureLink(run),
        run.taskList,
        short(utc(run.startedAt)),
        short(formatMillis(Math.max(0, (run.endedAt ?? now) - run.startedAt)))
      ]
    })),
    "No run matches."
  )

/**
 * The actions that suit the runs of some filters. Parked runs are retried only on their own, since a parked run may
 * kill its worker.
 */
const bulkButtons = Effect.fnUntraced(function* (filters: URLSearchParams, now: number): Reading<Content> {
  const options = toListOptions(filters, now)
  const has = (statuses: ReadonlyArray<Runs.Status>, more?: Runs.ListOptions): Read<boolean> => {
    const status = statuses.filter((each) => (options.status ?? each) === each)
    if (status.length === 0) return Effect.succeed(false)
    const found = Runs.list({ ...options, ...more, status, limit: 1 })
    return Effect.match(found, { onSuccess: ({ length }) => length > 0, onFailure: () => false })
  }
  const to = (page: string, text: string, more?: Query): Html => button(address(page, more, filters), text)
  const dismissed = options.dismissed ?? false
  const mayEnd = Result.isSuccess(Result.try(() => toEndOptions(filters, now))) && (yield* has(["running", "parked"]))
  return buttons([
    (yield* has(["running"], { failedSince: options.failedSince ?? 0 })) && to("retry-all", "Retry all now"),
    (yield* has(["parked"])) && to("retry-all", "Retry all that are parked", { status: "parked" }),
    (yield* has(["failed"], { dismissed })) &&
      (yield* mayResumeSome({ ...options, dismissed })) &&
      to("resume-all", "Resume all"),
    !dismissed && (yield* has(failedStatuses, { dismissed })) && to("dismiss-all", "Dismiss all"),
    mayEnd && to("cancel-all", "Cancel all"),
    mayEnd && to("terminate-all", "Terminate all")
  ])
})

const listing = Effect.fnUntraced(function* (
  { actions, query }: PageRequest,
  filters: URLSearchParams,
  form: Html
): Reading<Page> {
  const [now, after] = [yield* engineTime, query.get("after") ?? undefined]
  // One run more than a page holds shows whether there is a next page.
  const found = yield* Runs.list({ ...toListOptions(filters, now), after, limit: pageSize + 1 })
  const runs = found.slice(0, pageSize)
  return {
    title: "Runs",
    body: [
      filters.size === 0 && after === undefined && (yield* attention(now, actions)),
      form,
      actions && filters.size > 0 && runs.length > 0 && (yield* bulkButtons(filters, now)),
      section("runs", "", runsTable(runs, now)),
      buttons([
        after !== undefined && link(address("", {}, filters), "Newest runs"),
        found.length > pageSize && link(address("", { after: runs.at(-1)!.key }, filters), "Older runs")
      ])
    ]
  }
})

/**
 * Runs, newest first. With no filter, the problems that need attention come before the runs. A bad filter stays in its
 * form.
 */
export const runsPage = Effect.fnUntraced(function* (request: PageRequest): Reading<Page> {
  const engine = yield* Engine
  const offers = { workflow: yield* engine.workflows, taskList: (yield* engine.taskLists).map(({ name }) => name) }
  const filters = yield* asMeant(filtersIn(request.query))
  const form = filterForm(filters, offers)
  return yield* onBadInput(listing(request, filters, form), (message) =>
    Effect.succeed<Page>({ title: "Bad filter", status: 400, live: false, body: [form, paragraph(message)] })
  )
})
