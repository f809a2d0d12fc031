// One pass over what a schedule has due. A pass runs in an activity, whose attempt may be lost after it has started
// runs. So the pass first looks for each tick's run and receipt, and a pass that skips missed ticks starts no run.
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Tracer from "effect/Tracer"
import { asSentence, messageOf } from "../../internal/text.ts"
import { findSummary } from "../contract/ownRuns.ts"
import type { Engine } from "../contract/service.ts"
import { engineTime } from "../contract/time.ts"
import type { RunSummary } from "../contract/views.ts"
import {
  failed,
  later,
  missed,
  overlapping,
  overlapsAfter,
  type Skip,
  skipped,
  toStarted,
  without
} from "../cron/pass.ts"
import { noSkips, withStarted } from "../cron/skips.ts"
import {
  type Due,
  dueTicks,
  isLive,
  nextBackfill,
  type Started,
  type State,
  timesOf,
  type Version,
  versionOf
} from "../cron/state.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"
import { firstId, idOf, latestOf, tickId } from "./ids.ts"
import { dueSince, Receipts } from "./receipts.ts"

/** Starts the run of a tick. */
export type StartRun = (
  id: string,
  tick: DateTime.Zoned,
  version: Version
) => Effect.Effect<unknown, WorkflowError, Engine>

/** With `overlap: "allow"` no run is read. The schedule still remembers this many runs, in case `overlap` changes. */
const mostUnread = 20

type Step = Effect.Effect<"goOn" | "stop", WorkflowError, Engine>

/** The run of a tick or a trigger, or `undefined` if the run has not been started. */
type Found = RunSummary | "purged" | undefined

/** Looks for the run with an id that has been due since a time. */
export const findStarted = Effect.fnUntraced(function* (
  receipts: Receipts,
  id: string,
  since: number
): Effect.fn.Return<Found, WorkflowError, Engine> {
  const run = yield* findSummary(id)
  if (run !== undefined || !(yield* receipts.has(id, since))) return run
  // An earlier attempt may have started the run only just now.
  return (yield* findSummary(id)) ?? "purged"
})

/**
 * Regular ticks start in order, and so do backfilled ticks. Each trigger is a queue of its own, so it passes whatever
 * is stuck.
 */
const queueOf = ({ first, isBackfill, isTrigger }: Due): string | number =>
  isTrigger ? first : isBackfill ? "backfill" : "ticks"

