// Defines a debounce, once for all stores. The runs of one id form a line, so they never overlap. Each new start
// replaces the start of the line's last run, until a worker claims that run. The next start then adds a follow-up,
// which waits under `ID~KEY` until the id is free. A start and a claim both change the run's row, so a claim sees all
// of a start or none of it.
import { failedStatuses } from "../../contract/failures.ts"
import { isReplaced, replacedId } from "../../model/replaced.ts"
import type { RunState, Tables } from "./Tables.ts"
import { isPending, move, waitAgain } from "./lines.ts"
import type { RunRow } from "./Store.ts"
import type { CreateRun } from "./writes.ts"

/** What a debounced run keeps of its latest start. */
export interface Debounced {
  /** Revisions compare as text. A start has a higher revision than every start that was stored before it was made. */
  readonly revision: string
  /** Set once a worker has released the run, or the run is being cancelled. No start may change the run any more. */
  readonly isClosed?: true
}

/** The revision of a run's latest start. It is empty unless the run is debounced. */
export const revisionOf = (run: RunRow | undefined): string => run?.inLine?.debounced?.revision ?? ""

const isLaterThan = (start: RunRow, stored: RunRow): boolean => revisionOf(start) > revisionOf(stored)

/** Frees the id of a run that has ended. If the run has failed, it is dismissed too. */
export const giveUpId = (tables: Tables, run: RunState): void =>
  tables.reviseRun(run, {
    id: replacedId(run.row),
    ...(failedStatuses.includes(run.row.status) && { isDismissed: true })
  })

/** Keeps later starts from changing a debounced run, even though it may have no owner and only its first event. */
export const closeToStarts = (tables: Tables, run: RunState): void => {
  const { inLine } = run.row
  if (inLine?.debounced && run.events === 1) move(tables, run, { debounced: { ...inLine.debounced, isClosed: true } })
}

/**
 * Replaces the start of a pending run. A start whose revision is not higher is accepted and changes nothing. Such a
 * start is either a repeat, or has raced with another start that counts as the later one.
 */
export const amend = (tables: Tables, write: CreateRun, at: number): boolean => {
  const { receipt, run: row } = write
  const run = tables.run(row.key)
  if (run === undefined || (receipt && tables.receiptStatus(receipt) !== "new")) return false
  const inLine = run.row.inLine!
  const isLater = isLaterThan(row, run.row)
  if (isLater && !isPending(run)) return false
  if (receipt) tables.addReceipt(receipt)
  if (!isLater) return true
  // The run leaves its queue first, because the new start may name another queue.
  tables.saveRun(Object.assign(run, { wakeAt: null }))
  run.row = { ...row, id: run.row.id, inLine: { ...row.inLine!, place: inLine.place } }
  run.isNew = write.needsSlot && run.posted === 0
  tables.replaceStart(run, write.event)
  for (const entry of write.entries ?? []) tables.saveEntry(run, entry)
  // A run that is due already keeps its place in the backlog, or steady starts would starve it.
  waitAgain(tables, run, Math.min(at, inLine.dueAt))
  return true
}

/** Whether a follow-up may be added. The run before it must be the last of its line, not pending, and not ended. */
export const mayFollow = (tables: Tables, { follows, run }: CreateRun): boolean => {
  const last = tables.lines.last(run.inLine!.line)
  return last !== undefined && last.row.key === follows && last.row.endedAt === null && !isPending(last)
}

/**
 * Gives the id of a debounced run that has just ended to its follow-up, if any. A follow-up that ends while it waits
 * does not have the id, so it passes nothing on.
 */
export const passOnId = (tables: Tables, run: RunState): void => {
  const { id, inLine } = run.row
  const followUp = inLine?.debounced && !isReplaced(run.row) && tables.lines.behind(run)
  if (!followUp) return
  giveUpId(tables, run)
  tables.reviseRun(followUp, { id })
}
