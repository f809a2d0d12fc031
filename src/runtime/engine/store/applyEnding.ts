// The part of `apply` that ends a run.
import { noActivity } from "../../contract/failures.ts"
import { setsOff } from "../../model/hook.ts"
import { passOnId } from "./debounces.ts"
import { kindOf } from "./failures.ts"
import { leaveIfDone } from "./lines.ts"
import { keptUntil } from "./retention.ts"
import type { FailureRow } from "./Store.ts"
import { rescueAt, type RunState, type Tables } from "./Tables.ts"
import type { Ending } from "./writes.ts"

/** Sets a run's latest failure, or clears it with `null`. */
export const setFailure = (tables: Tables, run: RunState, failure: FailureRow | null): void => {
  run.row = { ...run.row, failure }
  tables.failureChanged(run)
}

/** Stores an ending for each hook that matches the run. A worker reads the endings after each pass of its rescuer. */
const setOffHooks = (tables: Tables, run: RunState, { outcome, status }: Ending, at: number): void => {
  const { id, job, key, workflow } = run.row
  const ended = { id, workflow, status, labels: tables.labelsOf(run), endedAt: at }
  const ending = { run: key, number: run.events, ended, outcome: status === "succeeded" ? null : outcome }
  for (const hook of tables.activeHooks()) {
    if (!setsOff(hook, { ...ended, job })) continue
    tables.addEnding({ ...ending, hook: hook.name })
    rescueAt(tables, at)
  }
}

/** Ends a run, and updates its hooks, its follow-up, its line and its children. The caller must then call `saveRun`. */
export const end = (tables: Tables, run: RunState, ending: Ending, at: number): void => {
  const { outcome, ownCode, status } = ending
  if (tables.activeHooks().length > 0) setOffHooks(tables, run, ending, at)
  if (ownCode === undefined && run.row.failure) setFailure(tables, run, null)
  if (ownCode !== undefined && !run.row.failure)
    setFailure(tables, run, { kind: kindOf(noActivity, ownCode), at, since: at })
  run.row = { ...run.row, status, endedAt: at, detail: outcome }
  run.wakeAt = run.firstAttempt = null
  run.isNew = run.isInboxClosed = false
  tables.notify({ _tag: "Settled", key: run.row.key, outcome: () => outcome })
  passOnId(tables, run)
  const until = keptUntil(run.row)
  if (until !== null) tables.notify({ _tag: "Kept", at: until })
  leaveIfDone(tables, run, at)
  // A body that succeeds has waited for its children, so it leaves none behind.
  if (status === "succeeded") return
  tables.orphanChildren(run)
  rescueAt(tables, at)
}

/** Whether the run already has exactly this ending, which means that the write is a repeat. */
export const hasEndedSo = ({ row }: RunState, { outcome }: Ending, at: number): boolean =>
  row.endedAt === at && row.detail === outcome