/** One pass of a schedule, which is made at the time `now`. */
export class Pass {
  state: State
  readonly #name: string
  readonly #now: number
  readonly #startRun: StartRun
  readonly #receipts: Receipts
  /** The runs that hold up a tick, oldest first. */
  readonly #going: Array<Started>
  /** The queues whose first entry waits or has failed. */
  readonly #stuck = new Set<string | number>()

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
    return Effect.gen({ self: this }, function* () {
      const due = this.#next()
      if (due === undefined) return "stop"
      const [id, since] = [firstId(this.#name, due), Math.max(dueSince(due), due.first)]
      const found = yield* findStarted(this.#receipts, id, since)
      if (found === "purged") return this.#settle(due)
      if (found !== undefined && found.workflow === versionOf(this.state, due).plan.workflow)
        return this.#settle(due, found)
      if (due.isDropped) return yield* this.#skip({ of: due, span: due, reason: "byHand" })
      if (found !== undefined)
        return yield* this.#skip({ of: due, span: { first: due.first, last: due.first }, reason: "idTaken" })
      const skip = isLive(due) ? (overlapping(this.state, this.#going) ?? missed(this.state, this.#now)) : undefined
      if (skip !== undefined) return yield* this.#skip(skip)
      const [oldest] = this.#going
      return yield* oldest === undefined || due.isTrigger ? this.#start(due, id, since) : this.#wait(due, oldest)
    })
  }

  #next(): Due | undefined {
    const [{ due = [] }, backfill] = [this.state, nextBackfill(this.state)]
    const inOrder = [...due.filter(({ isBackfill }) => !isBackfill), ...(backfill ? [backfill] : [])]
    return due.find(({ isDropped }) => isDropped) ?? inOrder.find((each) => !this.#stuck.has(queueOf(each)))
  }

  #skip(skip: Skip): Step {
    const { of, reason, span } = skip
    const ids = of.isTrigger ? [firstId(this.#name, of)] : [span.first, span.last].map((at) => tickId(this.#name, at))
    const skips = `Schedule "${this.#name}" skips "${[...new Set(ids)].join('" to "')}"`
    this.state = skipped(this.state, skip)
    switch (reason) {
      case "missed":
        return Effect.as(Effect.logWarning(`${skips}, as over a minute late.`), "stop")
      case "idTaken":
        return Effect.as(Effect.logWarning(`${skips}, because another run has that id.`), "goOn")
      case "overlap":
        return Effect.as(
          Effect.logInfo(`${skips}, because "${idOf(this.#name, this.#going[0]!)}" has not ended.`),
          "goOn"
        )
      default:
        return Effect.as(Effect.logInfo(`${skips}, as an operator has asked.`), "goOn")
    }
  }

  /** `"cancel"` spares a run that catches up, until a tick has come since it began. */
  #wait(due: Due, oldest: Started): Step {
    return Effect.gen({ self: this }, function* () {
      this.#stuck.add(queueOf(due))
      if (due.isBackfill) {
        this.state = { ...this.state, backfillAt: later(this.#now, oldest.at) }
        return "goOn" as const
      }
      const newest = dueTicks(this.state).at(-1)!.last
      const cancels = this.state.plan.overlap === "cancel"
      const replaced = this.#going.filter((run) => cancels && overlapsAfter(run) < newest)
      const note = `"${tickId(this.#name, due.first)}" takes its place.`
      for (const run of replaced) yield* Runs.cancel(idOf(this.#name, run), { note })
      const since = replaced.length > 0 ? newest : Math.max(due.first, oldest.at)
      this.state = { ...this.state, retryAt: later(this.#now, since) }
      return "goOn" as const
    })
  }

  /** Starts an entry's first run in a trace of its own, or keeps the reason why the run cannot be started. */
  #start(due: Due, id: string, since: number): Step {
    return Effect.gen({ self: this }, function* () {
      const time = DateTime.makeZonedUnsafe(due.first, { timeZone: timesOf(this.state, due).timeZone })
      const start = Effect.suspend(() => this.#startRun(id, time, versionOf(this.state, due)))
      const exit = yield* this.#receipts.sign(id, since, start).pipe(
        Effect.updateContext((context: Context.Context<Engine>) => Context.omit(Tracer.ParentSpan)(context)),
        Effect.exit
      )
      if (Exit.isSuccess(exit)) return this.#settle(due, { startedAt: yield* engineTime })
      const message = asSentence(messageOf(Cause.squash(exit.cause)))
      if (message !== due.failure?.message)
        yield* Effect.logError(`Schedule "${this.#name}" cannot start "${id}". ${message}`)
      this.#stuck.add(queueOf(due))
      this.state = failed(this.state, due, message, this.#now)
      return "goOn"
    })
  }

  /** Takes an entry's first tick out of what is due, and keeps track of its run unless the run has been purged. */
  #settle(due: Due, found?: { readonly startedAt: number; readonly endedAt?: number | undefined }): "goOn" {
    const { plan, runs = [], skips = noSkips } = this.state
    const run =
      found && toStarted(this.state, due, firstId(this.#name, due).slice(this.#name.length + 1), found.startedAt)
    const all = run ? [...runs.filter(({ suffix }) => suffix !== run.suffix), run] : runs
    const latest = latestOf(all)
    const allows = plan.overlap === "allow"
    if (run && !allows && found.endedAt === undefined) this.#going.push(run)
    this.state = {
      ...without(this.state, due, { first: due.first, last: due.first }),
      runs: allows ? all.filter((each, index) => index >= all.length - mostUnread || each === latest) : all,
      skips: isLive(due) ? withStarted(skips) : skips
    }
    return "goOn"
  }
}
