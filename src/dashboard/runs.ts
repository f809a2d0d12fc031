// The front page: what needs attention, and the runs that match some filters.
import * as Effect from "effect/Effect"
import { lastFailureOf, nameOfRun, utc } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import * as Runs from "../runtime/Runs.ts"
import { attention } from "./attention.ts"
import { asMeant, filterForm, filtersIn, toListOptions } from "./filters.ts"
import type { Content, Html } from "./html.ts"
import { onBadInput, type Page, type PageRequest, type Reading } from "./layout.ts"
import { address, button, link, runLink, runsLink } from "./links.ts"
import { badge, buttons, paragraph, section, short, table } from "./parts.ts"

const pageSize = 50

/** A run's status, which tells one that is retrying from one that is getting on. */
export const statusBadge = ({ lastFailure, status }: Runs.RunSummary): Html =>
  badge(status === "running" && lastFailure ? "retrying" : status)

/** A link to the runs that have the same failure as this one. */
export const failureLink = (run: Runs.RunSummary): Content =>
  run.lastFailure && runsLink({ activity: run.lastFailure.activity, code: run.lastFailure.code }, lastFailureOf(run))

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

/** The repairs that suit the runs of some filters. Parked runs are retried only on their own, since one may kill its worker. */
const repairs = (filters: URLSearchParams, runs: ReadonlyArray<Runs.RunSummary>): Content => {
  const mayHave = (...statuses: ReadonlyArray<string>): boolean =>
    statuses.some((status) => (filters.get("status") ?? status) === status)
  return buttons([
    mayHave("running", "retrying") && button(address("retry-all", {}, filters), "Retry all now"),
    runs.some(({ status }) => status === "parked") &&
      button(address("retry-all", { status: "parked" }, filters), "Retry all that are parked"),
    mayHave("failed") && button(address("resume-all", {}, filters), "Resume all")
  ])
}

const listing = Effect.fnUntraced(function* (
  { actions, query }: PageRequest,
  filters: URLSearchParams,
  form: Html
): Reading<Page> {
  const [now, after] = [yield* engineTime, query.get("after") ?? undefined]
  // One more than a page says whether there is another.
  const found = yield* Runs.list({ ...toListOptions(filters, now), after, limit: pageSize + 1 })
  const runs = found.slice(0, pageSize)
  return {
    title: "Runs",
    body: [
      filters.size === 0 && after === undefined && (yield* attention(now, actions)),
      form,
      actions && filters.size > 0 && runs.length > 0 && repairs(filters, runs),
      section("runs", "", runsTable(runs, now)),
      buttons([
        after !== undefined && link(address("", {}, filters), "Newest runs"),
        found.length > pageSize && link(address("", { after: runs.at(-1)!.key }, filters), "Older runs")
      ])
    ]
  }
})

/** Runs, newest first. With no filter, what needs attention comes before them. A bad filter stays in its form. */
export const runsPage = Effect.fnUntraced(function* (request: PageRequest): Reading<Page> {
  const engine = yield* Engine
  const offers = { workflow: yield* engine.workflows, taskList: (yield* engine.taskLists).map(({ name }) => name) }
  const filters = yield* asMeant(filtersIn(request.query))
  const form = filterForm(filters, offers)
  return yield* onBadInput(listing(request, filters, form), (message) =>
    Effect.succeed<Page>({ title: "Bad filter", status: 400, live: false, body: [form, paragraph(message)] })
  )
})
