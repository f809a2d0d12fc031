import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { type Advance, Execution, type ExecutionOptions } from "../decider/Execution.ts"
import { read, type Report } from "../decider/history.ts"
import { toEnding } from "../engine/ending.ts"
import { messageOf, oneLine } from "../errors/text.ts"
import type { ClaimedRun, RunRow } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"
import { logAttempt } from "../supervisor/failure.ts"
import type { Attempts } from "./Attempts.ts"
import type { Host } from "./Host.ts"
import { toSpec, toTask } from "./tasks.ts"

/** What an owned run needs from its worker. */
export interface Owner {
  readonly host: Host
  readonly attempts: Attempts
  readonly deciding: Pick<ExecutionOptions, "telemetry" | "drawWait" | "policyOf">
  readonly fork: (effect: Effect.Effect<void>) => void
  readonly onGone: (run: OwnedRun) => void
}

interface Told {
  readonly report: Report
  readonly stored: Deferred.Deferred<boolean>
}

/** How soon a parked run is tried again. Another worker may have the code that it needs. */
const parkedRetry = 30_000

/**
 * A run that this worker holds. It has one write under way at a time, and nothing takes effect before that is
 * accepted. It goes only once its token is worthless, so two of these can never write under one token.
 */
export class OwnedRun {
  readonly row: RunRow
  readonly token: string
  /** Completes when the run is no longer held. */
  readonly gone = Deferred.makeUnsafe<void>()
  readonly #owner: Owner
  #history: ReadonlyArray<string> | undefined
  #execution: Execution | undefined
  /** How many events are stored, and how many messages they account for. */
  #position = 0
  #read: number
  readonly #inbox: Array<string> = []
  #told: Array<Told> = []
  #due = false
  #pumping = false
  #leaving = false

  /** `history` saves a read for a run that this worker has just created. */
  constructor(owner: Owner, claimed: ClaimedRun, history?: ReadonlyArray<string>) {
    this.#owner = owner
    this.row = claimed.run
    this.token = claimed.token
    this.#read = claimed.read
    this.#history = history
  }

  /** Takes in a claim. Two claims may bring the same messages. */
  deliver({ messages, read }: ClaimedRun): void {
    for (const message of messages.slice(Math.max(0, this.#read + this.#inbox.length - read))) this.#inbox.push(message)
    this.#poke()
  }

  /** Takes in the report of an attempt that ran here, and says whether it was stored. */
  tell(report: Report): Effect.Effect<boolean> {
    if (this.#leaving) return Effect.succeed(false)
    const stored = Deferred.makeUnsafe<boolean>()
    this.#told.push({ report, stored })
    this.#poke()
    return Deferred.await(stored)
  }

  /** Gives the run up with its next write. Its fibers are dropped, and no finalizer runs. */
  leave(): void {
    this.#leaving = true
    this.#poke()
  }

  #poke(): void {
    this.#due = true
    if (this.#pumping) return
    this.#pumping = true
    this.#owner.fork(this.#pump())
  }

  #pump(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const { recovery, store } = this.#owner.host.backend
      if (this.#execution === undefined) {
        this.#history ??= yield* recovery.insist(store.history(this.row.key, 0))
        this.#position = this.#history.length
      }
      while (this.#due) {
        this.#due = false
        if (yield* this.#step()) continue
        this.#leaving = true
        this.#owner.onGone(this)
        for (const { stored } of this.#told) yield* Deferred.succeed(stored, false)
        return yield* Deferred.succeed(this.gone, undefined)
      }
      this.#pumping = false
    })
  }

  /** Makes one write, and says whether the run is still held. */
  #step(): Effect.Effect<boolean> {
    const now = this.#owner.host.backend.clock.currentTimeMillisUnsafe()
    const decided = Result.try(() => this.#decide(now))
    const problem = Result.isFailure(decided) ? messageOf(decided.failure) : this.#execution?.problem
    return problem === undefined ? this.#commit(Result.getOrThrow(decided), now) : this.#park(problem, now)
  }

  #decide(now: number): Advance {
    const { deciding, host } = this.#owner
    const { id: runId, key: seed, taskList, workflow } = this.row
    const code = host.registry.workflows.get(workflow)!
    // A stray fiber is in the middle of an operation when it is noticed.
    const onStray = (): void =>
      this.#owner.fork(
        Effect.andThen(
          Effect.yieldNow,
          Effect.sync(() => this.#poke())
        )
      )
    this.#execution ??= new Execution(
      { ...deciding, code, runId, seed, taskList, onStray },
      this.#history!.map(read.event)
    )
    this.#history = undefined
    return this.#execution.advance([...this.#inbox.map(read.message), ...this.#told.map((told) => told.report)], now)
  }

  #commit(advance: Advance, now: number): Effect.Effect<boolean> {
    const { attempts, host } = this.#owner
    const { cancelTasks, events, failures, outcome } = advance
    const { term } = host.lease
    const told = this.#told.splice(0)
    const messages = this.#inbox.length
    const release = this.#leaving
    const next = Array.from(advance.schedule, (open) => ({
      task: toTask(this.row, open, release ? null : attempts.reserve(open, now), now),
      spec: toSpec(this.row.id, open)
    }))
    const write = this.#write(now, {
      events,
      read: this.#read + messages,
      wakeAt: this.#execution!.steps.timers.first?.at ?? null,
      addTasks: next.map(({ task }) => task),
      removeTasks: told.map(({ report }) => report.task),
      cancelTasks,
      release,
      ending: outcome === undefined ? null : toEnding(outcome)
    })
    return Effect.gen({ self: this }, function* () {
      const accepted = yield* write
      if (accepted) {
        this.#position += events.length
        this.#read += this.#inbox.splice(0, messages).length
        for (const [activity, attempt] of failures) yield* this.#log(logAttempt(activity, attempt))
      } else this.#leaving = true
      for (const { stored } of told) Deferred.doneUnsafe(stored, Effect.succeed(accepted))
      // A refused write may be the repeat of one that was stored, so its tasks are handed back to be sure.
      for (const { spec, task } of next) {
        if (task.hold !== null) attempts.start(accepted ? task : { ...task, cancelled: true }, term, spec)
      }
      if (!accepted) yield* this.#write(now, { wakeAt: now, release: true })
      return accepted && !release && outcome === undefined
    })
  }

  #park(reason: string, now: number): Effect.Effect<boolean> {
    const problem = reason
      .split("\n")
      .map((line) => oneLine(line))
      .join("\n")
    this.#leaving = true
    const write = this.#write(now, { wakeAt: now + parkedRetry, release: true, parked: problem })
    const warn = this.#log(Effect.logWarning(`Run "${this.row.id}" is parked. ${problem}`))
    return Effect.flatMap(write, (accepted) =>
      Effect.as(accepted && problem !== this.row.detail ? warn : Effect.void, false)
    )
  }

  #write(at: number, changes: Partial<AdvanceRun>): Effect.Effect<boolean> {
    const { recovery, submit } = this.#owner.host.backend
    return recovery.insist(
      submit({
        _tag: "AdvanceRun",
        key: this.row.key,
        token: this.token,
        at,
        position: this.#position,
        events: [],
        read: this.#read,
        wakeAt: null,
        addTasks: [],
        removeTasks: [],
        cancelTasks: [],
        release: false,
        parked: null,
        ending: null,
        ...changes
      })
    )
  }

  #log(line: Effect.Effect<void>): Effect.Effect<void> {
    return Effect.annotateLogs(line, { workflow: this.row.workflow, run: this.row.id })
  }
}
