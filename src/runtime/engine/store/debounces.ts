// The rule of a debounce, once for every store. The runs of one id form a line, so they never overlap. Its last run takes
// each new start until a worker claims it. The next start adds a follow-up, which waits under `ID~KEY` until the id is free.
import { failedStatuses } from "../../contract/failures.ts"
import { isReplaced, replacedId } from "../../model/replaced.ts"
import type { RunState, Tables } from "./Tables.ts"
import { isPending, move, waitAgain } from "./lines.ts"
import type { RunRow } from "./Store.ts"
import type { CreateRun } from "./writes.ts"

/** What a debounced run keeps of its latest start. */
export interface Debounced {
  /** It is compared as text. Each start has a higher one than all starts that were stored before it was made. */
  readonly revision: string
  /** A worker has had the run and given it up, or the run is being cancelled. No start may change it any more. */
  readonly isClosed?: true
}

/** The revision of a run's latest start. It is empty unless the run is debounced. */
export const revisionOf = (run: RunRow | undefined): string => run?.inLine?.debounced?.revision ?? ""

const isLaterThan = (start: RunRow, stored: RunRow): boolean => revisionOf(start) > revisionOf(stored)

/** Frees the id of a run that has ended. That also deals with its failure. */
export const giveUpId = (tables: Tables, run: RunState): void =>
  tables.reviseRun(run, {
    id: replacedId(run.row),
    ...(failedStatuses.includes(run.row.status) && { isDismissed: true })
  })

/** Makes later starts leave a debounced run alone, although it may have no owner and no second event. */
export const closeToStarts = (tables: Tables, run: RunState): void => {
  const { inLine } = run.row
  if (inLine?.debounced && run.events === 1) move(tables, run, { debounced: { ...inLine.debounced, isClosed: true } })
}

/**
 * Puts a start in the place of a pending run's own. A start with no higher revision is accepted and changes nothing: it is a
 * repeat, or another has been stored while it was under way, and then counts as the later one.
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
  // The run leaves its queue first, because the start may name another.
  tables.saveRun(Object.assign(run, { wakeAt: null }))
  run.row = { ...row, id: run.row.id, inLine: { ...row.inLine!, place: inLine.place } }
  run.isNew = write.needsSlot && run.posted === 0
  tables.replaceStart(run, write.event)
  for (const entry of write.entries ?? []) tables.saveEntry(run, entry)
  // A run that is due already keeps its place in the backlog, or steady starts would starve it.
  waitAgain(tables, run, Math.min(at, inLine.dueAt))
  return true
}

/** Whether a follow-up may be added: the run that it follows is the last of its line, is not pending, and has not ended. */
export const mayFollow = (tables: Tables, { follows, run }: CreateRun): boolean => {
  const last = tables.lines.last(run.inLine!.line)
  return last !== undefined && last.row.key === follows && last.row.endedAt === null && !isPending(last)
}

/** Hands the id of a debounced run that has just ended to its follow-up, if it has one. A follow-up that ends while it waits has none to hand on. */
export const passOnId = (tables: Tables, run: RunState): void => {
  const { id, inLine } = run.row
  const followUp = inLine?.debounced && !isReplaced(run.row) && tables.lines.behind(run)
  if (!followUp) return
  giveUpId(tables, run)
  tables.reviseRun(followUp, { id })
}
