// The page about schedules.
import * as Effect from "effect/Effect"
import { utc } from "../diagnosis/narrate.ts"
import { engineTime } from "../runtime/contract/time.ts"
import {
  describeSchedule,
  type Description,
  type EncryptedSchedule,
  overdueAfter,
  scheduleNames
} from "../runtime/schedules/describe.ts"
import { prefix } from "../runtime/schedules/ticker.ts"
import { type Content, markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { address, button, link, runLink, runsLink } from "./links.ts"
import { badge, buttons, idFor, section, short, table, timeAgo } from "./parts.ts"
import { statusBadge } from "./runs.ts"

const pageSize = 50

const nextTick = ({ name, nextTickAt, overdue, paused }: Description, now: number): Content => {
  if (paused) return badge("paused")
  if (overdue) return markup`${badge("overdue")} ${timeAgo(nextTickAt, now)} ${short(runLink(prefix + name, "Why?"))}`
  return [short(utc(nextTickAt)), nextTickAt < now - overdueAfter && " (waits for the run before)"]
}

const cellsOf = (schedule: Description | EncryptedSchedule, now: number): Array<Content> => {
  const { name } = schedule
  if ("encrypted" in schedule) return [runLink(prefix + name, name), badge("encrypted")]
  const { cron, lastRun, paused, timeZone, workflow } = schedule
  return [
    runsLink({ idPrefix: `${name}@` }, name),
    workflow,
    `${cron} (${timeZone})`,
    nextTick(schedule, now),
    lastRun && markup`${runLink(lastRun.id)} ${statusBadge(lastRun)}`,
    [
      button(address(paused ? "unpause" : "pause", { name }), paused ? "Unpause" : "Pause"),
      button(address("trigger", { name }), "Trigger")
    ]
  ]
}

/** Schedules as a table. */
export const schedulesTable = (
  all: ReadonlyArray<Description | EncryptedSchedule>,
  now: number,
  actions: boolean
): Content =>
  table(
    ["Name", "Workflow", "Cron", "Next tick", "Last run", ...(actions ? ["Actions"] : [])],
    all.map((schedule) => ({ id: idFor(schedule.name), cells: cellsOf(schedule, now) })),
    "There are none."
  )

/** The schedules by name, with their next tick and their last run. */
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
