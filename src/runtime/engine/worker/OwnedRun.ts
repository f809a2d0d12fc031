import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { messageOf, oneLine } from "../../../internal/text.ts"
import { type Advance, Execution, type ExecutionOptions } from "../../decider/Execution.ts"
import type { OutboundRequest } from "../../decider/Steps.ts"
import type { Event } from "../../model/history.ts"
import { read, type Report, type RunInput } from "../../model/messages.ts"
import type { ClaimedRun, RunRow } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"
import type { Attempts } from "./Attempts.ts"
import { sendOutbound } from "./outbound.ts"
import { toChanges } from "./tasks.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** What an owned run needs from its worker. */
export interface Owner {
  readonly host: WorkerContext
  readonly attempts: Attempts
  readonly deciding: Pick<ExecutionOptions, "telemetry" | "drawWait" | "policyOf" | "newId">
  readonly fork: (effect: Effect.Effect<void>) => void
  /** Counts and logs the attempts whose ends are now on record. */
  readonly onAttempts: (run: RunRow, attempts: Advance["attempts"]) => void
  readonly onActive: (run: OwnedRun) => void
  readonly onGone: (run: OwnedRun) => void
}

interface PendingReport {
  readonly report: Report
  readonly stored: Deferred.Deferred<boolean>
}

const none: ReadonlyArray<never> = []

/** How soon a parked run is tried again. Another worker may have the code that it needs. */
const parkedRetry = 30_000

/** Children are started this many at a time, so that the first can end while the last still wait. */
const outboundAtOnce = 100

