/**
 * A schedule starts a workflow at the times of a cron expression. It is itself a run, with the id `schedule:NAME`, so
 * each tick happens once however many workers have it.
 */
import * as Clock from "effect/Clock"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { checkName } from "../internal/checks.ts"
import type { Engine } from "./contract/service.ts"
import { engineTime } from "./contract/time.ts"
import { after, CronPlan, dueTick, later, onOverlap, State } from "./cron/plan.ts"
import { defineActivity } from "./model/activity.ts"
import { combine, type Handler } from "./model/handler.ts"
import type { StoreError, WorkflowError } from "./model/WorkflowError.ts"
import { checkPrecedence } from "./model/precedence.ts"
import * as Runs from "./Runs.ts"
import * as Signal from "./Signal.ts"
import * as Workflow from "./Workflow.ts"

export type { CronPlan } from "./cron/plan.ts"

/** What a schedule starts, and when. Each run has the id `NAME@TICK`, with the tick's time in UTC. */
export type Options<Payload> = Timing<Payload> &
  (void extends NoInfer<Payload> ? Partial<Payloads<Payload>> : Payloads<Payload>)

/** Not needed for a workflow that has no payload. */
export interface Payloads<Payload> {
  /** Makes a run's payload from the time of its tick, which stays the same however late the run starts. */
  readonly payload: (tick: DateTime.Zoned) => NoInfer<Payload>
}

/** The rest of a schedule's options. */
export interface Timing<Payload> extends Workflow.RunOptions {
  readonly workflow: Pick<Workflow.Workflow<Payload, unknown, unknown>, "name" | "start">
  /** Five fields, or six with seconds first. */
  readonly cron: string
  /** An IANA name such as `"Europe/Berlin"`. `"UTC"` if left out. */
  readonly timeZone?: string | undefined
  /** If the run before has not ended: `"skip"` this tick (the default), `"wait"` for that run, `"cancel"` it, or `"allow"` both. */
  readonly overlap?: CronPlan["overlap"] | undefined
  /** Of the ticks that passed with no worker: start the `"latest"` (the default), `"skip"` them, or start `"all"` in turn. */
  readonly missed?: CronPlan["missed"] | undefined
}

/** An active schedule. */
export interface Description extends CronPlan {
  readonly name: string
  readonly nextTickAt: number
  /** The run of its latest tick, unless that has been purged. */
  readonly lastRun: Runs.RunSummary | undefined
}

const prefix = "schedule:"

/** Each worker sends its version of the schedule when it starts, and the latest one wins. */
const Planned = Signal.make("Planned", State)

const decodePlan = Schema.decodeUnknownSync(CronPlan)

/** The runs of a schedule's ticks, newest first. Their children are left out, whose ids may have the same prefix. */
const runsOf = (
  name: string,
  { workflow }: CronPlan,
  options: Runs.ListOptions
): Effect.Effect<Array<Runs.RunSummary>, StoreError, Engine> =>
  Effect.map(Runs.list({ ...options, workflow, idPrefix: `${name}@` }), (runs) =>
    runs.filter(({ id }) => /^@[\dT:-]+Z$/.test(id.slice(name.length)))
  )

const takeTick = Effect.fnUntraced(function* <Payload>(name: string, options: Options<Payload>, state: State) {
  const { plan } = state
  const now = yield* engineTime
  const tick = dueTick(state, now)
  if (tick === undefined) return after(plan, now)
  const id = `${name}@${new Date(tick).toISOString().replace(".000", "")}`
  const open = plan.overlap === "allow" ? [] : yield* runsOf(name, plan, { status: ["running", "parked"] })
  const others = open.filter((run) => run.id !== id)
  const action = onOverlap(
    plan,
    tick,
    others.map((run) => run.startedAt)
  )
  if (action === "skip")
    yield* Effect.logInfo(`Schedule "${name}" skips "${id}", because "${others[0]!.id}" has not ended.`)
  if (action === "cancel") for (const run of others) yield* Runs.cancel(run.id, { note: `"${id}" takes its place.` })
  if (action === "cancel" || action === "wait") return later(plan, tick, now, Math.max(tick, others[0]!.startedAt))
  if (action === "start") {
    const { fairness, priority, taskList, timeout, workflow } = options
    const payload = options.payload?.(DateTime.makeZonedUnsafe(tick, { timeZone: plan.timeZone }))
    yield* Effect.catchReason(
      workflow.start(payload as Payload, { id, taskList, timeout, priority, fairness }),
      "WorkflowError",
      "AlreadyExists",
      () => Effect.void
    )
  }
  return after(plan, tick)
})

