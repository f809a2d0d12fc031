// What a schedule does when it is due. This runs in an activity, whose attempt may be lost after it has started runs. So
// each tick is first asked for its run and its receipt, and a turn that skips missed ticks starts none.
import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import * as Tracer from "effect/Tracer"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import type { RunSummary } from "../contract/views.ts"
import { noSkips, withStarted } from "../cron/skips.ts"
import {
  advanced,
  type Due,
  dueTicks,
  isOver,
  type Started,
  type State,
  type Version,
  versionOf
} from "../cron/state.ts"
import { later, missed, overlapping, type Skip, skipped, without } from "../cron/turn.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"
import { dueSince, Receipts } from "./receipts.ts"
import { findSummary } from "./startup.ts"
import { hasUnseenOrder } from "./stored.ts"

/** Starts the run of a tick. */
export type StartRun = (
  id: string,
  tick: DateTime.Zoned,
  version: Version
) => Effect.Effect<unknown, WorkflowError, Engine>

/** The id of a tick's run. */
export const tickId = (name: string, tick: number): string =>
  `${name}@${new Date(tick).toISOString().replace(".000", "")}`

/** The id of a run that is asked for by hand. Its milliseconds keep it apart from a tick's. */
export const triggeredId = (name: string, at: number): string => `${name}@${new Date(at).toISOString()}`

/** The id of a run that a schedule has started. */
export const idOf = (name: string, { suffix }: Started): string => `${name}@${suffix}`

/** The runs that a schedule keeps track of. If format 1 or 2 has stored it, they come from a listing until its next turn. */
export const runsOf = (
  name: string,
  { plan, runs }: State,
  options: Runs.ListOptions
): Effect.Effect<ReadonlyArray<Started>, StoreError, Engine> =>
  runs !== undefined
    ? Effect.succeed(runs)
    : Effect.map(Runs.list({ ...options, workflow: plan.workflow, idPrefix: `${name}@` }), (listed) =>
        listed
          .map(({ id, startedAt }) => ({ suffix: id.slice(name.length + 1), at: startedAt }))
          .filter(({ suffix }) => /^[\dT:.-]+Z$/.test(suffix))
          .reverse()
      )

/** One turn takes at most so many steps, so that an order need not wait long. */
const mostSteps = 100

/** A failed run may be resumed, so a schedule keeps track of so many of the latest. */
const mostFailed = 5

/** With `"allow"` no run is read, and so many are kept in case `overlap` changes. */
const mostUnread = 20

type Step = Effect.Effect<"goOn" | "stop", WorkflowError, Engine>

/** The run of a tick or a trigger, unless that has not been started. */
type Found = RunSummary | "purged" | undefined

const findStarted = Effect.fnUntraced(function* (
  receipts: Receipts,
  id: string,
  since: number
): Effect.fn.Return<Found, WorkflowError, Engine> {
  const run = yield* findSummary(id)
  if (run !== undefined || !(yield* receipts.has(id, since))) return run
  // An earlier attempt may have started it only now.
  return (yield* findSummary(id)) ?? "purged"
})

/** One turn of a schedule, up to the time `now`. */
class Turn {
  state: State
  readonly #name: string
  readonly #now: number
  readonly #startRun: StartRun
  readonly #receipts: Receipts
  /** The runs that hold up a tick, oldest first. */
  readonly #going: Array<Started>

  constructor(name: string, state: State, going: Array<Started>, now: number, startRun: StartRun) {
    this.state = state
    this.#name = name
    this.#going = going
    this.#now = now
    this.#startRun = startRun
    this.#receipts = new Receipts(name, state)
  }

  /** Does the first thing that is left to do. */
  step(): Step {
    const [next] = this.state.due ?? []
    if (next === undefined) return this.#backfill()
    return next.isTrigger ? this.#trigger(next) : this.#tick(next)
  }

