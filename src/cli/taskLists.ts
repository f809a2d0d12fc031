// `pulse task-lists` and its verbs.
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { utc } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { oneLine } from "../internal/text.ts"
import { anyHandler } from "../runtime/contract/views.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { table } from "./format.ts"
import { name, text } from "./inputs.ts"
import { printResult, withEngine, withReader } from "./root.ts"

const target = { taskList: name("task list"), activity: text("activity", "Only this activity, and not the whole list") }

const subjectOf = ({ activity, taskList }: TaskList.PauseTarget): string =>
  `${activity === undefined ? "the task list" : `the activity "${activity}" on`} "${taskList}"`

/** A line for each pause. */
const pauseLines = (pauses: ReadonlyArray<TaskList.Pause>): Array<string> =>
  pauses.map((pause) => oneLine(`Paused since ${utc(pause.since)}: ${subjectOf(pause)}.`))

/**
 * Whether a live worker or waiting work has these names. Any name can be paused, so only this check reveals a
 * misspelling.
 */
const isInUse = ({ waiting, workers }: TaskList.TaskListDescription, activity: string | undefined): boolean => {
  const names = [...workers.flatMap(({ activities }) => activities), ...waiting.map((work) => work.name)]
  return activity === undefined
    ? workers.length + waiting.length > 0
    : names.includes(activity) || names.includes(anyHandler)
}

const pause = Command.make(
  "pause",
  target,
  Effect.fnUntraced(function* (given) {
    const { activity, taskList } = given
    const accepted = yield* TaskList.pause(taskList, { activity })
    const inUse = isInUse(yield* TaskList.describe(taskList), activity)
    const lines = [
      accepted ? `Paused ${subjectOf(given)}. Attempts that are running go on.` : "It had been paused already.",
      ...(inUse ? [] : [`No worker and no waiting work has ${subjectOf(given)}. If that is misspelt, unpause it.`])
    ]
    yield* printResult(
      { ...given, paused: true, accepted, inUse },
      lines.map((line) => oneLine(line, 4000))
    )
  }, withEngine)
).pipe(Command.withDescription("Let no attempt start on it, or none of one activity"))

const unpause = Command.make(
  "unpause",
  target,
  Effect.fnUntraced(function* (given) {
    const accepted = yield* TaskList.unpause(given.taskList, { activity: given.activity })
    const { pauses } = yield* TaskList.describe(given.taskList)
    const done = oneLine(`${accepted ? "Unpaused" : "There is no pause of"} ${subjectOf(given)}.`, 4000)
    yield* printResult({ ...given, accepted, pauses }, [done, ...pauseLines(pauses)], accepted)
  }, withEngine)
).pipe(Command.withDescription("End one pause, and print those that remain; exit with 1 if there was none"))

/** Lists the task lists, unless a verb follows. */
export const taskLists = Command.make(
  "task-lists",
  {},
  Effect.fnUntraced(function* () {
    const lists = yield* TaskList.list
    const rows = lists.map(({ arrivalsPerMinute, backlog, completionsPerMinute, name, oldestAge, workers }) => [
      name,
      backlog,
      oldestAge === undefined ? "-" : formatMillis(oldestAge),
      arrivalsPerMinute,
      completionsPerMinute,
      workers
        .map(({ identity, slots, slotsInUse }) => (slots === 0 ? identity : `${identity} (${slotsInUse}/${slots})`))
        .join(", ") || "none"
    ])
    const head = ["TASK LIST", "BACKLOG", "OLDEST", "IN/MIN", "DONE/MIN", "WORKERS (SLOTS IN USE)"]
    const paused = pauseLines(lists.flatMap(({ pauses }) => pauses))
    yield* printResult(
      lists,
      lists.length === 0 ? ["No task list has a worker or work."] : [...table([head, ...rows]), ...paused]
    )
  }, withReader)
).pipe(
  Command.withDescription("List the task lists with their workers, backlog and pauses"),
  Command.withSubcommands([pause, unpause])
)
