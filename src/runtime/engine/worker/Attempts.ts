import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { BusyMap } from "../../../internal/BusyMap.ts"
import { messageOf } from "../../../internal/text.ts"
import { interruptGrace } from "../../../policy/timeouts.ts"
import type { OpenActivity } from "../../decider/Steps.ts"
import { leasesOnTrial } from "../../decider/suspicion.ts"
import type { ActivityCode } from "../../model/handler.ts"
import { noHandler } from "../../decider/unreadable.ts"
import { newCallKey, type Progress, read, type Report, type TaskSpec } from "../../model/messages.ts"
import { whySealed } from "../../model/sealed.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { countedFrom, startDeadline } from "../../supervisor/deadlines.ts"
import { type Conclusion, HostedAttempt, startOf } from "../../supervisor/HostedAttempt.ts"
import { Journal } from "../client/Journal.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { rankOf } from "../store/queues.ts"
import type { Claim, TaskRow } from "../store/Store.ts"
import { appendToFeed } from "./feeds.ts"
import { Fibers } from "./Fibers.ts"
import { Lease } from "./Lease.ts"
import { LeftToOthers } from "./LeftToOthers.ts"
import { LostCalls } from "./LostCalls.ts"
import { Pauses } from "./Pauses.ts"
import { Self } from "./Self.ts"
import { Slots } from "./Slots.ts"
import { Statistics } from "./Statistics.ts"
import { limitOf, orNever, storedDeadline, storeOrLog, storeReport, unreadableTask, unstorable } from "./tasks.ts"
import { Wakeups } from "./Wakeups.ts"

/** What attempts need from the runs that their worker owns. */
export interface OwnRuns {
  /**
   * Hands a report straight to its run, if this worker owns the run. `onAnswer` is told whether the report was stored.
   */
  readonly report: (run: string, report: Report, onAnswer: (isStored: boolean) => void) => void
  /** Waits until a run's tasks are stored. */
  readonly awaitTask: (run: string) => Effect.Effect<void>
}

/**
 * Which waiting work a new attempt may overtake to get a slot. A run that a claim has `chosen` for a slot overtakes all
 * work. A run that is `inSlice` overtakes the work of its own priority and fairness key. Any other run overtakes only
 * less urgent work.
 */
export type Standing = "chosen" | "inSlice" | "none"

/** With this many reports not yet stored, a worker claims no more work, because a crash would repeat their attempts. */
const mostUnstored = 500

/** A task from its claim until its report is stored. */
interface Held {
  readonly name: string
  /** Whether an earlier attempt of the task's call died with its worker. */
  wasLost: boolean
  attempt: HostedAttempt | undefined
}

const nameOf = (task: { readonly run: string; readonly id: number }): string => `${task.run}/${task.id}`

const onStoreTime = (conclusion: Conclusion, skew: number): Conclusion => {
  const { observed } = conclusion
  if (observed?.lastBeatAt === undefined) return conclusion
  return { ...conclusion, observed: { ...observed, lastBeatAt: observed.lastBeatAt - skew } }
}

const needs = Effect.all({
  fibers: Fibers.Service,
  journal: Journal,
  lease: Lease.Service,
  leftToOthers: LeftToOthers.make,
  pauses: Pauses.Service,
  recovery: Recovery,
  self: Self.Service,
  slots: Slots.Service,
  statistics: Statistics.Service,
  time: StoreTime,
  wakeups: Wakeups
})