  #tick(due: Due): Step {
    return Effect.gen({ self: this }, function* () {
      const [id, version] = [tickId(this.#name, due.first), versionOf(this.state, due)]
      const [found, span] = [yield* findStarted(this.#receipts, id, due.first), { first: due.first, last: due.first }]
      if (found === undefined) {
        const [oldest] = this.#going
        const skip = (oldest && overlapping(this.state, oldest.at)) ?? missed(this.state, this.#now)
        if (skip !== undefined) return yield* this.#skip(skip)
        if (oldest !== undefined) return yield* this.#wait(due, oldest)
      } else if (found !== "purged" && found.workflow !== version.plan.workflow) {
        return yield* this.#skip({ of: due, span, reason: "idTaken" })
      }
      yield* this.#start(id, { tick: due.first, since: due.first }, version, found)
      this.state = { ...without(this.state, due, span), skips: withStarted(this.state.skips ?? noSkips) }
      return "goOn"
    })
  }

  #skip(skip: Skip): Step {
    const { reason, span } = skip
    const ids = [...new Set([span.first, span.last])].map((tick) => `"${tickId(this.#name, tick)}"`).join(" to ")
    const skips = `Schedule "${this.#name}" skips ${ids}`
    this.state = skipped(this.state, skip)
    const log =
      reason === "overlap"
        ? Effect.logInfo(`${skips}, because "${idOf(this.#name, this.#going[0]!)}" has not ended.`)
        : Effect.logWarning(
            `${skips}, ${reason === "missed" ? "as over a minute late" : "because another run has that id"}.`
          )
    return Effect.as(log, reason === "missed" ? "stop" : "goOn")
  }

  /** A trigger passes a tick that waits. `"cancel"` spares a run that catches up, until a tick has come since it began. */
  #wait(due: Due, oldest: Started): Step {
    return Effect.gen({ self: this }, function* () {
      const newest = dueTicks(this.state).at(-1)!.last
      const replaced = this.state.plan.overlap === "cancel" ? this.#going.filter(({ at }) => at < newest) : []
      const note = `"${tickId(this.#name, due.first)}" takes its place.`
      for (const run of replaced) yield* Runs.cancel(idOf(this.#name, run), { note })
      const since = replaced.length > 0 ? newest : Math.max(due.first, oldest.at)
      this.state = { ...this.state, retryAt: later(this.#now, since) }
      const trigger = this.state.due?.find(({ isTrigger }) => isTrigger)
      if (trigger === undefined) return "stop"
      return yield* this.#trigger(trigger)
    })
  }

  #trigger(due: Due): Step {
    return Effect.gen({ self: this }, function* () {
      const [id, since] = [triggeredId(this.#name, due.first), dueSince(due)]
      const found = yield* findStarted(this.#receipts, id, since)
      yield* this.#start(id, { tick: due.first, since }, versionOf(this.state, due), found)
      this.state = without(this.state, due, due)
      return "goOn" as const
    })
  }

  #backfill(): Step {
    return Effect.gen({ self: this }, function* () {
      const [[tick, ...backfill], [oldest]] = [this.state.backfill ?? [], this.#going]
      if (tick === undefined) return "stop"
      const [id, since] = [tickId(this.#name, tick), this.state.backfillSince ?? 0]
      const found = yield* findStarted(this.#receipts, id, since)
      if (found === undefined && oldest !== undefined) {
        this.state = { ...this.state, backfillAt: later(this.#now, oldest.at) }
        return "stop"
      }
      yield* this.#start(id, { tick, since }, this.state, found)
      this.state = { ...Struct.omit(this.state, ["backfillAt"]), backfill }
      return "goOn"
    })
  }

  /** Starts a run in a trace of its own, unless it has been `found`, and keeps track of it. */
  #start(
    id: string,
    { since, tick }: Record<"tick" | "since", number>,
    version: Version,
    found: Found
  ): Effect.Effect<void, WorkflowError, Engine> {
    return Effect.gen({ self: this }, function* () {
      if (found === "purged") return
      const time = DateTime.makeZonedUnsafe(tick, { timeZone: version.plan.timeZone })
      if (found === undefined)
        yield* this.#receipts
          .sign(id, since, this.#startRun(id, time, version))
          .pipe(Effect.updateContext((context: Context.Context<Engine>) => Context.omit(Tracer.ParentSpan)(context)))
      const run = { suffix: id.slice(this.#name.length + 1), at: found?.startedAt ?? (yield* engineTime) }
      const runs = [...(this.state.runs ?? []).filter(({ suffix }) => suffix !== run.suffix), run]
      const allows = this.state.plan.overlap === "allow"
      this.state = { ...this.state, runs: allows ? runs.slice(-mostUnread) : runs }
      if (!allows && found?.endedAt === undefined) this.#going.push(run)
    })
  }
}

/** Reads each run by its id, since a listing may lag. It gives those that are going, and all that are still of interest. */
const readRuns = Effect.fnUntraced(function* (name: string, state: State) {
  const runs = yield* runsOf(name, state, { status: ["running", "parked"] })
  if (state.plan.overlap === "allow") return { runs, going: [] }
  const found = yield* Effect.forEach(runs, (run) => findSummary(idOf(name, run)), { concurrency: 10 })
  const going = runs.filter((_, index) => found[index] && found[index].endedAt === undefined)
  const failed = runs.filter((_, index) => found[index]?.status === "failed").slice(-mostFailed)
  return { runs: runs.filter((run) => going.includes(run) || failed.includes(run) || run === runs.at(-1)), going }
})

/** Gives up a turn for an order. The ticks whose runs a lost attempt has started stay ahead of that order. */
const held = Effect.fnUntraced(function* (name: string, given: State, turnAt: number) {
  const receipts = new Receipts(name, given)
  let state = given
  while (!state.paused && !isOver(state) && state.tick <= turnAt) {
    if ((yield* findStarted(receipts, tickId(name, state.tick), state.tick)) === undefined) break
    state = advanced(state, state.tick)
  }
  return { ...state, turnAt }
})

/** Does what a schedule has to do by the time of its turn, and gives its next state. */
export const takeTurn = Effect.fnUntraced(function* (
  name: string,
  { turnAt, ...state }: State,
  startRun: StartRun
): Effect.fn.Return<State, StoreError | WorkflowError, Engine> {
  // A body of format 1 or 2 has not looked for earlier orders. The body that follows it will.
  if (turnAt === undefined) return state
  if (yield* hasUnseenOrder(name, turnAt)) return yield* held(name, state, turnAt)
  const { going, runs } = yield* readRuns(name, state)
  const turn = new Turn(name, { ...advanced(state, turnAt), runs }, going, turnAt, startRun)
  let next = yield* turn.step()
  // What is done gets stored first. A step that has failed is the first of the next turn, which then reports it.
  for (let steps = 1; next === "goOn" && steps < mostSteps; steps++)
    next = yield* Effect.catchCause(
      Effect.suspend(() => turn.step()),
      () => Effect.succeed("stop" as const)
    )
  return turn.state
})
