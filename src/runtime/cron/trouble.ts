// When a schedule needs an operator. Its own run then has a label, by which it is found among any number of others.
import type { Labels } from "../model/labels.ts"
import { keepsSkipping, noSkips } from "./skips.ts"
import { dueTicks, nextBackfill, type State } from "./state.ts"

/** In milliseconds. A wait for an earlier run is reported once it is so long, however rare the ticks are. */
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

/** The labels to add to those that a schedule's run has. One that has never been in trouble gets none. */
export const labelsFor = (state: State, own: Labels): Labels => {
  const { due = [], now = 0, skips = noSkips } = state
  if (keepsSkipping(skips) || isBehind(state, now) || due.some(({ failure }) => failure)) return troubled
  return label in own ? { [label]: "fine" } : {}
}