/** The tasks that a worker holds, each from its claim until its report is stored. */
export class Attempts {
  static readonly Service = Context.Service<Attempts>("effect-pulse/worker/Attempts")
  static readonly layer = Layer.effect(
    Attempts.Service,
    Effect.map(needs, (parts) => new Attempts(parts))
  )
  readonly #parts: Effect.Success<typeof needs>
  /** `Jobs` sets this field when it is built, because `Jobs` and `Attempts` depend on each other. */
  runs!: OwnRuns
  readonly #lostCalls: LostCalls
  readonly #held = new BusyMap<string, Held>()
  /** The stored size of the tasks that the worker holds. */
  #bytes = 0
  #unstored = 0

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
    this.#lostCalls = new LostCalls(parts.lease)
    parts.lease.onLost = () => this.interruptAll()
  }

  /** How many more bytes of tasks the worker may claim. */
  get bytesLeft(): number {
    return this.#parts.self.budget.attempts - this.#bytes
  }

  /** Whether the worker holds so many bytes or unstored reports that it should claim no more tasks. */
  get isFull(): boolean {
    return this.bytesLeft <= 0 || this.#unstored >= Math.max(mostUnstored, this.#parts.self.settings.concurrency)
  }

  /** The activities whose tasks the worker claims at present. */
  get claimable(): ReadonlyArray<string> {
    return this.#parts.leftToOthers.claimable
  }

  /** Whether a call's next attempt could start on this worker now, given a free slot. */
  isForHere(open: OpenActivity, now: number): boolean {
    const { closeAt, dueAt, scheduled } = open
    const { id, registry, settings } = this.#parts.self
    const { activity, pin, taskList, timeouts } = scheduled
    const isOwn =
      taskList === settings.taskList && registry.activities.has(activity) && (typeof pin !== "string" || pin === id)
    const isInTime = dueAt <= now && now < startDeadline({ timeouts, dueAt, closeAt })
    // A task with a limit goes through the queue, because only the store can count across workers.
    return isOwn && isInTime && limitOf(open) === null && !this.#parts.pauses.covers(activity)
  }

  /** Takes a slot for a new attempt that can start without passing through the queue. */
  reserve(open: OpenActivity, now: number, standing: Standing): Claim | null {
    const { slots } = this.#parts
    const { isOpen } = this.#parts.lease
    if (!isOpen || this.bytesLeft <= 0 || !this.isForHere(open, now)) return null
    const isNext =
      standing === "chosen" || !slots.backlog || slots.isAhead(rankOf(open.scheduled), standing === "inSlice")
    return isNext && slots.take(1) === 1 ? this.#parts.self.newClaim() : null
  }

  /**
   * Runs a task that is stored as started and has a slot. The task is handed back if it is paused, if it cannot be
   * decrypted, or if the lease has lapsed since `term`. It is also handed back if the store answered so late that other
   * workers could time the task out before this worker does.
   */
  start(task: TaskRow, term: number, known?: TaskSpec): void {
    const { lease, pauses, slots, time } = this.#parts
    const { identity } = this.#parts.self
    const at = time.now()
    const held = this.hold(task)
    const unreadable = known ? undefined : whySealed(task.spec)?.message
    const isInTime = lease.holds(term) && at - task.startedAt! < interruptGrace
    const isWanted = !lease.isStopping && !task.cancelled && !pauses.covers(task.activity)
    if (!isWanted || !isInTime || unreadable !== undefined) {
      slots.refund(1)
      const handBack = (end: Report["end"]): void =>
        this.#report(task, held, { _tag: "Report", at, task: task.id, worker: identity, end })
      if (unreadable === undefined) return handBack({ _tag: "Interrupted" })
      const handOver = (heir: string | undefined): void =>
        handBack(heir === undefined ? unreadableTask(unreadable) : { _tag: "Interrupted", heir })
      return this.#parts.fibers.fork(Effect.map(this.#parts.leftToOthers.heirOf(task), handOver))
    }
    const spec = known ? Result.succeed(known) : Result.try(() => read.taskSpec(task.spec))
    if (held.wasLost || Result.isFailure(spec) || spec.success.losses === undefined)
      return this.#perform(task, held, spec, at)
    held.wasLost = true
    this.#parts.fibers.fork(Effect.map(this.#lostCalls.add(), () => this.start(task, term, spec.success)))
  }

  /** Counts a task as held. A task with a reserved slot is counted before its write is stored. */
  hold(task: TaskRow): Held {
    const name = nameOf(task)
    let held = this.#held.get(name)
    if (held !== undefined) return held
    this.#held.set(name, (held = { name, wasLost: false, attempt: undefined }))
    this.#bytes += task.spec.length
    return held
  }

  holds(task: TaskRow): boolean {
    return this.#held.has(nameOf(task))
  }

  interrupt(task: { readonly run: string; readonly id: number }): void {
    this.#held.get(nameOf(task))?.attempt?.interrupt()
  }

  interruptAll(): void {
    for (const [, { attempt }] of this.#held) attempt?.interrupt()
  }

  #perform(task: TaskRow, held: Held, spec: Result.Result<TaskSpec, unknown>, startedAt: number): void {
    const { time, slots, statistics, wakeups } = this.#parts
    const { id: pin, identity, registry } = this.#parts.self
    statistics.arrivals.mark(task.dueAt, startedAt)
    statistics.running++
    const conclude = (concluded: Conclusion): void => {
      const at = time.now()
      held.attempt = undefined
      statistics.running--
      wakeups.gauges.now()
      statistics.completions.mark(at, at)
      slots.release()
      const ended = onStoreTime(concluded, time.skew)
      this.#report(task, held, {
        _tag: "Report",
        at,
        task: task.id,
        worker: identity,
        pin,
        ...startOf(ended, startedAt),
        ...ended
      })
    }
    if (Result.isFailure(spec)) return conclude({ end: unreadableTask(messageOf(spec.failure)) })
    const code = registry.activities.get(task.activity)
    if (code === undefined) return conclude({ end: noHandler(identity) })
    const attempt = (held.attempt = this.#host(task, code, spec.success, startedAt))
    const supervised = Effect.map(attempt.run(), conclude)
    const trial = task.limit?.suspects ? Effect.forkChild(this.#endTrial(task, spec.success)) : undefined
    this.#parts.fibers.forkWith(trial ? Effect.andThen(trial, supervised) : supervised, attempt.context)
  }

  /**
   * Ends a suspect's trial once its worker has survived for `leasesOnTrial` leases. The attempt goes on, and the next
   * suspect may start.
   */
  #endTrial({ claim, id, run: key }: TaskRow, { losses = 0 }: TaskSpec): Effect.Effect<unknown> {
    const { time } = this.#parts
    const { settings } = this.#parts.self
    const { context } = this.#parts.fibers
    const write = Effect.suspend(() => {
      const at = time.now()
      return Effect.provideContext(storeOrLog({ _tag: "EndTrial", key, id, token: claim!.token, at }), context)
    })
    return Effect.delay(write, leasesOnTrial(losses) * settings.lease)
  }

  #host(task: TaskRow, code: ActivityCode, spec: TaskSpec, startedAt: number): HostedAttempt {
    // The attempt uses this process's clock, so times are converted to the store's clock before they are stored.
    const { journal, recovery, time } = this.#parts
    const save = (local: Progress): Effect.Effect<boolean, StoreError> => {
      const progress = { ...local, at: local.at - time.skew }
      return journal.submit({
        _tag: "Beat",
        key: task.run,
        id: task.id,
        token: task.claim!.token,
        progress: JSON.stringify(progress),
        deadline: orNever(storedDeadline(spec, countedFrom(startedAt, progress.paused), progress.at))
      })
    }
    const attempt: HostedAttempt = new HostedAttempt({
      code,
      spec: spec.closeAt === undefined ? spec : { ...spec, closeAt: spec.closeAt + time.skew },
      callKey: spec.callKey ?? newCallKey(task.run, spec.call),
      context: this.#parts.fibers.context,
      unreported: this.#parts.lease.unreported,
      appendToFeed: (batch) =>
        Effect.provideContext(
          Effect.andThen(this.runs.awaitTask(task.run), appendToFeed(task, spec, batch)),
          this.#parts.fibers.context
        ),
      save: (newest) =>
        Effect.catch(
          recovery.retryUnlessPermanent(Effect.flatMap(this.runs.awaitTask(task.run), () => save(newest()))),
          (error) => Effect.sync(() => (attempt.interrupt(unstorable("checkpoint", error)), false))
        )
    })
    return attempt
  }

  #report(task: TaskRow, held: Held, report: Report): void {
    if (held.wasLost) this.#lostCalls.remove()
    this.#unstored++
    if ("unreadable" in report.end) this.#parts.leftToOthers.add(task.activity)
    const onAnswer = (isStored: boolean): void =>
      isStored
        ? this.#forget(task, held)
        : this.#parts.fibers.fork(Effect.map(storeReport(task, report), () => this.#forget(task, held)))
    // A task with a limit ends in the store, where every worker hears of the vacancy. So does a task whose call has
    // lost a worker before: if the body then crashes on the result, the result is already stored.
    if (task.limit === null && !held.wasLost) this.runs.report(task.run, report, onAnswer)
    else onAnswer(false)
  }

  #forget(task: TaskRow, { name }: Held): void {
    if (this.isFull) this.#parts.wakeups.poll.now()
    this.#unstored--
    if (this.#held.delete(name)) this.#bytes -= task.spec.length
  }
}