/**
 * Makes a schedule, to be listed among a worker's handlers. It is active from the first start of such a worker, and
 * a worker with other options changes it. Throws if the name or an option is invalid.
 *
 * @example
 * ```ts
 * import { DateTime, Schema } from "effect"
 * import { Schedules, Workflow } from "effect-pulse"
 *
 * const Report = Workflow.make("Report", { payload: { day: Schema.String } })
 * const nightly = Schedules.make("nightly", {
 *   workflow: Report,
 *   cron: "0 2 * * *",
 *   timeZone: "Europe/Berlin",
 *   payload: (tick) => ({ day: DateTime.formatIsoDate(tick) })
 * })
 * ```
 */
export const make = <Payload>(name: string, options: Options<Payload>): Handler => {
  const { cron, missed = "latest", overlap = "skip", timeZone = "UTC" } = options
  const plan = decodePlan({ workflow: options.workflow.name, cron, timeZone, overlap, missed })
  after(plan, 0)
  checkPrecedence(options)
  const id = prefix + checkName("A schedule's name", name)
  const Ticker = Workflow.make(id, { payload: State })
  const Tick = defineActivity(`${id}.tick`, {
    payload: State,
    success: State,
    classify: () => ({ category: "SERVER_ERROR", code: "TICK_FAILED" })
  })

  const body = Effect.fnUntraced(function* (state: State) {
    const wait = (state.retryAt ?? state.tick) - (yield* Clock.currentTimeMillis)
    // The timer is always set, so that the steps do not depend on the clock.
    const planned = yield* Effect.timeoutOption(Planned.receive, Math.max(1, wait))
    if (Option.isSome(planned)) {
      const next = planned.value
      const hasSameTicks = Equal.equals([next.plan.cron, next.plan.timeZone], [state.plan.cron, state.plan.timeZone])
      return yield* Ticker.continueAsNew(hasSameTicks ? { ...state, plan: next.plan } : next)
    }
    const again = Effect.as(Effect.sleep("1 minute"), state)
    return yield* Ticker.continueAsNew(yield* Effect.catch(Tick.execute(state), () => again))
  })

  const onStart = Effect.fnUntraced(
    function* (taskList: string) {
      const state = after(plan, yield* engineTime)
      const before = yield* Effect.catchReason(Runs.describe(id), "WorkflowError", "NotFound", () => Effect.undefined)
      const moves = before !== undefined && before.endedAt === undefined && before.taskList !== taskList
      if (moves) yield* Runs.terminate(id, { note: `it moves to task list "${taskList}".` })
      const from = moves && Schema.is(State)(before.payload) ? before.payload : state
      yield* Ticker.startOrSignal(from, { id, taskList, signal: Planned, value: state })
    },
    Effect.retry({ while: ({ reason }) => reason._tag === "StoreFailed", schedule: Schedule.spaced("100 millis") }),
    Effect.orDie
  )

  const handlers = [
    Ticker.implement(body),
    Tick.implement((state) => takeTick(name, options, state)),
    { build: Effect.succeed([{ onStart }]) }
  ]
  // The cast drops `Engine` from the services, because every worker has one.
  return combine(Effect.succeed(handlers)) as Handler
}

/** The active schedules, sorted by name. */
export const list: Effect.Effect<ReadonlyArray<Description>, StoreError | WorkflowError, Engine> = Effect.gen(
  function* () {
    const found: Array<Description> = []
    for (const { id } of yield* Runs.list({ idPrefix: prefix, status: ["running", "parked"], limit: 10_000 })) {
      const { payload } = yield* Runs.describe(id)
      if (!Schema.is(State)(payload)) continue
      const name = id.slice(prefix.length)
      const [lastRun] = yield* runsOf(name, payload.plan, { limit: 10 })
      found.push({ name, ...payload.plan, nextTickAt: payload.tick, lastRun })
    }
    return found.sort((a, b) => (a.name < b.name ? -1 : 1))
  }
)

/** Ends a schedule, and leaves its runs alone. Take it out of the handlers first, or the next worker brings it back. */
export const remove = (name: string): Effect.Effect<boolean, WorkflowError, Engine> =>
  Runs.terminate(prefix + name, { note: "the schedule was removed." })
