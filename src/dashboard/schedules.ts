// The page about schedules.
import * as Effect from "effect/Effect"
import { inZone } from "../diagnosis/narrate.ts"
import { skipReasons } from "../diagnosis/schedules.ts"
import { counted } from "../internal/text.ts"
import type { Unreadable } from "../runtime/contract/ownRuns.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { describeTicks } from "../runtime/cron/plan.ts"
import type { SkippedTicks } from "../runtime/cron/skips.ts"
import { schedulePrefix } from "../runtime/model/ownRuns.ts"
import { describeSchedule, type Description, scheduleNames, sizeOfPending } from "../runtime/schedules/describe.ts"
import { type Content, markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { address, button, idFor, link, runLink, runsLink } from "./links.ts"
import { ago, badge, buttons, section, short, table } from "./parts.ts"
import { statusBadge } from "./runs.ts"

const pageSize = 50

/** How many spans of skipped ticks are shown for each schedule. */
const shownSpans = 10

const line = (content: Content): Content => markup`<div class="muted">${content}</div>`

const local = (time: number, timeZone: string): Content => short(inZone(time, timeZone))

const why = (name: string): Content => short(runLink(schedulePrefix + name, "Why?"))

const nextTick = (schedule: Description, now: number): Content => {
  const { behind, failure, finished, movesTo, name, nextTickAt, overdue, paused, timeZone } = schedule
  if (schedule.stopped) return markup`<span class="badge failed">stopped</span> ${why(name)}`
  if (overdue)
    return markup`${paused && badge("paused")} ${badge("overdue")} ${local(nextTickAt, timeZone)} ${ago(nextTickAt, now)} ${why(name)}`
  const next = paused || finished ? badge(paused ? "paused" : "finished") : local(nextTickAt, timeZone)
  return [next, (behind || failure !== undefined || movesTo !== undefined) && markup` ${why(name)}`]
}

const stillToStart = ({ failure, held, pending: { backfill, ticks, triggered }, waitsFor }: Description): Content => [
  ticks > 0 && line([`${counted(ticks, "tick")} to start`, waitsFor && markup`, after ${runLink(waitsFor)}`]),
  triggered.length > 0 && line(`${counted(triggered.length, "triggered run")} to start`),
  backfill > 0 && line(`${counted(backfill, "tick")} to backfill${held ? `, ${held} held by the pause` : ""}`),
  failure && line(`Cannot start ${failure.id}. ${failure.message}`)
]

const spanLine = ({ count, from, reason, to }: SkippedTicks, timeZone: string): Content =>
  line([local(from, timeZone), count > 1 && markup` to ${local(to, timeZone)} (${count})`, `: ${skipReasons[reason]}`])

const skippedTicks = ({ keepsSkipping, name, skipped: { count, latest }, timeZone }: Description): Content =>
  count > 0 && [
    markup`<details><summary class="short">${counted(count, "tick")}</summary>${latest
      .slice(-shownSpans)
      .reverse()
      .map((span) => spanLine(span, timeZone))}</details>`,
    keepsSkipping && markup`<span class="badge overdue">keeps skipping</span> ${why(name)}`
  ]

const timesOf = (schedule: Description): Content => [
  `${describeTicks(schedule)} (${schedule.timeZone})`,
  schedule.from !== undefined && line(["from ", local(schedule.from, schedule.timeZone)]),
  schedule.until !== undefined && line(["until ", local(schedule.until, schedule.timeZone)])
]

const cellsOf = (schedule: Description | Unreadable, now: number): Array<Content> => {
  const { name } = schedule
  if ("unreadable" in schedule) return [runLink(schedulePrefix + name, name), badge("encrypted")]
  const { lastRun, paused, pending, workflow } = schedule
  return [
    runsLink({ idPrefix: `${name}@` }, name),
    workflow,
    timesOf(schedule),
    [nextTick(schedule, now), stillToStart(schedule)],
    skippedTicks(schedule),
    lastRun && markup`${runLink(lastRun.id)} ${statusBadge(lastRun)}`,
    [
      button(address(paused ? "unpause" : "pause", { name }), paused ? "Unpause" : "Pause"),
      button(address("trigger", { name }), "Trigger"),
      sizeOfPending(pending) > 0 && button(address("skip", { name }), "Skip pending")
    ]
  ]
}

/** Schedules as a table. */
export const schedulesTable = (all: ReadonlyArray<Description | Unreadable>, now: number, actions: boolean): Content =>
  table(
    ["Name", "Workflow", "Ticks", "Next tick", "Skipped", "Last run", ...(actions ? ["Actions"] : [])],
    all.map((schedule) => ({ id: idFor(schedule.name), cells: cellsOf(schedule, now) })),
    "There are none."
  )

/** The schedules by name, with their next tick, their skipped ticks and their last run. */
export const schedulesPage = Effect.fnUntraced(function* ({ actions, query }: PageRequest): Reading<Page> {
  const [part, after] = [query.get("name")?.trim() ?? "", query.get("after") ?? ""]
  const all = yield* scheduleNames
  const names = all.filter((name) => name.includes(part) && name > after)
  const found = yield* Effect.forEach(names.slice(0, pageSize), describeSchedule, { concurrency: 10 })
  const search = markup`<form id="filters" autocomplete="off"><label>Name contains<input name="name" value="${part}"></label><button>Filter</button></form>`
  return {
    title: "Schedules",
    body: [
      (all.length > pageSize || part !== "") && search,
      section(
        "schedules",
        "",
        schedulesTable(
          found.flatMap((each) => each ?? []),
          yield* engineTime,
          actions
        )
      ),
      buttons([
        names.length > pageSize && link(address("schedules", { after: names[pageSize - 1]! }, query), "More schedules")
      ])
    ]
  }
})
