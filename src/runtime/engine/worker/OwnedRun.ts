import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { messageOf, oneLine } from "../../../internal/text.ts"
import { type Advance, Execution, type ExecutionOptions } from "../../decider/Execution.ts"
import { toSpec } from "../../decider/settle.ts"
import type { OutboundRequest } from "../../decider/Steps.ts"
import type { Event } from "../../model/history.ts"
import { read, type Report, type RunInput } from "../../model/messages.ts"
import { reportAttempts } from "../../supervisor/metrics.ts"
import type { ClaimedRun, RunRow } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"
import type { Attempts } from "./Attempts.ts"
import { outboundAtOnce, paced, sendOutbound } from "./outbound.ts"
import { changesOf, toTask } from "./tasks.ts"
import type { WorkerContext } from "./WorkerContext.ts"

/** What an owned run needs from its worker. */
export interface Owner {
  readonly worker: WorkerContext
  readonly attempts: Attempts
  readonly executionOptions: Pick<ExecutionOptions, "telemetry" | "drawWait" | "policyOf" | "newId">
  readonly onActive: (run: OwnedRun) => void
  readonly onUnloaded: (run: OwnedRun) => void
}

/** While a run is loaded, its state only ever moves down this list. docs/architecture.md has a diagram. */
type State =
  /** It takes every input. */
  | "Owned"
  /** The worker wants it unloaded. It is released as soon as its outbound requests have their answers. */
  | "Draining"
  /** It is released with its next write. */
  | "Releasing"
  | FinalState

/** Why a run was unloaded: its write ended it, parked it or gave it up, or the store refused that write. */
type FinalState = "Ended" | "Parked" | "Released" | "Refused"

/** What moves a run on. */
type Input =
  /** A message from its inbox in the store. */
  | { readonly _tag: "Message"; readonly text: string }
  /** The end of an attempt on this worker. `stored` tells the attempt whether its run has stored that. */
  | { readonly _tag: "Report"; readonly report: Report; readonly stored: Deferred.Deferred<boolean> }
  | { readonly _tag: "Answer"; readonly answer: RunInput }
  /** Time has passed, or the state has changed. */
  | { readonly _tag: "Wake" }

const wake: Input = { _tag: "Wake" }
const none: ReadonlyArray<never> = []

/** How soon a parked run is tried again. Another worker may have the code that it needs. */
const parkedRetry = 30_000

/**
 * A run that this worker owns. One fiber at a time takes all its queued inputs, lets the body decide, and stores the
 * result in one write. Nothing takes effect before that write is accepted. The run is unloaded only after its fencing
 * token can no longer write, so two of these never write under one token.
 */
export class OwnedRun {
  readonly row: RunRow
  readonly token: string
  readonly unloaded = Deferred.makeUnsafe<void>()
  readonly #owner: Owner
  #state: State = "Owned"
  /** An input stays here until its write is done, so a fiber is at work exactly while this is not empty. */
  readonly #inputs: Array<Input> = []
  /** Absent until its history has been replayed. */
  #execution: Execution | undefined
  /** Its history, where that is known without a read. */
  #knownHistory: ReadonlyArray<Event> | undefined
  /** The position of its next event. */
  #position: number
  /** How many of its messages are stored as read, and how many it has been given. */
  #read: number
  #received: number
  #outboundTurns: Semaphore.Semaphore | undefined

  /** `firstEvent` saves a read for a run that this worker has just created. */
  constructor(owner: Owner, claimed: ClaimedRun, firstEvent?: string) {
    this.#owner = owner
    this.row = claimed.run
    this.token = claimed.token
    this.#position = claimed.events
    this.#received = this.#read = claimed.read
    if (firstEvent !== undefined) this.#knownHistory = [JSON.parse(firstEvent)]
  }

