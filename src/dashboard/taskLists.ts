// The page about task lists.
import * as Effect from "effect/Effect"
import { readContext } from "../diagnosis/DiagnosisContext.ts"
import { explainTaskList } from "../diagnosis/taskList.ts"
import { formatMillis } from "../internal/duration.ts"
import { counted, quoted } from "../internal/text.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { anyHandler } from "../runtime/contract/views.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { address, button, idFor, runsLink } from "./links.ts"
import { buttons, findingCards, note, section, short, table } from "./parts.ts"
import { pausesTable } from "./pauses.ts"

/** Each task list with its workers, its backlog and its findings. */
export const taskListsPage = Effect.fnUntraced(function* ({ actions, query }: PageRequest): Reading<Page> {
  const [known, context, now] = [yield* TaskList.list, yield* readContext, yield* engineTime]
  const asked = query.get("name")
  const lists =
    asked === null || known.some(({ name }) => name === asked) ? known : [...known, yield* TaskList.describe(asked)]
  const sections = lists.map((list) => {
    const workers = list.workers.map(({ activities, identity, lastSeenAt, slots, slotsInUse, workflows }, index) => ({
      id: idFor(list.name, "worker", identity, String(index)),
      cells: [
        identity,
        short(slots === 0 ? "unknown" : `${slotsInUse} of ${slots}`),
        short(`${formatMillis(Math.max(0, now - lastSeenAt))} ago`),
        [...workflows, ...activities].includes(anyHandler)
          ? "unknown"
          : quoted([...new Set([...workflows, ...activities])], 6)
      ]
    }))
    const backlog =
      list.backlog === 0
        ? "No backlog"
        : markup`A backlog of ${counted(list.backlog, "task")}, in ${runsLink({ waitingOn: list.name }, "these runs")}`
    const waiting = list.waiting.map(({ kind, limited, name, oldestAge, size }) => ({
      id: idFor(list.name, kind, name),
      cells: [name, limited ? `${kind}, with a limit` : kind, size, short(formatMillis(oldestAge))]
    }))
    return section(idFor(list.name), runsLink({ taskList: list.name }, list.name), [
      markup`<p>${backlog}.
        In the last minute ${counted(list.arrivalsPerMinute, "task")} arrived and ${list.completionsPerMinute} finished.</p>`,
      actions && buttons([button(address("pause-list", { name: list.name }), "Pause")]),
      list.pauses.length > 0 && [markup`<h3>Paused</h3>`, pausesTable([list], now, actions)],
      findingCards(explainTaskList(list, context, now).filter(({ cause }) => cause !== "PAUSED")),
      table(["Worker", "Slots in use", "Last seen", "Handlers"], workers, "It has no worker."),
      table(["Waiting", "Kind", "Number", "Oldest"], waiting)
    ])
  })
  return { title: "Task lists", body: sections.length > 0 ? sections : note("No task list has a worker or work.") }
})
