// The pages about runs.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Diagnosis from "../diagnosis/Diagnosis.ts"
import { nameOfRun, precedenceOf, narrator, utc, waitingFor } from "../diagnosis/narrate.ts"
import { lanesOf } from "../diagnosis/timeline.ts"
import { formatMillis, toMillis } from "../internal/duration.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { statuses } from "../runtime/contract/views.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import { type Html, link, markup, runLink, table } from "./html.ts"
import { badge, findingCards, type Page } from "./layout.ts"
import { timelinePicture } from "./timelinePicture.ts"

type Query = Readonly<Record<string, string | undefined>>

const pageSize = 50
const maxLines = 300

const choice = (label: string, name: string, options: ReadonlyArray<string>, query: Query): Html =>
  markup`<label>${label}<select name="${name}"><option value="">any</option>${options.map((option) =>
    option === query[name] ? markup`<option selected>${option}</option>` : markup`<option>${option}</option>`
  )}</select></label>`

const field = (label: string, name: string, query: Query): Html =>
  markup`<label>${label}<input name="${name}" value="${query[name]}"></label>`

/** Runs, newest first, with filters. */
export const runsPage = Effect.fnUntraced(function* (query: Query): Effect.fn.Return<Page, StoreError, Engine> {
  const { after, idPrefix, status, within, workflow } = query
  const now = yield* Clock.currentTimeMillis
  const age = toMillis(within)
  const since = age === undefined ? undefined : Math.max(0, now - age)
  const runs = yield* Runs.list({
    after,
    idPrefix,
    since,
    workflow,
    status: status as Runs.Status | undefined,
    limit: pageSize
  })
  const rows = runs.map((run) => [
    runLink(run.id),
    nameOfRun(run),
    badge(run.status),
    run.taskList,
    utc(run.startedAt),
    formatMillis((run.endedAt ?? now) - run.startedAt)
  ])
  return {
    title: "Runs",
    controls: markup`<form>${choice("Status", "status", statuses, query)}${field("Workflow", "workflow", query)}
      ${field("Id starts with", "idPrefix", query)}${choice("Started within", "within", ["1 hour", "1 day", "7 days"], query)}<button>Filter</button></form>`,
    body: markup`<section>${table(["Id", "Workflow", "Status", "Task list", "Started", "Took"], rows, "No run matches.")}</section>
      ${runs.length === pageSize && markup`<a href="${link("/", { ...query, after: runs.at(-1)!.key })}">Older runs</a>`}`
  }
})

/** One run: its timeline, with the findings beside it. */
export const runPage = Effect.fnUntraced(function* ({ id = "" }: Query): Effect.fn.Return<Page, WorkflowError, Engine> {
  const [run, events, findings] = [yield* Runs.describe(id), yield* Runs.history(id), yield* Diagnosis.ofRun(id)]
  const now = yield* Clock.currentTimeMillis
  const end = run.endedAt ?? now
  const waits = waitingFor(run, now)
  const story = events.flatMap(narrator(run))
  const lines = story
    .slice(-maxLines)
    .map(({ at, what, who }) => [`+${formatMillis(Math.max(0, at - run.startedAt))}`, who, what])
  return {
    title: id,
    body: markup`<p>${badge(run.status)} ${nameOfRun(run)} on ${run.taskList}${precedenceOf(run)}, started ${utc(run.startedAt)},
      ${run.endedAt === undefined ? "going for" : "took"} ${formatMillis(end - run.startedAt)}${run.parent !== undefined && markup`, child of ${runLink(run.parent)}`}</p>
      <div class="columns"><div>
        <section><h2>Timeline</h2>${timelinePicture(lanesOf(run, events, now), events, run.startedAt, end)}</section>
        <section class="story"><h2>${story.length > lines.length ? `The last ${lines.length} events` : "Events"}</h2>${table(["Time", "Step", "What happened"], lines, "")}</section>
      </div><aside>
        <section><h2>Findings</h2>${findings.length === 0 ? markup`<p class="muted">None.</p>` : findingCards(findings)}</section>
        ${waits.length > 0 && markup`<section><h2>Waiting for</h2>${waits.slice(0, 20).map((wait) => markup`<p>${wait}</p>`)}${waits.length > 20 && `and ${waits.length - 20} more`}</section>`}
      </aside></div>`
  }
})
