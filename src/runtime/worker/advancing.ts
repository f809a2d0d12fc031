// The write that stores what a run has decided.
import type { Advance, Execution } from "../decider/Execution.ts"
import type { Message, TaskSpec } from "../decider/messages.ts"
import { lettersHome, toEnding } from "../engine/ending.ts"
import type { RunRow, TaskRow } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"
import type { Attempts } from "./Attempts.ts"
import { orNever, queueDeadline, toSpec, toTask } from "./tasks.ts"

/** How the run's owner stands. */
export interface Terms {
  readonly now: number
  readonly release: boolean
  readonly lease: number
  readonly attempts: Attempts
}

/** The changes to store, and the tasks among them that start on this worker once they are. */
export const toChanges = (
  run: RunRow,
  { started, steps }: Execution,
  advance: Advance,
  { attempts, lease, now, release }: Terms
): readonly [Partial<AdvanceRun>, Array<{ readonly task: TaskRow; readonly spec: TaskSpec }>] => {
  const { cancelTasks, continued, events, outcome } = advance
  const next = Array.from(advance.schedule, (open) => {
    const spec = toSpec(run.id, open, started.trace)
    return { spec, task: toTask(run, open, spec, release ? null : attempts.reserve(open, now), now) }
  })
  const letters = advance.cancelChildren.map((child) => {
    const cancel: Message = { _tag: "Cancel", at: now, note: "its parent no longer waits for it." }
    return { key: child.key!, message: JSON.stringify(cancel) }
  })
  // Nothing else is stored that would bring the run back if this worker died before these are done.
  const hasChores = advance.postponed || continued !== undefined || steps.errands.size > 0
  const choresAt = hasChores ? now + (release ? 0 : lease) : Infinity
  const changes: Partial<AdvanceRun> = {
    events,
    wakeAt: orNever(Math.min(steps.timers.first?.at ?? Infinity, choresAt)),
    addTasks: next.map(({ task }) => task),
    cancelTasks,
    hastenTasks: advance.hastenTasks.flatMap((id) => {
      const open = steps.byTask.get(id)
      return open === undefined ? [] : { id, deadline: queueDeadline(run, open) }
    }),
    letters: outcome === undefined ? letters : [...letters, ...lettersHome(run, outcome, now)],
    forget: continued !== undefined,
    release,
    ending: outcome === undefined ? null : toEnding(outcome)
  }
  return [changes, next.filter(({ task }) => task.hold !== null)]
}
