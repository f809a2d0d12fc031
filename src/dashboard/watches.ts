// The page about watches, and the actions on a watch.
import * as Effect from "effect/Effect"
import * as Watches from "../activities/watch/Watches.ts"
import { utc } from "../diagnosis/narrate.ts"
import { statusOf, waitingInWords } from "../diagnosis/watches.ts"
import type { Unreadable } from "../runtime/contract/ownRuns.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { watchPrefix } from "../runtime/model/ownRuns.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import { type Description, describeWatches, watchNames } from "../runtime/watches/describe.ts"
import type { Action } from "./action.ts"
import { type Content, markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { address, button, idFor, link, runLink, runsLink } from "./links.ts"
import { badge, buttons, section, short, table, timeAgo } from "./parts.ts"

const pageSize = 50

const tones = {
  watching: "succeeded",
  paused: "paused",
  failing: "failed",
  overdue: "overdue",
  held: "failed",
  stopped: "failed"
}

const line = (content: Content): Content => markup`<div class="muted">${content}</div>`

const cellsOf = (watch: Description | Unreadable, now: number): Array<Content> => {
  const { name } = watch
  if ("unreadable" in watch)
    return [runLink(watchPrefix + name, name), "", badge("encrypted"), "", "", watch.unreadable]
  const [{ expectedAt, lastError, lastLookAt, path, pattern, paused }, status] = [watch, statusOf(watch, now)]
  return [
    short(runsLink({ idPrefix: `${name}/` }, name)),
    [path, line(pattern)],
    markup`<span class="badge ${tones[status]}">${status}</span> ${(status === "overdue" || status === "held") && short(runLink(watchPrefix + name, "Why?"))}`,
    [
      lastLookAt === undefined ? "never" : timeAgo(lastLookAt, now),
      expectedAt !== undefined && line(["Expects a file by ", short(utc(expectedAt))])
    ],
    waitingInWords(watch).map((words) => markup`<div>${words}</div>`),
    lastError && [lastError.message, line(timeAgo(lastError.at, now))],
    !watch.stopped && button(address(paused ? "unpause-watch" : "pause-watch", { name }), paused ? "Unpause" : "Pause")
  ]
}

const watchesTable = (all: ReadonlyArray<Description | Unreadable>, now: number, actions: boolean): Content =>
  section(
    "watches",
    "",
    table(
      ["Name", "Folder", "Status", "Last good look", "Waiting", "Last error", ...(actions ? ["Actions"] : [])],
      all.map((watch) => ({ id: idFor(watch.name), cells: cellsOf(watch, now) })),
      "There are none."
    )
  )

/** The watches by name, with their last good look, their waiting files and their last error. */
export const watchesPage = Effect.fnUntraced(function* ({ actions, query }: PageRequest): Reading<Page> {
  const [part, after] = [query.get("name")?.trim() ?? "", query.get("after") ?? ""]
  const [all, now] = [yield* watchNames(), yield* engineTime]
  const names = all.filter((name) => name.includes(part) && name > after)
  const search = markup`<form id="filters" autocomplete="off"><label>Name contains<input name="name" value="${part}"></label><button>Filter</button></form>`
  const more =
    names.length > pageSize && link(address("watches", { after: names[pageSize - 1]! }, query), "More watches")
  return {
    title: "Watches",
    body: [
      (all.length > pageSize || part !== "") && search,
      watchesTable(yield* describeWatches(names.slice(0, pageSize), now), now, actions),
      buttons([more])
    ]
  }
})

const toAction = (verb: "Pause" | "Unpause", effect: string, perform: typeof Watches.pause): Action => ({
  back: () => address("watches"),
  preview: Effect.fnUntraced(function* (query) {
    const [name, now] = [query.get("name") ?? "", yield* engineTime]
    const found = yield* describeWatches([name], now)
    if (found.length === 0) return yield* new WorkflowError({ id: watchPrefix + name, reason: { _tag: "NotFound" } })
    return { title: `${verb}: ${name}`, effect, confirm: verb, touches: watchesTable(found, now, false), shown: {} }
  }),
  perform: (query) => {
    const name = query.get("name") ?? ""
    return Effect.as(perform(name), { verdict: "done", words: `Watch "${name}" is ${verb.toLowerCase()}d.` })
  }
})

/** The actions on a watch, by their pages. */
export const watchActions: Readonly<Record<string, Action>> = {
  "pause-watch": toAction(
    "Pause",
    "It does not look at its folder until it is unpaused. The runs of its files go on.",
    Watches.pause
  ),
  "unpause-watch": toAction(
    "Unpause",
    "It looks at its folder now, and takes the files that are ready.",
    Watches.unpause
  )
}
