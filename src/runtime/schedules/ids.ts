// The ids of the runs that a schedule starts.
import * as Effect from "effect/Effect"
import type { Engine } from "../contract/service.ts"
import { isOfFormat2 } from "../cron/formats/format2.ts"
import type { Due, Started, State } from "../cron/state.ts"
import type { StoreError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"

/** The id of a tick's run. */
export const tickId = (name: string, tick: number): string =>
  `${name}@${new Date(tick).toISOString().replace(".000", "")}`

/** The id of a triggered run. Its milliseconds keep it apart from the id of a tick's run. */
export const triggeredId = (name: string, at: number): string => `${name}@${new Date(at).toISOString()}`

/** The id of the first run that an entry is to start. */
export const firstId = (name: string, { first, isTrigger }: Due): string =>
  (isTrigger ? triggeredId : tickId)(name, first)

/** The id of a run that a schedule has started. */
export const idOf = (name: string, { suffix }: Started): string => `${name}@${suffix}`

/** The run of the latest tick or trigger. After a backfill, that is not the run which has started last. */
export const latestOf = (runs: ReadonlyArray<Started>): Started | undefined =>
  runs.reduce((a, b) => (Date.parse(a!.suffix) > Date.parse(b.suffix) ? a : b), runs[0])

/**
 * The runs that a schedule keeps track of. If format 1 or 2 has stored the schedule, the runs come from a listing until
 * its next pass.
 */
export const runsOf = (
  name: string,
  state: State,
  options: Runs.ListOptions
): Effect.Effect<ReadonlyArray<Started>, StoreError, Engine> =>
  isOfFormat2(state)
    ? Effect.map(Runs.list({ ...options, workflow: state.plan.workflow, idPrefix: `${name}@` }), (listed) =>
        listed
          .map(({ id, startedAt }) => ({ suffix: id.slice(name.length + 1), at: startedAt }))
          .filter(({ suffix }) => /^[\dT:.-]+Z$/.test(suffix))
          .reverse()
      )
    : Effect.succeed(state.runs ?? [])
