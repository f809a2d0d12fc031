// When a schedule needs an operator. The schedule's own run then has a label, by which a listing finds it among any
// number of other runs.
import type { Labels } from "../model/labels.ts"
import { keepsSkipping, noSkips } from "./skips.ts"
import { dueTicks, nextBackfill, type State } from "./state.ts"

/** A wait for an earlier run is reported after this many milliseconds, however rare the ticks are. */
const longWait = 3_600_000

/** Whether several ticks wait for an earlier run, or a tick or a backfill has waited long. */
export const isBehind = (state: State, now: number): boolean => {
  const [[tick, second], backfill] = [dueTicks(state), nextBackfill(state)]
  if (tick !== undefined)
    return (
      state.retryAt !== undefined && (second !== undefined || tick.first < tick.last || now - tick.first > longWait)
    )
  if (backfill === undefined || state.backfillAt === undefined) return false
  return now - Math.max(backfill.since ?? 0, state.runs?.at(-1)?.at ?? 0) > longWait
}

const label = "pulse.schedule"

/** The labels of a schedule that keeps skipping, is behind, or cannot start a run. */
export const troubled: Labels = { [label]: "troubled" }

/** The labels to add to a schedule's own run. A schedule that has never been in trouble gets no label. */
export const labelsFor = (state: State, own: Labels): Labels => {
  const { due = [], now = 0, skips = noSkips } = state
  if (keepsSkipping(skips) || isBehind(state, now) || due.some(({ failure }) => failure)) return troubled
  return label in own ? { [label]: "fine" } : {}
}
