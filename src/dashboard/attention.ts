// The problems that the front page shows first.
import * as Effect from "effect/Effect"
import { doubtfulSchedules, mostCounted, parkedRuns } from "../diagnosis/attention.ts"
import { ofDeadlocks } from "../diagnosis/deadlock.ts"
import { nameOfRun } from "../diagnosis/narrate.ts"
import { ofOutboxes } from "../diagnosis/outboxes.ts"
import { ofSchedules, readSchedules } from "../diagnosis/schedules.ts"
import { ofStuckWatches } from "../diagnosis/stuckWatches.ts"
import { ofUnreported } from "../diagnosis/transfers.ts"
import { counted } from "../internal/text.ts"
import type { FailingActivity, FailingWorkflow, RunSummary, TaskListDescription } from "../runtime/contract/views.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { schedulePrefix } from "../runtime/model/ownRuns.ts"
import * as Runs from "../runtime/Runs.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { backlogHead, behindRows, unservedRows } from "./backlogs.ts"
import { failuresTable, lookInto } from "./failures.ts"
import { unservedHooks } from "./hooks.ts"
import { type Content, markup } from "./html.ts"
import type { Read, Reading } from "./layout.ts"
import { heldLinesCard } from "./lines.ts"
import { address, idFor, link, runLink, runsLink, withRunLinks } from "./links.ts"
import { folded, note, type Row, section, short, table, timeAgo } from "./parts.ts"
import { pausesTable } from "./pauses.ts"

const shown = 10

/** The most schedules that are read. Each schedule has to be read to tell whether it is overdue. */
const mostSchedules = 50

const alert = (id: string, heading: string, head: ReadonlyArray<string>, rows: ReadonlyArray<Row>): Content =>
  rows.length > 0 &&
  section(
    id,
    heading,
    folded(rows, shown, (some) => table(head, some)),
    "parked"
  )

const parkedRows = (parked: ReadonlyArray<RunSummary>): Array<Row> =>
  Array.from(
    Map.groupBy(parked, ({ workflow }) => workflow),
    ([workflow, runs]) => {
      const count = `${parked.length === mostCounted ? "at least " : ""}${counted(runs.length, "run")}`
      return {
        id: idFor("parked", workflow),
        cells: [nameOfRun(runs[0]!), short(runsLink({ status: "parked", workflow }, count)), runLink(runs[0]!.id)]
      }
    }
  )

/** The schedules that are overdue, keep skipping, fall behind or fail. */
const troubledSchedules = Effect.fnUntraced(function* (
  lists: ReadonlyArray<TaskListDescription>,
  parked: ReadonlyArray<RunSummary>,
  now: number
) {
  const doubtful = yield* doubtfulSchedules(lists, parked)
  const read = yield* readSchedules(doubtful.slice(0, mostSchedules))
  const found = read.flatMap((each) => ("unreadable" in each ? [] : each))
  const rows = found.flatMap(({ name, nextTickAt, overdue, workflow }) =>
    overdue
      ? {
          id: idFor("overdue", name),
          cells: [runLink(schedulePrefix + name, name), workflow, timeAgo(nextTickAt, now)]
        }
      : []
  )
  const more = Math.max(0, doubtful.length - mostSchedules) + read.length - found.length
  const rest = more > 0 && note(link(address("schedules"), `${counted(more, "more schedule")} may be overdue`))
  const lagging = (yield* ofSchedules()).map(([name, { cause, evidence, runs }]) => ({
    id: idFor(cause, name),
    cells: [runLink(schedulePrefix + name, name), withRunLinks(evidence, runs)]
  }))
  const parts = [
    (rows.length > 0 || more > 0) &&
      section("overdue", "Overdue schedules", [table(["Schedule", "Workflow", "Was due"], rows), rest], "overdue"),
    alert("lagging", "Schedules that skip, fail or fall behind", ["Schedule", "Problem"], lagging)
  ]
  return parts.some(Boolean) && parts
})

/** A part that cannot be read says so, and leaves the other parts in place. */
const orWhyNot = (id: string, heading: string, part: Read<Content>): Read<Content> =>
  Effect.catch(part, ({ message }) => Effect.succeed(section(id, heading, note(`They cannot be read. ${message}`))))

const findingsCard = (id: string, heading: string, findings: Read<ReadonlyArray<Finding>>): Read<Content> => {
  const toRow = ({ evidence, fix, runs }: Finding, index: number): Row => ({
    id: `${id}-${index}`,
    cells: [withRunLinks(evidence, runs), fix]
  })
  return orWhyNot(
    id,
    heading,
    Effect.map(findings, (all) => alert(id, heading, ["Problem", "Fix"], all.map(toRow)))
  )
}

/** All that needs an operator: held and deadlocked lines, failures, pauses, backlogs, parked runs, hooks, stuck outboxes, and watches and schedules in trouble. */
export const attention = Effect.fnUntraced(function* (now: number, actions: boolean): Reading<Content> {
  const [lists, parked] = [yield* TaskList.list, yield* parkedRuns]
  const failures = (id: string, heading: string, read: Read<ReadonlyArray<FailingActivity | FailingWorkflow>>) =>
    read.pipe(
      Effect.flatMap((all) => lookInto(all, actions)),
      Effect.map((all) => all.length > 0 && section(id, heading, failuresTable(all, now, actions), "failed")),
      (part) => orWhyNot(id, heading, part)
    )
  const parts = [
    yield* orWhyNot(
      "lines",
      "Held lines",
      Effect.map(Runs.heldLines, (lines) => heldLinesCard(lines, now))
    ),
    yield* findingsCard("deadlocks", "Deadlocked lines", ofDeadlocks),
    yield* failures("failing", "Failing activities", Runs.failures),
    yield* failures("failed", "Failing workflows", Runs.ownFailures),
    yield* findingsCard("unreported", "Transfers that are not recorded", Effect.succeed(ofUnreported(lists))),
    lists.some(({ pauses }) => pauses.length > 0) &&
      section("paused", "Paused", pausesTable(lists, now, actions), "parked"),
    alert("unserved", "Unserved task lists", backlogHead, yield* unservedRows(lists)),
    alert("behind", "Task lists that fall behind", backlogHead, yield* behindRows(lists)),
    alert("parked", "Parked runs", ["Workflow", "Parked", "Newest"], parkedRows(parked ?? [])),
    yield* orWhyNot(
      "hooks",
      "onEnd handlers",
      Effect.map(Runs.hooks, (hooks) => unservedHooks(hooks, now, actions))
    ),
    yield* findingsCard("outboxes", "Stuck outbox rows", ofOutboxes),
    yield* findingsCard("left", "Watches that leave files", ofStuckWatches),
    yield* orWhyNot("overdue", "Overdue schedules", troubledSchedules(lists, parked ?? [], now))
  ]
  const calm = `Nothing is failing or paused, every task list is served, ${parked ? "no run is parked, " : ""}and no schedule is overdue.`
  return markup`<div id="attention">${parts.some(Boolean) ? parts : section("calm", "", calm, parked && "succeeded")}
    ${parked === undefined && note("This engine lists parked runs as running. A run's own page tells them apart.")}</div>`
})
