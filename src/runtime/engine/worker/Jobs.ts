import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { constUndefined } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { BusyMap } from "../../../internal/BusyMap.ts"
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
import { isAccepted, Journal, type WriteResult } from "../client/Journal.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { type ClaimedRun, type FirstAttempt, Store, type TaskRow } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"
import { Attempts } from "./Attempts.ts"
import { recordEnding } from "./ending.ts"
import { Fibers } from "./Fibers.ts"
import { RunCache } from "./RunCache.ts"
import { Self } from "./Self.ts"
import { Statistics } from "./Statistics.ts"
import { StoredRun } from "./StoredRun.ts"
import { toTask } from "./tasks.ts"
import { Wakeups } from "./Wakeups.ts"

/** A job's attempt gets a task after this many milliseconds, so that other processes can see and stop it. */
const briefAttempt = 500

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
  /**
   * Set once a write for the job is under way: the callbacks that wait until it has ended or become an ordinary run.
   */
  waiting: Array<() => void> | undefined
}

/** A job whose attempt has succeeded. */
interface Success {
  readonly job: RunningJob
  readonly report: Report
  readonly onAnswer: (isStored: boolean) => void
}

/** The write that ends a job, and what follows its first try. */
interface JobEnding {
  readonly write: AdvanceRun
  readonly finish: (firstResult: WriteResult) => Effect.Effect<void>
}

/**
 * A poller wakes two ticks after a slot is freed. Its claim goes first, so that the store has work while the endings are
 * built. Only speed depends on this order.
 */
const afterPoller = Effect.andThen(Effect.yieldNow, Effect.yieldNow)

