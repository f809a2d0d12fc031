// The front page: what needs attention, and the runs that match some filters.
import * as Effect from "effect/Effect"
import { lastFailureOf, nameOfRun, utc } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import * as Runs from "../runtime/Runs.ts"
import { attention } from "./attention.ts"
import { filterForm, filtersIn, toListOptions } from "./filters.ts"
import type { Content, Html } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { address, button, link, runLink, runsLink } from "./links.ts"
import { badge, buttons, section, short, table } from "./parts.ts"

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

/** The repairs that suit the runs of some filters. */
const repairs = (filters: URLSearchParams): Content => {
  const status = filters.get("status")
  return buttons([
    (status === null || status === "running" || status === "parked") &&
      button(address("retry-all", {}, filters), "Retry all now"),
    (status === null || status === "failed") && button(address("resume-all", {}, filters), "Resume all")
  ])
}

/** Runs, newest first. With no filter, what needs attention comes before them. */
export const runsPage = Effect.fnUntraced(function* ({ actions, query }: PageRequest): Reading<Page> {
  const [engine, now, filters] = [yield* Engine, yield* engineTime, filtersIn(query)]
  const after = query.get("after") ?? undefined
  // One more than a page says whether there is another.
  const found = yield* Runs.list({ ...toListOptions(filters, now), after, limit: pageSize + 1 })
  const runs = found.slice(0, pageSize)
  const offers = { workflow: yield* engine.workflows, taskList: (yield* engine.taskLists).map(({ name }) => name) }
  return {
    title: "Runs",
    body: [
      filters.size === 0 && after === undefined && (yield* attention(now, actions)),
      filterForm(filters, offers),
      actions && filters.size > 0 && runs.length > 0 && repairs(filters),
      section("runs", "", runsTable(runs, now)),
      buttons([
        after !== undefined && link(address("", {}, filters), "Newest runs"),
        found.length > pageSize && link(address("", { after: runs.at(-1)!.key }, filters), "Older runs")
      ])
    ]
  }
})
