// A schedule as formats 1 and 2 stored it. It kept no track of its runs or of the ticks that it skipped.
import { noSkips } from "../skips.ts"
import { type Due, type State, toTrigger } from "../state.ts"

/** Whether one of those formats has stored a state, and no pass has been made since. */
export const isOfFormat2 = ({ runs }: State): boolean => runs === undefined

/** Their backfills listed each tick. */
export const fromBackfillTicks = (ticks: ReadonlyArray<number>, since: number): Array<Due> =>
  ticks.map((tick) => ({ first: tick, last: tick, isBackfill: true, since }))

/** A state in today's form, but for its `runs`, which take a listing. One that has that form is left as it is. */
export const fromFormat2 = ({ backfill = [], triggered = [], ...state }: State): State =>
  state.skips !== undefined
    ? state
    : {
        ...state,
        due: [...triggered.map(toTrigger), ...fromBackfillTicks(backfill, 0)],
        skips: { ...noSkips, forgottenUpTo: state.tick - 1 }
      }