const needs = Effect.all({
  attempts: Attempts.Service,
  fibers: Fibers.Service,
  journal: Journal,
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
 * Starts a job's first attempt under the claim of its run, with no body and no task. If the attempt succeeds quickly,
 * one write stores the call, its result and the end of the run. A failure, a heartbeat, a message or a slow attempt
 * makes the job an ordinary run: its call and its task are stored, and its attempt goes on. The history is the same
 * either way.
 */
export class Jobs {
  static readonly Service = Context.Service<Jobs>("effect-pulse/worker/Jobs")
  static readonly layer = Layer.effect(
    Jobs.Service,
    Effect.map(needs, (parts) => new Jobs(parts))
  )
  readonly #parts: Effect.Success<typeof needs>
  /** The jobs whose attempts are under way, oldest first. */
  readonly #byKey = new BusyMap<string, RunningJob>()
  /**
   * The jobs that a second claim returned before the first claim did, each with that time. They are kept for one lease.
   */
  readonly #reclaimed = new Map<string, number>()
  /** The successes whose endings have yet to be submitted. */
  readonly #successes: Array<Success> = []

  constructor(parts: Effect.Success<typeof needs>) {
    this.#parts = parts
    parts.attempts.runs = this
  }

  /**
   * Receives every run that was claimed in the lease's `term`. A run that is not a new job goes to the cache. A new job
   * that `wasPaused` during its claim is released, so that the next claim brings its messages.
   */
  deliver(claimed: ClaimedRun, term: number, wasPaused: boolean): void {
    const { firstAttempt, hasSlot, run } = claimed
    if (this.#byKey.has(run.key)) return this.whenOrdinary(run.key, () => this.deliver(claimed, term, wasPaused))
    if (firstAttempt === null || this.#parts.runs.has(run.key)) return this.#parts.runs.deliver(claimed)
    if (run.takeovers > 0) return this.#parts.fibers.fork(this.#reportLoss(claimed, firstAttempt))
    if (!hasSlot) this.#noteReclaimed(run.key)
    else if (wasPaused) return this.#parts.fibers.fork(Effect.asVoid(this.#parts.storedRun(claimed).release()))
    if (!hasSlot || !this.#isFresh(run.key, firstAttempt) || !this.#start(claimed, term))
      this.#parts.runs.deliver(claimed)
  }

  /** Calls `next` once the run is an ordinary run. A job whose attempt is under way is first made an ordinary run. */
  whenOrdinary(key: string, next: () => void): void {
    const job = this.#byKey.get(key)
    if (job === undefined) return next()
    if (job.waiting !== undefined) return void job.waiting.push(next)
    job.waiting = [next]
    this.#parts.fibers.fork(this.#makeOrdinary(job))
  }

  /** Waits until a run's task is stored, which a heartbeat needs. */
  awaitTask(key: string): Effect.Effect<void> {
    return Effect.suspend(() => {
      const isStored = Deferred.makeUnsafe<void>()
      this.whenOrdinary(key, () => Deferred.doneUnsafe(isStored, Effect.void))
      return Deferred.await(isStored)
    })
  }

  /** Receives the report of any attempt that ran on this worker. `onAnswer` is told whether the report was stored. */
  report(key: string, report: Report, onAnswer: (isStored: boolean) => void): void {
    const job = this.#byKey.get(key)
    const { end } = report
    if (job === undefined || job.waiting !== undefined || end._tag !== "Succeeded" || holdsSecret(end.value))
      return this.whenOrdinary(key, () => this.#parts.runs.report(key, report, onAnswer))
    job.waiting = []
    if (this.#successes.push({ job, report, onAnswer }) === 1)
      this.#parts.fibers.fork(Effect.flatMap(afterPoller, () => this.#endAll()))
  }

  /** Makes an ordinary run of each job whose attempt has lasted longer than `briefAttempt`. */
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
   * Whether a job may start under its claim without a further write. A claim's answer can arrive late. By then a
   * message or the end of the claim's time may have made the job due again, and the job may have run already.
   */
  #isFresh(key: string, { startedAt }: FirstAttempt): boolean {
    const { time } = this.#parts
    const { settings } = this.#parts.self
    return !this.#reclaimed.has(key) && time.now() - startedAt < settings.lease / 2
  }

  /** A job's call, or `undefined` if it needs a body, as when its start cannot be read. */
  #callOf({ run }: ClaimedRun, first: string | undefined): Call | undefined {
    const call = Result.try((): Call | undefined => {
      // Only the current format's code writes such a start, so it is parsed without a Schema. That saves a tenth of a
      // job's time.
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
    // The task uses the run's token, because the store uses that token if it has to create the task itself.
    const task = toTask(claimed.run, call.open, call.spec, { worker: claim.worker, token: claimed.token }, now)
    this.#byKey.set(claimed.run.key, { claimed, open: call.open, task, waiting: undefined })
    wakeups.jobs.at(now + briefAttempt)
    this.#parts.attempts.start(task, term, call.spec)
    return true
  }

  /** Stores the endings of the jobs that have just succeeded. They share one fiber and one batch. */
  #endAll(): Effect.Effect<void> {
    const { fibers, journal, time } = this.#parts
    const now = time.now()
    const endings = this.#successes.splice(0).map((success) => this.#toEnding(success, now))
    // Only an ending that was not stored has to wait for the store again, so only that one needs a fiber.
    const finishOne = (result: WriteResult, index: number): Effect.Effect<unknown> => {
      const finished = endings[index]!.finish(result)
      return isAccepted(result) ? Effect.exit(finished) : Effect.sync(() => fibers.fork(finished))
    }
    return Effect.flatMap(journal.submitAll(endings.map(({ write }) => write)), (results) =>
      Effect.forEach(results, finishOne, { discard: true })
    )
  }

  /** One write stores the call, its success and the end of the run. The write is refused if a message has arrived. */
  #toEnding({ job, onAnswer, report }: Success, now: number): JobEnding {
    const { fibers, runs, statistics, time } = this.#parts
    const { claimed, open } = job
    const stored = this.#parts.storedRun(claimed)
    const write = stored.draft(now)
    const succeeded = settle(open, report, now, constUndefined) as EventOf<"ActivitySucceeded">
    write.events = [JSON.stringify(open.scheduled), JSON.stringify(succeeded)]
    if (claimed.nextInLine) write.nextInLine = claimed.nextInLine
    recordEnding(time, write, claimed.run, { _tag: "Succeeded", value: succeeded.value }, [])
    const onStored = (isStored: boolean): Effect.Effect<void> => {
      if (!isStored) {
        job.waiting!.unshift(() => runs.report(claimed.run.key, report, onAnswer))
        return this.#makeOrdinary(job)
      }
      const attempts = [[open.scheduled, succeeded.attempt] as const]
      statistics.countAttempts(attempts)
      reportAttempts(fibers.context, claimed.run, attempts)
      onAnswer(true)
      this.#leave(job)
      return Effect.void
    }
    return { write, finish: (firstResult) => Effect.flatMap(stored.commit(write, firstResult), onStored) }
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

  /**
   * Handles a job whose earlier owner may have begun the attempt. The attempt is stored as lost with that worker, and
   * the run's retry policy then decides. It costs no retry if that worker's record names a likelier cause of its death.
   */
  #reportLoss(claimed: ClaimedRun, { startedAt, worker: id }: FirstAttempt): Effect.Effect<void> {
    const { recovery, store, time } = this.#parts
    const { key } = claimed.run
    return Effect.gen({ self: this }, function* () {
      const [first] = claimed.history ?? (yield* recovery.retryForever(store.history(key, 0, 1)))
      const call = this.#callOf(claimed, first)
      // Without the encryption key, only the report is stored. The body later makes its call at the same position, and
      // finds it.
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
