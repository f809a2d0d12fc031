// A schedule as formats 1 and 2 stored it. It kept no track of its runs or of the ticks that it skipped.
import { noSkips } from "../skips.ts"
import { type Due, type State, toTrigger } from "../state.ts"

/** Whether format 1 or 2 has stored this state, and no pass has been made since. */
export const isOfFormat2 = ({ runs }: State): boolean => runs === undefined

/** Formats 1 and 2 listed each tick of a backfill. */
export const fromBackfillTicks = (ticks: ReadonlyArray<number>, since: number): Array<Due> =>
  ticks.map((tick) => ({ first: tick, last: tick, isBackfill: true, since }))

/**
 * Brings a state to the current form, except for its `runs`, which need a listing. A state in the current form is left
 * as it is.
 */
export const fromFormat2 = ({ backfill = [], triggered = [], ...state }: State): State =>
  state.skips !== undefined
    ? state
    : {
        ...state,
        due: [...triggered.map(toTrigger), ...fromBackfillTicks(backfill, 0)],
        skips: { ...noSkips, forgottenUpTo: state.tick - 1 }
      }
