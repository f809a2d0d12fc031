import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { messageOf } from "../../../internal/text.ts"
import { interruptGrace } from "../../../policy/timeouts.ts"
import type { OpenActivity } from "../../decider/Steps.ts"
import { type Progress, read, type Report, type TaskSpec } from "../../model/messages.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { startDeadline } from "../../supervisor/deadlines.ts"
import { type Conclusion, HostedAttempt } from "../../supervisor/HostedAttempt.ts"
import type { Claim, TaskRow } from "../store/Store.ts"
import { limitOf, noHandler, orNever, storedDeadline, storeReport, unreadableTask, unstorable } from "./tasks.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** Hands a report straight to its run, if this worker owns that, and says whether it was stored. */
export type ReportToOwner = (run: string, report: Report) => Effect.Effect<boolean>

const nameOf = (task: { readonly run: string; readonly id: number }): string => `${task.run}/${task.id}`

const onStoreTime = (conclusion: Conclusion, skew: number): Conclusion => {
  const { observed } = conclusion
  if (observed?.lastBeatAt === undefined) return conclusion
  return { ...conclusion, observed: { ...observed, lastBeatAt: observed.lastBeatAt - skew } }
}

/** The tasks that a worker holds, each from its claim until its report is stored. */
export class Attempts {
  readonly #worker: WorkerContext
  readonly #reportToOwner: ReportToOwner
  readonly #claimed = new Map<string, HostedAttempt | undefined>()
  /** The stored size of the tasks that it holds. */
  #bytes = 0

  constructor(worker: WorkerContext, reportToOwner: ReportToOwner) {
    this.#worker = worker
    this.#reportToOwner = reportToOwner
  }

  /** How many more bytes of tasks it may take on. */
  get bytesLeft(): number {
    return this.#worker.budget.attempts - this.#bytes
  }

  /** Takes a slot for a new attempt that can start here and now, without passing through the queue. */
  reserve(open: OpenActivity, now: number): Claim | null {
    const { closeAt, dueAt, scheduled } = open
    const { id, registry, settings, slots } = this.#worker
    const { activity, pin, taskList } = scheduled
    const isForHere =
      taskList === settings.taskList && registry.activities.has(activity) && (typeof pin !== "string" || pin === id)
    // A task with a limit goes through the queue, because only the store can count across workers.
    const isInTime = dueAt <= now && now < startDeadline({ timeouts: scheduled.timeouts, dueAt, closeAt })
    const fits = isInTime && isForHere && limitOf(open) === null && this.bytesLeft > 0
    return fits && !slots.backlog && this.#worker.isOpen && slots.take(1) === 1 ? this.#worker.newClaim() : null
  }

  /**
   * Runs a task that is stored as started and has a slot. It is handed back if the lease has lapsed since `term`, or if
   * the store's answer came so late that others could take it for timed out before this worker does.
   */
  start(task: TaskRow, term: number, known?: TaskSpec): void {
    const { backend, lease } = this.#worker
    const isFresh = backend.clock.currentTimeMillisUnsafe() - task.startedAt! < interruptGrace
    this.hold(task)
    const work = Effect.suspend(() =>
      this.#worker.isOpen && lease.holds(term) && isFresh && !task.cancelled
        ? this.#perform(task, known)
        : this.#handBack(task)
    )
    const forget = Effect.sync(() => {
      if (this.bytesLeft <= 0) this.#worker.wakeups.poll.now()
      if (this.#claimed.delete(nameOf(task))) this.#bytes -= task.spec.length
    })
    this.#worker.fork(Effect.ensuring(work, forget))
  }

  /** Counts a task as held. One with a reserved slot counts from before its write. */
  hold(task: TaskRow): void {
    if (this.holds(task)) return
    this.#claimed.set(nameOf(task), undefined)
    this.#bytes += task.spec.length
  }

  holds(task: TaskRow): boolean {
    return this.#claimed.has(nameOf(task))
  }

  interrupt(task: { readonly run: string; readonly id: number }): void {
    this.#claimed.get(nameOf(task))?.interrupt()
  }

  interruptAll(): void {
    for (const attempt of this.#claimed.values()) attempt?.interrupt()
  }

  #handBack(task: TaskRow): Effect.Effect<void> {
    const { backend, identity, slots } = this.#worker
    slots.refund(1)
    const at = backend.clock.currentTimeMillisUnsafe()
    return this.#report(task, { _tag: "Report", at, task: task.id, worker: identity, end: { _tag: "Interrupted" } })
  }

  #perform(task: TaskRow, known: TaskSpec | undefined): Effect.Effect<void> {
    const { backend, id: pin, identity, slots, statistics } = this.#worker
    const startedAt = backend.clock.currentTimeMillisUnsafe()
    statistics.arrivals.mark(task.dueAt, startedAt)
    statistics.running++
    const spec = Result.try(() => known ?? read.taskSpec(task.spec))
    const wasLost = Result.isSuccess(spec) && spec.success.losses !== undefined
    const conclusion = Result.match(spec, {
      onSuccess: (readable) => this.#run(task, readable, startedAt),
      onFailure: (error) => Effect.succeed<Conclusion>({ end: unreadableTask(messageOf(error)) })
    })
    return Effect.flatMap(conclusion, (concluded) => {
      const at = backend.clock.currentTimeMillisUnsafe()
      statistics.running--
      statistics.completions.mark(at, at)
      slots.release()
      const ended = onStoreTime(concluded, backend.time.skew)
      return this.#report(
        task,
        { _tag: "Report", at, task: task.id, worker: identity, pin, startedAt, ...ended },
        wasLost
      )
    })
  }

  #run(task: TaskRow, spec: TaskSpec, startedAt: number): Effect.Effect<Conclusion> {
    const { backend, context, identity, registry } = this.#worker
    const code = registry.activities.get(task.activity)
    if (code === undefined) return Effect.succeed({ end: noHandler(identity) })
    // The attempt keeps to this process's clock, and what is stored to the store's.
    const { recovery, submit, time } = backend
    const save = (local: Progress): Effect.Effect<boolean, StoreError> => {
      const progress = { ...local, at: local.at - time.skew }
      return submit({
        _tag: "Beat",
        key: task.run,
        id: task.id,
        token: task.claim!.token,
        progress: JSON.stringify(progress),
        deadline: orNever(storedDeadline(spec, startedAt, progress.at))
      })
    }
    const attempt: HostedAttempt = new HostedAttempt({
      code,
      spec: spec.closeAt === undefined ? spec : { ...spec, closeAt: spec.closeAt + time.skew },
      callKey: `${task.run}-${spec.call}`,
      context,
      save: (newest) =>
        Effect.catch(recovery.retryUnlessPermanent(Effect.suspend(() => save(newest()))), (error) =>
          Effect.sync(() => (attempt.interrupt(unstorable("checkpoint", error)), false))
        )
    })
    this.#claimed.set(nameOf(task), attempt)
    return attempt.run()
  }

  #report(task: TaskRow, report: Report, wasLost = false): Effect.Effect<void> {
    // The end of a task frees its limit, so it goes through the store, where every worker hears of it. So does the
    // end of one that has lost a worker before: if it is the body that dies of the result, the result is then kept.
    return Effect.flatMap(
      task.limit === null && !wasLost ? this.#reportToOwner(task.run, report) : Effect.succeed(false),
      (stored) => (stored ? Effect.void : storeReport(this.#worker.backend, task, report))
    )
  }
}
