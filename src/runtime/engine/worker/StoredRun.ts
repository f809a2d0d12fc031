import * as Effect from "effect/Effect"
import type { Mutable } from "effect/Types"
import { oneLine } from "../../../internal/text.ts"
import type { Advance } from "../../decider/Advance.ts"
import { parkedRetry } from "../../decider/Steps.ts"
import { inWords } from "../../findings/Finding.ts"
import { ofHistorySize } from "../../findings/history.ts"
import { bodyKills } from "../../findings/poison.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { reportDefect } from "../../supervisor/defects.ts"
import { countEnding } from "../client/endings.ts"
import { summary } from "../client/inspect.ts"
import { Journal, type WriteResult } from "../client/Journal.ts"
import { Recovery } from "../client/Recovery.ts"
import { StoreTime } from "../client/StoreTime.ts"
import { toFailureRow } from "../store/failures.ts"
import { type ClaimedRun, type FailureRow, type RunRow, Store } from "../store/Store.ts"
import type { AdvanceRun } from "../store/writes.ts"
import { Fibers } from "./Fibers.ts"
import { Inbox } from "./Inbox.ts"
import { Self } from "./Self.ts"
import { Wakeups } from "./Wakeups.ts"

const none: ReadonlyArray<never> = []

/** The reason for parking a run, as its row has it. */
const asStored = (reason: string): string =>
  reason
    .split("\n")
    .map((line) => oneLine(line))
    .join("\n")

const needs = Effect.all({
  fibers: Fibers.Service,
  journal: Journal,
  recovery: Recovery,
  self: Self.Service,
  store: Store,
  time: StoreTime,
  wakeups: Wakeups
})

/** The owner's copy of a claimed run's stored state, with the writes that change it under the owner's token. */
export class StoredRun {
  static readonly maker = Effect.map(needs, (parts) => (claimed: ClaimedRun) => new StoredRun(parts, claimed))
  readonly row: RunRow
  readonly token: string
  readonly inbox: Inbox
  /** The position of the run's next event. */
  position: number
  takeovers: number
  isInboxClosed = false
  /** The failure that is stored in the run's row. */
  #failure: FailureRow | null
  /** The size of the run's history, once it has been loaded. */
  historyBytes = 0
  /** The position after the owner's latest write, which may still be under way. */
  #writtenTo = 0
  readonly #parts: Effect.Success<typeof needs>

  constructor(parts: Effect.Success<typeof needs>, claimed: ClaimedRun) {
    this.#parts = parts
    this.row = claimed.run
    this.token = claimed.token
    this.inbox = new Inbox(claimed.read)
    this.position = claimed.events
    this.takeovers = claimed.run.takeovers
    this.#failure = claimed.run.failure
  }

  /** The stored size of the history and the messages that the owner may have in memory. */
  get bytes(): number {
    return this.historyBytes + this.inbox.bytes
  }

  /**
   * Whether a claim is out of date: it has no new message, and a later write has already set the run's next due time.
   */
  hasOvertaken({ events, posted }: ClaimedRun): boolean {
    return events < this.#writtenTo && posted <= this.inbox.posted
  }

