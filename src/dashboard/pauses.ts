// The pauses of task lists and of their activities: as a table, and the actions that begin and end a pause.
import * as Effect from "effect/Effect"
import { effectOfPause } from "../diagnosis/attention.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { anyHandler, type TaskListDescription } from "../runtime/contract/views.ts"
import { isOwnActivity } from "../runtime/model/ownRuns.ts"
import * as TaskList from "../runtime/TaskList.ts"
import type { Action } from "./action.ts"
import { type Content, markup } from "./html.ts"
import { address, button, idFor, link, taskListAddress } from "./links.ts"
import { section, table, timeAgo } from "./parts.ts"
import { doneIf } from "./report.ts"

/** A table of the pauses of some task lists, or nothing if no list is paused. */
export const pausesTable = (lists: ReadonlyArray<TaskListDescription>, now: number, actions: boolean): Content => {
  const rows = lists.flatMap((list) =>
    list.pauses.map((pause) => {
      const { activity, since, taskList: name } = pause
      return {
        id: idFor("pause", name, activity ?? ""),
        cells: [
          link(taskListAddress(name), name),
          activity ?? markup`<span class="muted">all</span>`,
          timeAgo(since, now),
          effectOfPause(list, pause),
          button(address("unpause-list", { name, ...(activity && { activity }) }), "Unpause")
        ]
      }
    })
  )
  return table(["Task list", "Activity", "Since", "Effect", ...(actions ? ["Repair"] : [])], rows)
}

const subject = (name: string, activity: string | undefined): string =>
  activity === undefined ? `Task list "${name}"` : `Activity "${activity}" on task list "${name}"`

const activitiesOn = ({ waiting, workers }: TaskListDescription): Array<string> => {
  const queued = waiting.flatMap(({ kind, name }) => (kind === "activity" ? name : []))
  const all = new Set([...workers.flatMap(({ activities }) => activities), ...queued])
  return [...all].filter((name) => name !== anyHandler && !isOwnActivity(name)).sort()
}

const pausesNow = (list: TaskListDescription, now: number): Content =>
  list.pauses.length > 0 && section("pauses", "Paused now", pausesTable([list], now, false))

const back = (query: URLSearchParams): string => taskListAddress(query.get("name") ?? "")

const pause: Action = {
  back,
  preview: Effect.fnUntraced(function* (query, form) {
    const list = yield* TaskList.describe(query.get("name") ?? "")
    return {
      title: `Pause: ${list.name}`,
      effect:
        "No attempt starts until it is unpaused. Attempts that run go on, and so do bodies and schedules. " +
        "scheduleToClose and a run's timeout run on meanwhile.",
      confirm: "Pause",
      fields: markup`<label>Activity; empty for the whole list<input name="activity" list="activities" size="30" value="${form.get("activity") ?? ""}"></label>
        <datalist id="activities">${activitiesOn(list).map((name) => markup`<option value="${name}">`)}</datalist>`,
      touches: pausesNow(list, yield* engineTime),
      shown: {}
    }
  }),
  perform: Effect.fnUntraced(function* (query, { form }) {
    const [name, typed] = [query.get("name") ?? "", form.get("activity") ?? ""]
    const list = yield* TaskList.describe(name)
    const activity = (activitiesOn(list).includes(typed) ? typed : typed.trim()) || undefined
    const isNew = yield* TaskList.pause(name, { activity })
    const effect = effectOfPause(list, { taskList: name, activity })
    return {
      verdict: "done",
      words: `${subject(name, activity)} ${isNew ? "is paused" : "was paused already"}. ${effect}`
    }
  })
}

const unpause: Action = {
  back,
  preview: Effect.fnUntraced(function* (query) {
    const [list, activity] = [yield* TaskList.describe(query.get("name") ?? ""), query.get("activity") ?? undefined]
    const own = list.pauses.find((each) => each.activity === activity)
    const others = list.pauses.length > 1 ? " The other pauses stay." : ""
    return {
      title: `Unpause: ${activity ?? list.name}`,
      effect: `${subject(list.name, activity)} ${own ? `goes on.${others}` : "is not paused."}`,
      confirm: own !== undefined && "Unpause",
      touches: pausesNow(list, yield* engineTime),
      shown: { since: own?.since ?? "" }
    }
  }),
  perform: Effect.fnUntraced(function* (query, { shown }) {
    const [name, activity] = [query.get("name") ?? "", query.get("activity") ?? undefined]
    const own = (yield* TaskList.describe(name)).pauses.find((each) => each.activity === activity)
    const what = subject(name, activity)
    if (own !== undefined && String(own.since) !== shown.get("since"))
      return { verdict: "notDone", words: `${what} has been paused anew since it was shown, and stays so.` }
    return doneIf(yield* TaskList.unpause(name, { activity }), `${what} is unpaused.`, `${what} was not paused.`)
  })
}

/** The actions on a task list, by their pages. */
export const pauseActions: Readonly<Record<string, Action>> = { "pause-list": pause, "unpause-list": unpause }
