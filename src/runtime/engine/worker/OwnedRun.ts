import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { constant } from "effect/Function"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { messageOf } from "../../../internal/text.ts"
import { Advance } from "../../decider/Advance.ts"
import type { Execution, ExecutionOptions } from "../../decider/Execution.ts"
import { cancelledBy } from "../../decider/outcome.ts"
import { toSpec } from "../../decider/settle.ts"
import type { OutboundRequest } from "../../decider/Steps.ts"
import { isLongHistory, type SignalMessage } from "../../model/history.ts"
import { read, type Report, type TaskSpec } from "../../model/messages.ts"
import { reportAttempts } from "../../supervisor/metrics.ts"
import type { Services } from "../client/services.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { type ClaimedRun, suspectAt, type TaskRow, type Unread } from "../store/Store.ts"
import { Attempts } from "./Attempts.ts"
import { CachedExecution } from "./CachedExecution.ts"
import { ChildOrder } from "./ChildOrder.ts"
import { recordEnding } from "./ending.ts"
import { Fibers } from "./Fibers.ts"
import { type LocalInput, MergedInputs } from "./inputs.ts"
import { Intake } from "./Intake.ts"
import { Lease } from "./Lease.ts"
import { endWaitingChildren, outboundAtOnce, sendOutbound, type Undecrypted } from "./outbound.ts"
import type { RunReader } from "./RunReader.ts"
import { Self } from "./Self.ts"
import { Slots } from "./Slots.ts"
import type { Spinning } from "./Spinning.ts"
import { Statistics } from "./Statistics.ts"
import { StoredRun } from "./StoredRun.ts"
import { forTasks, recordAdvance, toTask } from "./tasks.ts"
import { Trial } from "./Trial.ts"
import { quarantineAt } from "./Trials.ts"
import { TimeSlice } from "./TimeSlice.ts"

/** The services that an owned run needs. */
export const ownerNeeds = Effect.all({
  attempts: Attempts.Service,
  fibers: Fibers.Service,
  intake: Intake.Service,
  lease: Lease.Service,
  self: Self.Service,
  slots: Slots.Service,
  statistics: Statistics.Service,
  storedRun: StoredRun.maker,
  time: StoreTime,
  trialOf: Trial.maker
})

/** What the runs of one worker share. */
export interface Owner extends Effect.Success<typeof ownerNeeds> {
  readonly executionOptions: Omit<ExecutionOptions, "code" | "runId" | "seed" | "taskList" | "onHalt" | "isLong">
  readonly spinning: Spinning
  readonly reader: RunReader
  /** Called when the run has been used, and its `bytes` may have changed. */
  readonly onActive: (run: OwnedRun) => void
  readonly onUnloaded: (run: OwnedRun) => void
}

/**
 * While a run is loaded, its state only ever moves down this list. Each of the first three states can lead to "Ended"
 * or "Refused".
 */
type State =
  /** The run takes every input. */
  | "Owned"
  /**
   * The run was evicted, ended from outside or claimed again. It is released once it has no work and no open request.
   */
  | "Draining"
  /** The run was taken over or is about to be parked. Its next write releases it. */
  | "Releasing"
  | FinalState

/** Why a run was unloaded: its write ended it, parked it or gave it up, or the store refused that write. */
type FinalState = "Ended" | "Parked" | "Released" | "Refused"

type Step = Effect.Effect<FinalState | undefined, never, Services>

/**
 * A run that this worker owns. One fiber at a time takes the run's inputs, lets the body decide, and stores the result
 * in one write. Nothing takes effect before that write is accepted. The run is unloaded only after its fencing token
 * can no longer write, so two instances never write under one token.
 */
export class OwnedRun {
  readonly stored: StoredRun
  readonly execution: CachedExecution
  readonly unloaded = Deferred.makeUnsafe<void>()
  readonly #owner: Owner
  #state: State = "Owned"
  /** An input stays here until its write is done. */
  readonly #inputs: Array<LocalInput> = []
  #fiber: "idle" | "working" | "workingWithMoreToDo" = "idle"
  readonly #slice: TimeSlice
  #trial: Trial | undefined
  #outboundPermits: Semaphore.Semaphore | undefined
  #childOrder: ChildOrder | undefined
  #undecrypted: Undecrypted | undefined

