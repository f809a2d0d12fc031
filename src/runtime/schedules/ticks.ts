// What a schedule does when it is due. This runs in an activity.
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import { after, type CronPlan, dueTick, later, onOverlap, type State, tickDueAt } from "../cron/plan.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"

/** Starts the run of a tick. */
export type StartRun = (id: string, tick: DateTime.Zoned) => Effect.Effect<unknown, WorkflowError, Engine>

/** The id of a tick's run. */
export const tickId = (name: string, tick: number): string =>
  `${name}@${new Date(tick).toISOString().replace(".000", "")}`

/** The id of a run that is asked for by hand. Its milliseconds keep it apart from a tick's. */
export const triggeredId = (name: string, at: number): string => `${name}@${new Date(at).toISOString()}`

/** The runs of a schedule, newest first. Their children are left out, whose ids may have the same prefix. */
export const runsOf = (
  name: string,
  { workflow }: CronPlan,
  options: Runs.ListOptions
): Effect.Effect<Array<Runs.RunSummary>, StoreError, Engine> =>
  Effect.map(Runs.list({ ...options, workflow, idPrefix: `${name}@` }), (runs) =>
    runs.filter(({ id }) => /^@[\dT:.-]+Z$/.test(id.slice(name.length)))
  )

/** Does the first thing that a schedule has to do, and gives its next state. */
export const takeTurn = Effect.fnUntraced(function* (
  name: string,
  state: State,
  startRun: StartRun
): Effect.fn.Return<State, StoreError | WorkflowError, Engine> {
  const { backfill = [], plan, triggered = [] } = state
  const now = yield* engineTime
  const start = (id: string, tick: number): Effect.Effect<unknown, WorkflowError, Engine> =>
    Effect.catchReason(
      startRun(id, DateTime.makeZonedUnsafe(tick, { timeZone: plan.timeZone })),
      "WorkflowError",
      "AlreadyExists",
      () => Effect.void
    )
  const othersThan = (id: string): Effect.Effect<Array<Runs.RunSummary>, StoreError, Engine> =>
    plan.overlap === "allow"
      ? Effect.succeed([])
      : Effect.map(runsOf(name, plan, { status: ["running", "parked"] }), (runs) => runs.filter((run) => run.id !== id))

  if (triggered.length > 0)
    return yield* Effect.as(start(triggeredId(name, triggered[0]!), triggered[0]!), {
      ...state,
      triggered: triggered.slice(1)
    })

  if (backfill.length > 0 && tickDueAt(state) > now) {
    const id = tickId(name, backfill[0]!)
    const [other] = yield* othersThan(id)
    if (other !== undefined) return { ...state, backfillAt: later(now, other.startedAt) }
    return yield* Effect.as(start(id, backfill[0]!), { ...state, backfill: backfill.slice(1) })
  }

  const tick = dueTick(state, now)
  if (tick === undefined) return after(state, now)
  const id = tickId(name, tick)
  const others = yield* othersThan(id)
  const action = onOverlap(
    plan,
    tick,
    others.map((run) => run.startedAt)
  )
  if (action === "skip")
    yield* Effect.logInfo(`Schedule "${name}" skips "${id}", because "${others[0]!.id}" has not ended.`)
  if (action === "cancel") for (const run of others) yield* Runs.cancel(run.id, { note: `"${id}" takes its place.` })
  if (action === "cancel" || action === "wait")
    return { ...state, tick, retryAt: later(now, Math.max(tick, others[0]!.startedAt)) }
  if (action === "start") yield* start(id, tick)
  return after(state, tick)
})
