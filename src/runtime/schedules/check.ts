// A schedule that was created at run time keeps the start of its runs, with a payload that later code has to take.
import * as Effect from "effect/Effect"
import { type CheckedRun, type Deploy, problemIn } from "../contract/check.ts"
import type { Engine } from "../contract/service.ts"
import { type State, versionOf } from "../cron/state.ts"
import { type Work, workOfStart } from "../decider/rehearsal.ts"
import { defaultTaskList } from "../model/definition.ts"
import { StoreError } from "../model/WorkflowError.ts"
import { scheduleNames } from "./describe.ts"
import { isActive, readSchedule } from "./stored.ts"

/** The work that a schedule will start: for the ticks that wait, and for later ticks unless the schedule is over. */
export const workOfSchedule = (state: State): Array<Work> => {
  const waiting = (state.due ?? []).flatMap((due) => (due.isDropped ? [] : versionOf(state, due)))
  const versions = state.tick > (state.plan.until ?? Infinity) ? waiting : [...waiting, state]
  return versions.flatMap(({ start }) => (start ? workOfStart(start, start.taskList ?? defaultTaskList) : []))
}

const checkSchedule = Effect.fnUntraced(function* (deploy: Deploy, name: string) {
  // A schedule that cannot be read is reported by the check of its own run.
  const stored = yield* Effect.catch(readSchedule(name), ({ message, reason }) =>
    reason._tag === "StoreFailed" ? new StoreError({ message }) : Effect.undefined
  )
  if (stored === undefined || !isActive(stored) || !("state" in stored)) return []
  const problem = problemIn(deploy, { work: workOfSchedule(stored.state) }, () => undefined)
  return problem === undefined ? [] : [{ id: stored.run.id, problem }]
})

/** The schedules that would start a run which a deploy cannot take. */
export const failingSchedules = (deploy: Deploy): Effect.Effect<Array<CheckedRun>, StoreError, Engine> =>
  Effect.flatMap(scheduleNames, (names) =>
    Effect.map(
      Effect.forEach(names, (name) => checkSchedule(deploy, name), { concurrency: 10 }),
      (all) => all.flat()
    )
  )