  /** A write that changes nothing except that the run is due again after one lease, in case this worker dies. */
  draft(at: number): Mutable<AdvanceRun> {
    const { id, settings } = this.#parts.self
    return {
      _tag: "AdvanceRun",
      key: this.row.key,
      taskList: this.row.taskList,
      line: this.row.inLine?.line,
      worker: id,
      token: this.token,
      at,
      position: this.position,
      readBefore: this.inbox.read,
      read: none,
      seen: this.inbox.seen,
      closeInbox: false,
      takeovers: this.takeovers,
      events: none,
      wakeAt: at + settings.lease,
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
  }

  /** Adds the run's failure to a write, if it differs from the stored failure. */
  noteFailure(write: Mutable<AdvanceRun>, failure: Advance["failure"]): void {
    const next = failure === undefined ? null : toFailureRow(failure)
    if (next?.at !== this.#failure?.at || next?.kind !== this.#failure?.kind) write.failure = next
  }

  /** Stores a write, and says whether it was accepted. A caller that has submitted the write passes `firstResult`. */
  commit(write: AdvanceRun, firstResult?: WriteResult): Effect.Effect<boolean> {
    const { journal, recovery } = this.#parts
    const stored = journal.submit(write)
    this.#writtenTo = write.position + write.events.length
    const onSuccess = (accepted: boolean): Effect.Effect<boolean> => {
      if (accepted) this.#onAccepted(write)
      return accepted && write.forget ? Effect.as(this.#moveToCurrentKey(), true) : Effect.succeed(accepted)
    }
    const onFailure = (first: StoreError): Effect.Effect<boolean> =>
      Effect.matchEffect(recovery.retryAfter(first, stored), {
        onSuccess,
        onFailure: (error) => this.#giveUp(write, error)
      })
    return Effect.matchEffect(firstResult ?? stored, { onSuccess, onFailure })
  }

  /** Stores some changes to a `draft`. */
  write(changes: Partial<AdvanceRun>): Effect.Effect<boolean> {
    return this.commit(Object.assign(this.draft(this.#now()), changes))
  }

  #onAccepted(write: AdvanceRun): void {
    this.position += write.events.length
    this.takeovers = write.takeovers ?? this.takeovers
    this.isInboxClosed = write.closeInbox
    // No notice announces when an owned run is due again, so the owner sets its own wake-up.
    if (write.ending === null) this.#parts.wakeups.poll.at(write.wakeAt)
    if (write.failure !== undefined) this.#failure = write.failure
    if (write.ending !== null) countEnding(this.#parts.fibers.context, this.row, write.ending, write.at)
  }

  /** Re-encrypts the values that outlast `continueAsNew`. Otherwise an endless run would need an old key for ever. */
  #moveToCurrentKey(): Effect.Effect<void> {
    return Effect.catch(this.#parts.store.encryption?.moveRun(this.row.key) ?? Effect.void, ({ message }) =>
      this.#warn(`keeps its values under their keys until it next continues as new. ${message}`)
    )
  }

  /** Parks a run whose write can never succeed, which also releases it. */
  #giveUp(write: AdvanceRun, error: StoreError): Effect.Effect<boolean> {
    return write.release && write.events.length === 0 && write.ending === null
      ? Effect.as(this.#warn(`cannot be stored. ${error.message}`), false)
      : Effect.as(this.park(`The store can never take its next write. ${error.message}`), false)
  }

  /**
   * Adds a stored advance to the history's size, and warns when the history first grows large. `events` is its new
   * length.
   */
  countStored(advance: Advance, events: number): void {
    const before = ofHistorySize(events - advance.events.length, this.historyBytes)
    const [finding] = ofHistorySize(events, (this.historyBytes += advance.bytes))
    if (finding && before.length === 0) this.#parts.fibers.fork(this.#warn(`is growing. ${inWords(finding)}`))
  }

  /** Gives the run up, for any worker to take at once. */
  release(): Effect.Effect<boolean> {
    return this.write({ wakeAt: this.#now(), release: true, takeovers: 0 })
  }

  /**
   * Parks the run until the code may have changed. If it needs a key that only another worker has, that worker gets the
   * run.
   */
  park(reason: string, missingKey?: string): Effect.Effect<boolean> {
    const { recovery, store } = this.#parts
    const changes = { parked: asStored(reason), seen: null, takeovers: 0 }
    const findHeir = store.encryption
      ? recovery.retryForever(store.encryption.heirOf(this.row, missingKey))
      : Effect.undefined
    return Effect.flatMap(findHeir, (worker) => {
      if (worker === undefined) return this.#parkWith({ ...changes, wakeAt: this.#now() + parkedRetry })
      // A parked run stays parked, because only a worker that can read the run knows whether the cause has gone.
      const parked = this.row.status === "parked" ? changes.parked : null
      const heir = { ...this.#parts.self.newClaim(), worker }
      return this.write({ ...changes, parked, wakeAt: this.#now(), release: true, heir })
    })
  }

  /** Reports the body's defect, unless the run is already parked for the same reason. */
  reportBug(bug: unknown, reason: string): void {
    const { detail, id, workflow } = this.row
    if (asStored(reason) !== detail) reportDefect(this.#parts.fibers.context, bug, { workflow, run: id })
  }

  /**
   * Parks the run until a message wakes it. Only an operator's message lowers the count of takeovers and so releases
   * it.
   */
  quarantine(): Effect.Effect<boolean> {
    return this.#parkWith({ parked: bodyKills(this.takeovers), wakeAt: null, seen: this.inbox.posted, takeovers: null })
  }

  #parkWith(changes: Partial<AdvanceRun>): Effect.Effect<boolean> {
    return Effect.tap(this.write({ ...changes, release: true }), (accepted) =>
      accepted && changes.parked !== this.row.detail ? this.#warn(`is parked. ${changes.parked}`) : Effect.void
    )
  }

  #now(): number {
    return this.#parts.time.now()
  }

  #warn(message: string): Effect.Effect<void> {
    const { id, workflow } = summary(this.row)
    return Effect.annotateLogs(Effect.logWarning(`Run "${id}" ${message}`), { workflow, run: id })
  }
}
