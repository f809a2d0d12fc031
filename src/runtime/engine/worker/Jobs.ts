import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { constUndefined } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { holdsSecret } from "../../../internal/secrets.ts"
import { readWorkerInfo } from "../../contract/views.ts"
import { callOfJob } from "../../decider/jobCode.ts"
import { settle, toSpec } from "../../decider/settle.ts"
import { type OpenActivity, toOpenActivity } from "../../decider/Steps.ts"
import { blame } from "../../decider/suspicion.ts"
import { currentFormat } from "../../model/formats/rules.ts"
import type { EventOf } from "../../model/history.ts"
import type { Report, TaskSpec } from "../../model/messages.ts"
import { lacksKey } from "../../model/sealed.ts"
import { reportAttempts } from "../../supervisor/metrics.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { type ClaimedRun, type FirstAttempt, Store, type TaskRow } from "../store/Store.ts"
import { Attempts } from "./Attempts.ts"
import { recordEnding } from "./ending.ts"
import { Fibers } from "./Fibers.ts"
import { RunCache } from "./RunCache.ts"
import { Self } from "./Self.ts"
import { Statistics } from "./Statistics.ts"
import { StoredRun } from "./StoredRun.ts"
import { toTask } from "./tasks.ts"
import { Wakeups } from "./Wakeups.ts"

/** An attempt that lasts for so many milliseconds gets a task, so that others can see it and stop it. */
export const briefAttempt = 500

/** A job's one call, as its body would have made it. */
interface Call {
  readonly open: OpenActivity
  readonly spec: TaskSpec
}

/** A job whose attempt is under way, and whose history has only its start. */
interface RunningJob {
  readonly claimed: ClaimedRun
  readonly open: OpenActivity
  readonly task: TaskRow
  /** Set once a write is under way for it: the callbacks that wait until the job has ended or become an ordinary run. */
  waiting: Array<() => void> | undefined
}

const needs = Effect.all({
  attempts: Attempts.Service,
  fibers: Fibers.Service,
  recovery: Recovery,
  runs: RunCache.Service,
  self: Self.Service,
  statistics: Statistics.Service,
  store: Store,
  storedRun: StoredRun.maker,
  time: StoreTime,
  wakeups: Wakeups
})

/**
 * Starts a job's first attempt under the claim of its run, with no body and no task. If that soon succeeds, one write
 * ends the run. Anything else makes it an ordinary run: its call and its task are stored, and its attempt goes on.
 */