  /** Takes in a claim. Two claims may bring the same messages. */
  deliver({ messages, read }: ClaimedRun): void {
    const fresh = messages.slice(Math.max(0, this.#received - read))
    this.#received += fresh.length
    this.#enqueue(fresh.length === 0 ? [wake] : fresh.map((text) => ({ _tag: "Message", text })))
  }

  /** Takes in the report of an attempt that ran here, and says whether it was stored. */
  report(report: Report): Effect.Effect<boolean> {
    if (this.#state !== "Owned") return Effect.succeed(false)
    const stored = Deferred.makeUnsafe<boolean>()
    this.#enqueue([{ _tag: "Report", report, stored }])
    return Deferred.await(stored)
  }

  /** Gives the run up. Its fibers are dropped, and no finalizer runs. */
  unload(): void {
    if (this.#state === "Owned") this.#state = "Draining"
    this.#enqueue([wake])
  }

  get #sendsRequests(): boolean {
    return this.#state === "Owned" || this.#state === "Draining"
  }

  #enqueue(inputs: ReadonlyArray<Input>): void {
    if (!this.#sendsRequests && this.#state !== "Releasing") return
    const isIdle = this.#inputs.length === 0
    for (const input of inputs) this.#inputs.push(input)
    if (isIdle) this.#owner.worker.fork(this.#work())
  }

  #work(): Effect.Effect<void> {
    const { recovery, store } = this.#owner.worker.backend
    return this.#execution || this.#knownHistory
      ? Effect.suspend(() => this.#step(none))
      : Effect.flatMap(recovery.retryForever(store.history(this.row.key, 0)), (stored) => this.#step(stored))
  }

  /** Makes one write for the inputs that are queued, and goes on if more have come meanwhile. */
  #step(storedHistory: ReadonlyArray<string>): Effect.Effect<void> {
    const inputs = this.#inputs.slice()
    const now = this.#owner.worker.backend.clock.currentTimeMillisUnsafe()
    const decided = Result.try(() => this.#decide(storedHistory, inputs, now))
    const problem = Result.isFailure(decided) ? messageOf(decided.failure) : this.#execution?.problem
    const write =
      problem === undefined ? this.#commit(Result.getOrThrow(decided), inputs, now) : this.#park(problem, now)
    return Effect.flatMap(write, (final) => {
      if (final !== undefined) return this.#finish(final)
      this.#inputs.splice(0, inputs.length)
      return this.#inputs.length > 0 ? this.#work() : Effect.void
    })
  }

  #decide(storedHistory: ReadonlyArray<string>, inputs: ReadonlyArray<Input>, now: number): Advance {
    this.#execution ??= this.#replay(this.#knownHistory ?? storedHistory.map(read.event))
    this.#knownHistory = undefined
    const runInputs: Array<RunInput> = []
    for (const input of inputs) {
      if (input._tag === "Message") runInputs.push(read.message(input.text))
      else if (input._tag !== "Wake") runInputs.push(input._tag === "Report" ? input.report : input.answer)
    }
    const advance = this.#execution.advance(runInputs, now)
    // The store refuses an ending while a message is unread. If that undid the record of a sent signal, the signal would be
    // sent again, and two runs that signal each other might never end. So the next owner stores the ending.
    if (advance.outcome !== undefined && runInputs.some(({ _tag }) => _tag === "SignalSent")) {
      Object.assign(advance, { outcome: undefined, isEndPostponed: true })
      this.#state = "Releasing"
    }
    return advance
  }

  #replay(history: ReadonlyArray<Event>): Execution {
    const { executionOptions, worker } = this.#owner
    const { id: runId, key: seed, taskList, workflow } = this.row
    const code = worker.registry.workflows.get(workflow)!
    // The fiber that has halted the body is still in the middle of an operation, so the write waits a turn.
    const onHalt = (): void => worker.fork(Effect.map(Effect.yieldNow, () => this.#enqueue([wake])))
    return new Execution({ ...executionOptions, code, runId, seed, taskList, onHalt }, history)
  }

  /** Stores what the body has decided, and then starts its attempts and sends its requests. */
  #commit(advance: Advance, inputs: ReadonlyArray<Input>, now: number): Effect.Effect<FinalState | undefined> {
    const { attempts, worker } = this.#owner
    const execution = this.#execution!
    const { term } = worker.lease
    const reports = inputs.filter((input) => input._tag === "Report")
    const read = this.#read + inputs.filter(({ _tag }) => _tag === "Message").length
    const release = this.#state === "Releasing" || (this.#state === "Draining" && execution.steps.outbound.size === 0)
    const tasks = Array.from(advance.schedule, (open) => {
      const spec = toSpec(this.row.id, open, execution.started.trace)
      return { spec, task: toTask(this.row, open, spec, release ? null : attempts.reserve(open, now), now) }
    })
    const write = this.#write(
      now,
      changesOf(this.row, execution.steps, advance, now, release ? 0 : worker.settings.lease),
      {
        read,
        release,
        addTasks: tasks.map(({ task }) => task),
        removeTasks: reports.map(({ report }) => report.task)
      }
    )
    return Effect.flatMap(write, (accepted) => {
      const final = !accepted ? "Refused" : advance.outcome ? "Ended" : release ? "Released" : undefined
      if (accepted) {
        this.#position += advance.events.length
        this.#read = read
        worker.statistics.countAttempts(advance.attempts)
        reportAttempts(worker.context, this.row, advance.attempts)
      }
      if (final !== undefined) this.#state = final
      else if (advance.continued) this.#startAfresh([execution.started, advance.continued])
      else for (const request of advance.outbound) this.#send(execution, request)
      for (const { stored } of reports) Deferred.doneUnsafe(stored, Effect.succeed(accepted))
      // A refused write may be the repeat of one that was stored, so its tasks are handed back to be sure.
      for (const { spec, task } of tasks)
        if (task.claim !== null) attempts.start(accepted ? task : { ...task, cancelled: true }, term, spec)
      return accepted ? Effect.succeed(final) : Effect.as(this.#write(now, { wakeAt: now, release: true }), final)
    })
  }

  #startAfresh(history: ReadonlyArray<Event>): void {
    this.#execution = undefined
    this.#knownHistory = history
    this.#enqueue([wake])
  }

  #send(execution: Execution, request: OutboundRequest): void {
    const { onActive, worker } = this.#owner
    const { started, steps } = execution
    const send = Effect.suspend(() => {
      if (!this.#sendsRequests || this.#execution !== execution || !steps.outbound.has(request.requested.step))
        return Effect.void
      const sender = { row: this.row, token: this.token, trace: started.trace }
      return Effect.map(sendOutbound(worker.backend, sender, request), (answer) => {
        if (answer === undefined && this.#sendsRequests) this.#state = "Releasing"
        onActive(this)
        this.#enqueue([answer === undefined ? wake : { _tag: "Answer", answer }])
      })
    })
    const inTurn = Effect.suspend(() => (this.#state === "Owned" ? paced(worker, steps, send) : send))
    worker.fork((this.#outboundTurns ??= Semaphore.makeUnsafe(outboundAtOnce)).withPermit(inTurn))
  }

  #park(reason: string, now: number): Effect.Effect<FinalState> {
    const { detail, id, workflow } = this.row
    const problem = reason
      .split("\n")
      .map((line) => oneLine(line))
      .join("\n")
    this.#state = "Releasing"
    const write = this.#write(now, { wakeAt: now + parkedRetry, release: true, parked: problem })
    const warn = Effect.annotateLogs(Effect.logWarning(`Run "${id}" is parked. ${problem}`), { workflow, run: id })
    return Effect.flatMap(write, (accepted) =>
      Effect.as(accepted && problem !== detail ? warn : Effect.void, accepted ? "Parked" : "Refused")
    )
  }

  #finish(state: FinalState): Effect.Effect<void> {
    this.#state = state
    // The cache's Map keeps this object alive for a while after it is deleted, so let go of what is large.
    this.#execution = this.#knownHistory = undefined
    this.#owner.onUnloaded(this)
    for (const input of this.#inputs.splice(0))
      if (input._tag === "Report") Deferred.doneUnsafe(input.stored, Effect.succeed(false))
    return Effect.asVoid(Deferred.succeed(this.unloaded, undefined))
  }

  /** Stores changes under this owner's token, and says whether they were accepted. */
  #write(at: number, changes: Partial<AdvanceRun>, more?: Partial<AdvanceRun>): Effect.Effect<boolean> {
    const { backend, id } = this.#owner.worker
    const unchanged: AdvanceRun = {
      _tag: "AdvanceRun",
      key: this.row.key,
      worker: id,
      token: this.token,
      at,
      position: this.#position,
      readBefore: this.#read,
      read: this.#read,
      events: none,
      wakeAt: null,
      addTasks: none,
      removeTasks: none,
      cancelTasks: none,
      hastenTasks: none,
      outbox: none,
      forget: false,
      release: false,
      parked: null,
      ending: null
    }
    return backend.recovery.retryForever(backend.submit(Object.assign(unchanged, changes, more)))
  }
}
