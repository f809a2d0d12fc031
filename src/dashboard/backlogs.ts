// The task lists on which work waits in vain or for long, as the front page shows them.
import * as Effect from "effect/Effect"
import { unservedOn } from "../diagnosis/attention.ts"
import { formatMillis } from "../internal/duration.ts"
import { counted, quoted } from "../internal/text.ts"
import { pauseOver } from "../runtime/contract/description.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { anyHandler, type TaskListDescription } from "../runtime/contract/views.ts"
import * as Runs from "../runtime/Runs.ts"
import { idFor, link, runsLink, taskListAddress } from "./links.ts"
import { type Row, short } from "./parts.ts"

/** The wait, in milliseconds, from which a backlog is shown. A shorter wait for a busy worker needs no operator. */
const longBacklog = 60_000

type Waiting = TaskListDescription["waiting"]

/** The columns of the rows below. */
export const backlogHead = ["Task list", "Problem", "In its backlog", "Oldest"]

const namesOf = (waiting: Waiting): string =>
  quoted([...new Set(waiting.map(({ kind, name }) => (name === anyHandler ? `any ${kind}` : name)))], 3)

/** A run may have several tasks in a backlog, so the runs are counted separately. */
const toRow = Effect.fnUntraced(function* (kind: string, name: string, problem: string, waiting: Waiting) {
  const id = idFor(kind, name)
  if (waiting.length === 0) return { id, cells: [link(taskListAddress(name), name), problem, "nothing"] }
  const runs = yield* Effect.match(Runs.count({ waitingOn: name }), {
    onSuccess: (count) => counted(count, "run"),
    onFailure: () => "some runs"
  })
  const oldest = formatMillis(Math.max(...waiting.map(({ oldestAge }) => oldestAge)))
  return {
    id,
    cells: [link(taskListAddress(name), name), problem, short(runsLink({ waitingOn: name }, runs)), short(oldest)]
  }
})

/**
 * A row for each task list that has no worker, or no worker with a handler that the backlog needs. A pause shows
 * elsewhere.
 */
export const unservedRows = (lists: ReadonlyArray<TaskListDescription>): Effect.Effect<Array<Row>, never, Engine> =>
  Effect.all(
    lists.flatMap((list) => {
      const [{ name, pauses, workers }, { waiting }] = [list, unservedOn(list)]
      if (waiting.length === 0 && workers.length + pauses.length > 0) return []
      const problem = workers.length === 0 ? "It has no worker" : `No worker has ${namesOf(waiting)}`
      return [toRow("unserved", name, problem, waiting)]
    })
  )

/** A row for each list whose workers do not keep up. Work that a limit or a pause holds back waits as intended. */
export const behindRows = (lists: ReadonlyArray<TaskListDescription>): Effect.Effect<Array<Row>, never, Engine> =>
  Effect.all(
    lists.flatMap((list) => {
      const unserved = unservedOn(list).waiting
      const waiting = list.waiting.filter(
        (each) => each.oldestAge >= longBacklog && !each.limited && !pauseOver(list, each) && !unserved.includes(each)
      )
      return waiting.length === 0
        ? []
        : [toRow("behind", list.name, `Its workers do not get to ${namesOf(waiting)}`, waiting)]
    })
  )