  /** `firstEvent` saves a read for a run that this worker has just created. */
  constructor(owner: Owner, claimed: ClaimedRun, firstEvent?: string) {
    this.#owner = owner
    this.stored = owner.storedRun(claimed)
    this.execution = new CachedExecution(this.stored, () => this.#options)
    this.#slice = new TimeSlice(claimed.hasSlot)
    const { history } = claimed
    if (claimed.run.status === "parked")
      this.#inputs.push({ input: { _tag: "WorkerStarted", at: owner.self.startedAt } })
    if (firstEvent !== undefined) this.execution.startFrom(() => [JSON.parse(firstEvent)], firstEvent.length)
    // A run that may be killing or stalling its workers is loaded by `#prepareAndStep`, which checks that first.
    else if (history && claimed.run.takeovers === 0 && owner.spinning.reasonToSkip(this.stored) === undefined)
      this.execution.startFrom(() => history.map(read.event), history.join("").length)
  }

  deliver(unread: Unread): void {
    this.stored.inbox.offer(unread)
    this.#wake()
  }

  /** Receives the report of an attempt that ran on this worker. `onAnswer` is told whether the report was stored. */
  report(input: Report, onAnswer: (isStored: boolean) => void): void {
    return this.#state === "Owned" ? this.#wake({ input, onAnswer }) : onAnswer(false)
  }

  /** Gives the run up. Its fibers are dropped, and no finalizer runs. */
  unload(): void {
    if (this.#state === "Owned") this.#state = "Draining"
    this.#wake()
  }

  get #sendsRequests(): boolean {
    return this.#state === "Owned" || this.#state === "Draining"
  }

  #wake(input?: LocalInput): void {
    if (!this.#sendsRequests && this.#state !== "Releasing") return
    if (input !== undefined) this.#inputs.push(input)
    const isIdle = this.#fiber === "idle"
    this.#fiber = "workingWithMoreToDo"
    if (isIdle) this.#owner.fibers.fork(this.#work())
  }

  /** Makes one write after another, for as long as the run has inputs. */
  #work(): Effect.Effect<void, never, Services> {
    const step = Effect.suspend(() => (this.#isReady ? this.#step() : this.#prepareAndStep()))
    return Effect.flatMap(step, (final) => {
      if (final !== undefined) return this.#finish(final)
      if (this.#fiber === "workingWithMoreToDo") return this.#work()
      this.#fiber = "idle"
      return Effect.void
    })
  }

  get #isReady(): boolean {
    const { inbox } = this.stored
    return this.execution.isAtHand && !inbox.needsRead && inbox.size === 0 && this.#undecrypted === undefined
  }

  #prepareAndStep(): Step {
    const { inbox, takeovers } = this.stored
    const { reader, spinning } = this.#owner
    if (takeovers >= quarantineAt && !this.#trial?.isOn) return this.#park()
    if (this.#undecrypted) return this.#park(this.#undecrypted.reason, this.#undecrypted.missingKey)
    const spun = spinning.reasonToSkip(this.stored)
    if (spun !== undefined) return this.#park(spun)
    const prepare = Effect.gen({ self: this }, function* () {
      if (takeovers >= suspectAt && !this.#trial?.isOn) {
        this.#trial = this.#owner.trialOf(this.stored)
        if (!(yield* this.#trial.begin())) return false
      }
      yield* reader.catchUp(this)
      inbox.scan(this.execution.get())
      // A cancellation goes first, so that it may end the run before the body reaches the code that kills its worker.
      if (this.#trial?.isOn && inbox.cancel) this.#inputs.unshift({ input: { ...inbox.cancel, at: -Infinity } })
      yield* reader.fetchNext(this)
      return true
    })
    return this.#orPark(prepare, (isOwned) => (isOwned ? this.#step() : Effect.succeed("Refused")))
  }

  /** Parks the run if its history or its messages cannot be read. */
  #orPark<A>(read: Effect.Effect<A, never, Services>, next: (value: A) => Step): Step {
    return Effect.matchCauseEffect(read, {
      onSuccess: next,
      onFailure: (cause) => this.#park(messageOf(Cause.squash(cause)))
    })
  }

  get #options(): ExecutionOptions {
    const { executionOptions, fibers, self, spinning } = this.#owner
    const { id: runId, key: seed, taskList, inLine, workflow } = this.stored.row
    const code = self.registry.workflows.get(workflow)
    // The fiber that has halted the body is still in the middle of an operation, so the write waits for the next tick.
    const onHalt = (): void => fibers.fork(Effect.map(Effect.yieldNow, () => this.#wake()))
    const isLong = (events: number): boolean => isLongHistory(events, this.stored.historyBytes)
    return {
      ...executionOptions,
      isLong,
      code,
      runId,
      seed,
      taskList,
      dueAt: inLine?.dueAt,
      onHalt,
      maxBlock: () => spinning.budgetOf(this.stored)
    }
  }

  /** Gives the body the inputs that are in memory, and stores what it decides. */
  #step(): Step {
    const now = this.#owner.time.now()
    const { inbox, row } = this.stored
    // Messages that a claim has announced meanwhile are left to the next step.
    this.#fiber = inbox.needsRead ? "workingWithMoreToDo" : "working"
    const decided = Result.try(() => {
      const execution = this.execution.get()
      inbox.scan(execution)
      const inputs = new MergedInputs(execution, inbox, this.#inputs)
      return [execution, this.#endUnbegun() ?? execution.advance(inputs, now), inputs.taken] as const
    })
    if (Result.isFailure(decided)) return this.#park(messageOf(decided.failure))
    const [execution, advance, taken] = decided.success
    if (execution.problem === undefined) {
      const left = advance.outcome === undefined ? [] : inbox.untakenSignals
      return left.length === 0
        ? this.#commit(execution, advance, taken, now, [])
        : this.#orPark(this.#owner.reader.signals(this, left), (signals) =>
            this.#commit(execution, advance, taken, now, signals)
          )
    }
    if (execution.thrown) this.stored.reportBug(execution.thrown.bug, execution.problem)
    if (execution.hasSpun) this.#owner.spinning.add(row, execution.problem)
    return this.#park(execution.problem)
  }

  /**
   * The ending of a workflow that was cancelled while it waited in a line, if its canceller has not stored that. The body
   * has not begun, so it has nothing to undo, and must run no finalizer.
   */
  #endUnbegun(): Advance | undefined {
    const { inbox, position, row } = this.stored
    const { cancel } = inbox
    if (!row.inLine || row.job || position > 1 || cancel?._tag !== "Cancel" || cancel.timedOut) return undefined
    // A resume must not find the cancellation again.
    for (let next = inbox.first(undefined); next; next = inbox.first(undefined)) inbox.take(next)
    return Object.assign(new Advance(), { outcome: cancelledBy(cancel) })
  }

  /**
   * Stores what the body has decided, and then starts its attempts and sends its requests. For an ending, `left` has
   * the signals that are still in the inbox.
   */
  #commit(
    execution: Execution,
    advance: Advance,
    taken: number,
    now: number,
    left: ReadonlyArray<SignalMessage>
  ): Step {
    const { attempts, lease, onActive, self, slots, time } = this.#owner
    const { inbox, isInboxClosed, row, takeovers } = this.stored
    const { term } = lease
    const { steps } = execution
    const hasWork = advance.isPartial || steps.outbound.size > 0 || (advance.continued !== undefined && inbox.size > 0)
    const release = this.#state === "Releasing" || (this.#state === "Draining" && !hasWork)
    const write = this.stored.draft(now)
    recordAdvance(write, row, steps, advance, release ? 0 : self.settings.lease)
    if (advance.outcome) recordEnding(time, write, row, advance.outcome, [...execution.untaken, ...left])
    if (advance.outcome && row.inLine) write.mayHaveChildren = steps.mayHaveChildren
    this.stored.noteFailure(write, advance.failure)
    if (!advance.isPartial) inbox.takeSetAside()
    write.read = left.length === 0 ? inbox.taken : [...inbox.taken, ...inbox.untakenRequests]
    write.release = release
    write.closeInbox = isInboxClosed && advance.isPartial && !release
    // While work is pending, a write without events does not prove that the body can go on, so the count is kept.
    write.takeovers = advance.events.length === 0 && hasWork ? takeovers : 0
    const reports = this.#inputs.slice(0, taken).flatMap(({ input, onAnswer }) => (onAnswer ? (input as Report) : []))
    const [specs, tasks] = this.#makeTasks(execution, advance, reports, release, now)
    write.addTasks = tasks
    write.removeTasks = reports.map(({ task }) => task)
    const keptSlots = slots.keepFor(tasks, now)
    return Effect.flatMap(this.stored.commit(write), (accepted) => {
      if (keptSlots > 0) slots.refund(keptSlots)
      if (!accepted && advance.outcome !== undefined) return this.#endAgain(execution, advance)
      const final = !accepted ? "Refused" : advance.outcome ? "Ended" : release ? "Released" : undefined
      if (final !== undefined) this.#state = final
      if (accepted) this.#onStored(execution, advance)
      this.#inputs.splice(0, taken).forEach(({ onAnswer }) => onAnswer?.(accepted))
      // A refused write may be the repeat of a stored write, so its claimed tasks are handed back in either case.
      tasks.forEach((task, index) => {
        if (task.claim !== null) attempts.start(accepted ? task : { ...task, cancelled: true }, term, specs[index])
      })
      if (final === undefined) onActive(this)
      return accepted ? Effect.succeed(final) : this.#giveUp()
    })
  }

  /**
   * Makes the tasks of an advance. A task that gets a slot here is created as claimed, unless the run is being
   * released.
   */
  #makeTasks(
    execution: Execution,
    { schedule }: Advance,
    ended: ReadonlyArray<Report>,
    isReleased: boolean,
    now: number
  ): readonly [Array<TaskSpec>, Array<TaskRow>] {
    const { attempts, intake } = this.#owner
    const { position, row } = this.stored
    if (position === 1 && execution.started.startAt === undefined)
      intake.onBegun(
        row,
        [...schedule].some((open) => attempts.isForHere(open, now))
      )
    const standings = this.#slice.standings(ended, now)
    const [specs, tasks] = [new Array<TaskSpec>(), new Array<TaskRow>()]
    for (const open of schedule) {
      const claim = isReleased ? null : attempts.reserve(open, now, standings[0] ?? "none")
      const spec = toSpec(execution.forTasks, open)
      const task = toTask(forTasks(row, execution.steps), open, spec, claim, now)
      if (claim !== null) {
        standings.shift()
        attempts.hold(task)
      }
      specs.push(spec)
      tasks.push(task)
    }
    if (ended.length > 0 && tasks.every(({ claim }) => claim === null)) this.#slice.end()
    return [specs, tasks]
  }

  #onStored(execution: Execution, advance: Advance): void {
    const { fibers, statistics } = this.#owner
    const { inbox, row, takeovers } = this.stored
    inbox.settle()
    if (takeovers === 0) this.#trial?.end()
    statistics.countAttempts(advance.attempts)
    reportAttempts(fibers.context, { id: row.id, workflow: execution.started.workflow }, advance.attempts)
    this.stored.countStored(advance, execution.length)
    if (advance.cancelChildren.length > 0) fibers.fork(endWaitingChildren(advance.cancelChildren))
    if (!this.#sendsRequests) return
    if (advance.continued)
      this.execution.startFrom(constant([execution.started, advance.continued]), advance.events.at(-1)!.length)
    else for (const request of advance.outbound) this.#send(execution, request)
    if (advance.continued || advance.isPartial) this.#wake()
  }

  /**
   * Tries an ending again that was refused because a message had arrived. It closes the inbox to signals, so the next
   * try succeeds. The body is replayed only if it might have ended differently: it has missed a cancellation, or a
   * signal that it asked for.
   */
  #endAgain(execution: Execution, ending: Advance): Step {
    const { inbox } = this.stored
    const lookAgain = Effect.gen({ self: this }, function* () {
      if (!(yield* this.stored.write({ closeInbox: true }))) return false
      if (yield* this.#owner.reader.findMissed(this, execution, ending)) {
        this.execution.drop()
        inbox.rewind()
      } else execution.takeBack(ending)
      this.#wake()
      return true
    })
    return this.#orPark(lookAgain, (isOwned) => (isOwned ? Effect.undefined : this.#giveUp()))
  }

  #send(execution: Execution, request: OutboundRequest): void {
    const { fibers, onActive } = this.#owner
    const { started, steps } = execution
    const send = Effect.suspend(() => {
      const isOpen = this.execution.is(execution) && steps.outbound.has(request.requested.step)
      if (!this.#sendsRequests || this.#undecrypted || !isOpen) return Effect.void
      const sender = { row: this.stored.row, token: this.stored.token, trace: started.trace }
      return Effect.map(sendOutbound(sender, request), (input) => {
        if (input?._tag === "Undecrypted") {
          this.#undecrypted = input
          return this.#wake()
        }
        if (input === undefined && this.#sendsRequests) this.#state = "Releasing"
        onActive(this)
        this.#wake(input && { input })
      })
    })
    const permits = (this.#outboundPermits ??= Semaphore.makeUnsafe(outboundAtOnce))
    fibers.fork((this.#childOrder ??= new ChildOrder()).inOrder(request, permits.withPermit(send)))
  }

  #giveUp(): Step {
    return Effect.as(this.stored.release(), "Refused")
  }

  /** Parks the run. Without a `reason`, the run is quarantined for killing its workers. */
  #park(reason?: string, missingKey?: string): Step {
    this.#state = "Releasing"
    const write = reason === undefined ? this.stored.quarantine() : this.stored.park(reason, missingKey)
    return Effect.map(write, (accepted) => (accepted ? "Parked" : "Refused"))
  }

  #finish(state: FinalState): Effect.Effect<void> {
    this.#state = state
    this.#trial?.end()
    this.execution.drop()
    this.#owner.onUnloaded(this)
    for (const { onAnswer } of this.#inputs.splice(0)) onAnswer?.(false)
    return Effect.asVoid(Deferred.succeed(this.unloaded, undefined))
  }
}
