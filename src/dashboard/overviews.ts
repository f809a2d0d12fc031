// The pages about task lists, retries and schedules.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { readContext } from "../diagnosis/DiagnosisContext.ts"
import { utc } from "../diagnosis/narrate.ts"
import { attemptsIn, failuresIn, leadingCode } from "../diagnosis/rates.ts"
import { explainTaskList } from "../diagnosis/taskList.ts"
import { formatMillis } from "../internal/duration.ts"
import { counted, quoted } from "../internal/text.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { type Tally, tallyWindow } from "../runtime/contract/views.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Schedules from "../runtime/Schedules.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { type Html, markup, runLink, table } from "./html.ts"
import { badge, findingCards, legend, type Page } from "./layout.ts"

/** Each task list with its workers, its backlog and its findings. */
export const taskListsPage: Effect.Effect<Page, StoreError, Engine> = Effect.gen(function* () {
  const [lists, context] = [yield* TaskList.list, yield* readContext]
  const now = yield* Clock.currentTimeMillis
  const sections = lists.map((list) => {
    const workers = list.workers.map(({ activities, identity, lastSeenAt, slots, slotsInUse, workflows }) => [
      identity,
      slots === 0 ? "unknown" : `${slotsInUse} of ${slots}`,
      `${formatMillis(Math.max(0, now - lastSeenAt))} ago`,
      quoted([...new Set([...workflows, ...activities])], 6)
    ])
    const waiting = list.waiting.map(({ kind, limited, name, oldestAge, size }) => [
      name,
      limited ? `${kind}, with a limit` : kind,
      size,
      formatMillis(oldestAge)
    ])
    return markup`<section><h2>${list.name}</h2>
      <p>A backlog of ${list.backlog}. In the last minute ${counted(list.arrivalsPerMinute, "task")} arrived and ${list.completionsPerMinute} finished.</p>
      ${findingCards(explainTaskList(list, context, now))}
      ${table(["Worker", "Slots in use", "Last seen", "Handlers"], workers, "It has no worker.")}
      ${waiting.length > 0 && markup`<br>${table(["Waiting", "Kind", "Number", "Oldest"], waiting, "")}`}</section>`
  })
  return {
    title: "Task lists",
    body: sections.length > 0 ? sections : markup`<p class="muted">No task list has a worker or work.</p>`
  }
})

const [width, height, left] = [1300, 90, 50]

/** A chart with a bar for each minute. It starts at `first`, or half an hour ago if that is earlier. */
const rateChart = (tallies: ReadonlyArray<Tally>, first: number, now: number): Html => {
  const minutes = [...Map.groupBy(tallies, ({ minute }) => minute)]
  const begin = Math.min(first, now - 30 * 60_000)
  const perMinute = (width - left) / ((now - begin) / 60_000 + 1)
  const most = Math.max(...minutes.map(([, own]) => attemptsIn(own)))
  const bars = minutes.map(([minute, own]) => {
    const x = left + ((minute - begin) / 60_000) * perMinute
    const block = (kind: string, count: number): Html => {
      const size = (count / most) * (height - 6)
      return markup`<rect class="${kind}" x="${x}" y="${height - size}" width="${0.8 * perMinute}" height="${size}"/>`
    }
    return markup`<g>${block("succeeded", attemptsIn(own))}${block("failed", failuresIn(own))}<title>${utc(minute)}: ${failuresIn(own)} of ${attemptsIn(own)} failed</title></g>`
  })
  return markup`<svg class="picture" role="img" aria-label="Attempts per minute" viewBox="0 0 ${width} ${height + 18}">
    <line x1="${left}" x2="${width}" y1="${height}" y2="${height}"/><line x1="${left}" x2="${width}" y1="6" y2="6"/>${bars}
    <text class="muted" x="${left - 6}" y="10" text-anchor="end">${most}</text><text class="muted" x="${left - 6}" y="${height}" text-anchor="end">0</text>
    <text class="muted" x="${left}" y="${height + 15}">${utc(begin)}</text><text class="muted" x="${width}" y="${height + 15}" text-anchor="end">now</text></svg>`
}

/** Attempts and failures per minute, for each activity. Those with the most failures come first. */
export const retriesPage: Effect.Effect<Page, StoreError, Engine> = Effect.gen(function* () {
  const [tallies, now] = [yield* TaskList.tallies(), yield* Clock.currentTimeMillis]
  const byActivity = [...Map.groupBy(tallies, ({ activity }) => activity)].sort(
    (a, b) => failuresIn(b[1]) - failuresIn(a[1])
  )
  const sections = byActivity.map(([activity, own]) => {
    const [attempts, failures, leading] = [attemptsIn(own), failuresIn(own), leadingCode(own)]
    return markup`<section><h2>${activity}</h2>
      <p>${failures} of ${counted(attempts, "attempt")} failed (${Math.round((100 * failures) / attempts)}%)${leading && `, ${leading[1]} with ${leading[0]}`}.</p>
      ${rateChart(own, tallies[0]!.minute, now)}</section>`
  })
  const intro = markup`<p class="muted">${sections.length > 0 ? "Attempts per minute" : "No attempt has ended"} in the last ${formatMillis(tallyWindow)}.</p>`
  return {
    title: "Retries",
    body: [intro, sections, sections.length > 0 && legend({ succeeded: "succeeded", failed: "failed" })]
  }
})

/** The schedules, with their next tick and their last run. */
export const schedulesPage: Effect.Effect<Page, StoreError | WorkflowError, Engine> = Effect.map(
  Schedules.list,
  (all) => {
    const rows = all.map(({ cron, lastRun, name, nextTickAt, paused, timeZone, workflow }) => [
      name,
      workflow,
      `${cron} (${timeZone})`,
      paused ? "paused" : utc(nextTickAt),
      lastRun && markup`${runLink(lastRun.id)} ${badge(lastRun.status)}`
    ])
    return {
      title: "Schedules",
      body: markup`<section>${table(["Name", "Workflow", "Cron", "Next tick", "Last run"], rows, "There are none.")}</section>`
    }
  }
)