export class Jobs {
  static readonly Service = Context.Service<Jobs>("effect-pulse/worker/Jobs")
  static readonly layer = Layer.effect(
    Jobs.Service,
    Effect.map(needs, (parts) => new Jobs(parts))
  )
  readonly #parts: Effect.Success<typeof needs>
  /** Oldest first. */
  readonly #byKey = new Map<string, RunningJob>()
  /** The jobs that a second claim has brought within the last lease, before the first had its answer. Each has that time. */
  readonly #reclaimed = new Map<string, number>()

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
    parts.attempts.runs = this
  }

  /** Takes in any run that was claimed in this term of the lease. What is no new job goes to the cache. */
  deliver(claimed: ClaimedRun, term: number): void {
    const { firstAttempt, hasSlot, run } = claimed
    if (this.#byKey.has(run.key)) return this.whenOrdinary(run.key, () => this.deliver(claimed, term))
    if (firstAttempt === null || this.#parts.runs.has(run.key)) return this.#parts.runs.deliver(claimed)
    if (run.takeovers > 0) return this.#parts.fibers.fork(this.#reportLoss(claimed, firstAttempt))
    if (!hasSlot) this.#noteReclaimed(run.key)
    if (!hasSlot || !this.#isFresh(run.key, firstAttempt) || !this.#start(claimed, term))
      this.#parts.runs.deliver(claimed)
  }

  /** Calls `next` once the run is an ordinary one. A job whose attempt is under way is made one first. */
  whenOrdinary(key: string, next: () => void): void {
    const job = this.#byKey.get(key)
    if (job === undefined) return next()
    if (job.waiting !== undefined) return void job.waiting.push(next)
    job.waiting = [next]
    this.#parts.fibers.fork(this.#makeOrdinary(job))
  }

  /** Waits until a run's task is stored, so that a heartbeat can be. */
  awaitTask(key: string): Effect.Effect<void> {
    return Effect.suspend(() => {
      const isStored = Deferred.makeUnsafe<void>()
      this.whenOrdinary(key, () => Deferred.doneUnsafe(isStored, Effect.void))
      return Deferred.await(isStored)
    })
  }

  /** Takes in the report of any attempt that ran here. `onAnswer` is told whether it was stored. */
  report(key: string, report: Report, onAnswer: (isStored: boolean) => void): void {
    const job = this.#byKey.get(key)
    const { end } = report
    const toBody = (): void => this.#parts.runs.report(key, report, onAnswer)
    if (job === undefined || job.waiting !== undefined || end._tag !== "Succeeded" || holdsSecret(end.value))
      return this.whenOrdinary(key, toBody)
    const waiting: Array<() => void> = (job.waiting = [])
    const stored = Effect.flatMap(this.#end(job, report), (isStored) => {
      waiting.unshift(isStored ? () => onAnswer(true) : toBody)
      return isStored ? Effect.sync(() => this.#leave(job)) : this.#makeOrdinary(job)
    })
    this.#parts.fibers.fork(stored)
  }

  /** Makes the jobs ordinary whose attempts are no longer brief. */
  sweep(): void {
    const { time, wakeups } = this.#parts
    const now = time.now()
    for (const [key, { task }] of this.#byKey) {
      if (task.startedAt! + briefAttempt > now) return wakeups.jobs.at(task.startedAt! + briefAttempt)
      this.whenOrdinary(key, constUndefined)
    }
  }

  #noteReclaimed(key: string): void {
    const { time } = this.#parts
    const { settings } = this.#parts.self
    for (const [other, at] of this.#reclaimed) if (at < time.now() - settings.lease) this.#reclaimed.delete(other)
    this.#reclaimed.set(key, time.now())
  }

  /**
   * Whether a claim can be trusted without a write. Its answer may come late, when a message or the end of its time has made
   * the job due again, and the job may then have run already.
   */
  #isFresh(key: string, { startedAt }: FirstAttempt): boolean {
    const { time } = this.#parts
    const { settings } = this.#parts.self
    return !this.#reclaimed.has(key) && time.now() - startedAt < settings.lease / 2
  }

  /** A job's call, or `undefined` if it needs a body, as when its start cannot be read. */
  #callOf({ run }: ClaimedRun, first: string | undefined): Call | undefined {
    const call = Result.try((): Call | undefined => {
      // Only this format's own code has written such a start, so it needs no Schema, which would cost a tenth of a job.
      const started: EventOf<"RunStarted"> = JSON.parse(first!)
      if (started.format !== currentFormat || holdsSecret(started.payload)) return undefined
      const { isEncrypted, newId, policyOf } = this.#parts.runs.defaults
      const due = run.inLine ? { ...started, at: run.inLine.dueAt } : started
      const open = toOpenActivity(1, callOfJob(due, { taskList: run.taskList, policyOf, newId }))
      const { labels, trace, workflow } = started
      return { open, spec: toSpec({ runId: run.id, workflow, labels, trace, refusesSecrets: !isEncrypted }, open) }
    })
    return first === undefined ? undefined : Result.getOrUndefined(call)
  }

  #start(claimed: ClaimedRun, term: number): boolean {
    const { time, wakeups } = this.#parts
    const now = time.now()
    const call = this.#callOf(claimed, claimed.history?.[0])
    const claim = call && this.#parts.attempts.reserve(call.open, now, "chosen")
    if (!call || !claim) return false
    // The store knows the attempt by the token of its run, in case it has to make the task itself.
    const task = toTask(claimed.run, call.open, call.spec, { worker: claim.worker, token: claimed.token }, now)
    this.#byKey.set(claimed.run.key, { claimed, open: call.open, task, waiting: undefined })
    wakeups.jobs.at(now + briefAttempt)
    this.#parts.attempts.start(task, term, call.spec)
    return true
  }

  /** Stores the call, its success and the end of the run in one write. That is refused if a message has come. */
  #end({ claimed, open }: RunningJob, report: Report): Effect.Effect<boolean> {
    const { time, statistics } = this.#parts
    const { context } = this.#parts.fibers
    const stored = this.#parts.storedRun(claimed)
    const write = stored.draft(time.now())
    const succeeded = settle(open, report, write.at, constUndefined) as EventOf<"ActivitySucceeded">
    write.events = [JSON.stringify(open.scheduled), JSON.stringify(succeeded)]
    if (claimed.succession) write.succession = claimed.succession
    recordEnding(time, write, claimed.run, { _tag: "Succeeded", value: succeeded.value }, [])
    return Effect.map(stored.commit(write), (isStored) => {
      const attempts = isStored ? [[open.scheduled, succeeded.attempt] as const] : []
      statistics.countAttempts(attempts)
      reportAttempts(context, claimed.run, attempts)
      return isStored
    })
  }

  #makeOrdinary(job: RunningJob): Effect.Effect<void> {
    const { claimed, open, task } = job
    const events = [JSON.stringify(open.scheduled)]
    return Effect.map(this.#parts.storedRun(claimed).write({ events, addTasks: [task], wakeAt: null }), (isStored) => {
      if (isStored) this.#parts.runs.load({ ...claimed, events: 2, history: [...claimed.history!, ...events] })
      else this.#parts.attempts.interrupt(task)
      this.#leave(job)
    })
  }

  #leave({ claimed, waiting }: RunningJob): void {
    this.#byKey.delete(claimed.run.key)
    for (const next of waiting!) next()
  }

  /** An earlier owner may have begun the attempt, so that is stored as lost with it. The run's policy then decides. */
  #reportLoss(claimed: ClaimedRun, { startedAt, worker: id }: FirstAttempt): Effect.Effect<void> {
    const { recovery, store, time } = this.#parts
    const { key } = claimed.run
    return Effect.gen({ self: this }, function* () {
      const [first] = claimed.history ?? (yield* recovery.retryForever(store.history(key, 0, 1)))
      const call = this.#callOf(claimed, first)
      // Without the key only the report is stored. The body makes its call again at the same position, and finds that.
      if (call === undefined && !lacksKey(first ?? null)) return this.#parts.runs.deliver(claimed)
      const lost = (yield* recovery.retryForever(store.workers())).find((other) => other.id === id)
      const { identity: worker = id, onTrial, runsLostCall } = lost === undefined ? {} : readWorkerInfo(lost.info)
      const [suspects] = blame(runsLostCall ? [0, 1] : [0], onTrial !== undefined)
      const report: Report = {
        _tag: "Report",
        at: time.now(),
        task: call?.open.task ?? 1,
        worker,
        startedAt,
        end: { _tag: "Failed", cause: { _tag: "WorkerLost", worker } },
        ...(lost && { observed: { workerSeenAt: lost.lastSeenAt, ...(suspects !== undefined && { suspects }) } })
      }
      const outbox = [{ key, message: JSON.stringify(report) }]
      yield* this.#parts.storedRun(claimed).write({
        events: call ? [JSON.stringify(call.open.scheduled)] : [],
        outbox,
        takeovers: 0
      })
    })
  }
}