/** The wait before each such batch while a run's children crowd a busy worker. More would only unload the earlier ones. */
const crowdedPause = 250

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
  /** Gives the events to replay, until they have been. */
  #history: (() => ReadonlyArray<Event>) | undefined
  #execution: Execution | undefined
  /** The position of its next event, and how many messages the stored ones account for. */
  #position: number
  #read: number
  readonly #inbox: Array<string> = []
  readonly #told: Array<PendingReport> = []
  readonly #answers: Array<RunInput> = []
  #errandTurns: Semaphore.Semaphore | undefined
  #due = false
  #pumping = false
  /** It leaves once its outbound are done, or at once if it is `lost`. */
  #state: "staying" | "leaving" | "lost" = "staying"

  /** `first` saves a read for a run that this worker has just created. */
  constructor(owner: Owner, claimed: ClaimedRun, first?: string) {
    this.#owner = owner
    this.row = claimed.run
    this.token = claimed.token
    this.#position = claimed.events
    this.#read = claimed.read
    if (first !== undefined) this.#history = () => [JSON.parse(first)]
  }

  /** Takes in a claim. Two claims may bring the same messages. */
  deliver({ messages, read }: ClaimedRun): void {
    for (const message of messages.slice(Math.max(0, this.#read + this.#inbox.length - read))) this.#inbox.push(message)
    this.#poke()
  }

  /** Takes in the report of an attempt that ran here, and says whether it was stored. */
  tell(report: Report): Effect.Effect<boolean> {
    if (this.#state !== "staying") return Effect.succeed(false)
    const stored = Deferred.makeUnsafe<boolean>()
    this.#told.push({ report, stored })
    this.#poke()
    return Deferred.await(stored)
  }

  /** Gives the run up with its next write. Its fibers are dropped, and no finalizer runs. */
  leave(): void {
    if (this.#state === "staying") this.#state = "leaving"
    this.#poke()
  }

  #poke(): void {
    this.#due = true
    if (this.#pumping) return
    this.#pumping = true
    this.#owner.fork(this.#execution || this.#history ? this.#pump() : this.#load())
  }

  #load(): Effect.Effect<void> {
    const { retry, store } = this.#owner.host.backend
    return Effect.flatMap(retry.retryForever(store.history(this.row.key, 0)), (stored) => {
      this.#history = () => stored.map(read.event)
      return this.#pump()
    })
  }

  #pump(): Effect.Effect<void> {
    return Effect.flatMap(
      Effect.suspend(() => this.#step()),
      (isHeld) => {
        this.#pumping = !isHeld || this.#due
        if (isHeld) return this.#due ? this.#pump() : Effect.void
        this.#state = "lost"
        // A Map's outgrown tables keep their entries from the young generation's collector, with all that those claim.
        this.#execution = this.#history = undefined
        this.#owner.onGone(this)
        for (const { stored } of this.#told) Deferred.doneUnsafe(stored, Effect.succeed(false))
        return Deferred.succeed(this.gone, undefined)
      }
    )
  }

  /** Makes one write, and says whether the run is still held. */
  #step(): Effect.Effect<boolean> {
    this.#due = false
    const now = this.#owner.host.backend.clock.currentTimeMillisUnsafe()
    const decided = Result.try(() => this.#decide(now))
    const problem = Result.isFailure(decided) ? messageOf(decided.failure) : this.#execution?.problem
    return problem === undefined ? this.#commit(Result.getOrThrow(decided), now) : this.#park(problem, now)
  }

  #decide(now: number): Advance {
    if (this.#history !== undefined) {
      const { deciding, fork, host } = this.#owner
      const { id: runId, key: seed, taskList, workflow } = this.row
      const code = host.registry.workflows.get(workflow)!
      // A stray fiber is in the middle of an operation when it is noticed.
      const onStray = (): void => fork(Effect.map(Effect.yieldNow, () => this.#poke()))
      this.#execution = new Execution({ ...deciding, code, runId, seed, taskList, onStray }, this.#history())
      this.#history = undefined
    }
    const news = [
      ...this.#answers.splice(0),
      ...this.#inbox.map(read.message),
      ...this.#told.map((told) => told.report)
    ]
    const advance = this.#execution!.advance(news, now)
    // An ending is refused while a message is unread. If that undid the record of a signal, it would be sent again, and
    // two runs that signal each other could keep each other from ending. So the ending is left to the next owner.
    if (advance.outcome !== undefined && news.some(({ _tag }) => _tag === "SignalSent")) {
      Object.assign(advance, { outcome: undefined, postponed: true })
      this.#state = "lost"
    }
    return advance
  }

  #commit(advance: Advance, now: number): Effect.Effect<boolean> {
    const { attempts, host, onAttempts } = this.#owner
    const { continued, events, outcome } = advance
    const execution = this.#execution!
    const { term } = host.lease
    const told = this.#told.splice(0)
    const messages = this.#inbox.length
    const release = this.#state === "lost" || (this.#state === "leaving" && execution.steps.outbound.size === 0)
    const [changes, started] = toChanges(this.row, execution, advance, {
      now,
      release,
      lease: host.settings.lease,
      attempts
    })
    const write = this.#write(
      now,
      Object.assign(changes, { read: this.#read + messages, removeTasks: told.map(({ report }) => report.task) })
    )
    return Effect.flatMap(write, (accepted) => {
      const goesOn = accepted && !release && outcome === undefined
      if (accepted) {
        this.#position += events.length
        this.#read += this.#inbox.splice(0, messages).length
        onAttempts(this.row, advance.attempts)
      }
      if (!goesOn) this.#state = "lost"
      else if (continued) {
        this.#history = () => [execution.started, continued]
        this.#due = true
      } else for (const errand of advance.outbound) this.#send(execution, errand)
      for (const { stored } of told) Deferred.doneUnsafe(stored, Effect.succeed(accepted))
      // A refused write may be the repeat of one that was stored, so its tasks are handed back to be sure.
      for (const { spec, task } of started) attempts.start(accepted ? task : { ...task, cancelled: true }, term, spec)
      return accepted ? Effect.succeed(goesOn) : Effect.as(this.#write(now, { wakeAt: now, release: true }), false)
    })
  }

  #send({ started, steps }: Execution, errand: OutboundRequest): void {
    const { fork, host, onActive } = this.#owner
    const run = Effect.suspend(() => {
      if (this.#state === "lost" || this.#execution?.steps !== steps || !steps.outbound.has(errand.requested.step))
        return Effect.void
      return Effect.map(
        sendOutbound(host.backend, { row: this.row, token: this.token, trace: started.trace }, errand),
        (answer) => {
          if (answer === undefined) this.#state = "lost"
          else this.#answers.push(answer)
          onActive(this)
          this.#poke()
        }
      )
    })
    const paced = Effect.suspend(() => {
      const going = steps.children.size - steps.outbound.size
      const isCrowded = host.slots.backlog && going > Math.max(outboundAtOnce, host.settings.cachedRuns / 2)
      return isCrowded && this.#state === "staying" && host.isOpen() ? Effect.delay(run, crowdedPause) : run
    })
    fork((this.#errandTurns ??= Semaphore.makeUnsafe(outboundAtOnce)).withPermit(paced))
  }

  #park(reason: string, now: number): Effect.Effect<boolean> {
    const { detail, id, workflow } = this.row
    const problem = reason
      .split("\n")
      .map((line) => oneLine(line))
      .join("\n")
    this.#state = "lost"
    const write = this.#write(now, { wakeAt: now + parkedRetry, release: true, parked: problem })
    const warn = Effect.annotateLogs(Effect.logWarning(`Run "${id}" is parked. ${problem}`), { workflow, run: id })
    return Effect.flatMap(write, (accepted) => Effect.as(accepted && problem !== detail ? warn : Effect.void, false))
  }

  #write(at: number, changes: Partial<AdvanceRun>): Effect.Effect<boolean> {
    const { retry, submit } = this.#owner.host.backend
    const { key } = this.row
    const {
      read = this.#read,
      removeTasks = none,
      events = none,
      addTasks = none,
      cancelTasks = none,
      hastenTasks = none,
      outbox = none
    } = changes
    const { wakeAt = null, forget = false, release = false, parked = null, ending = null } = changes
    return retry.retryForever(
      submit({
        _tag: "AdvanceRun",
        key,
        worker: this.#owner.host.id,
        token: this.token,
        readBefore: this.#read,
        at,
        position: this.#position,
        events,
        read,
        wakeAt,
        addTasks,
        removeTasks,
        cancelTasks,
        hastenTasks,
        outbox,
        forget,
        release,
        parked,
        ending
      })
    )
  }
}
