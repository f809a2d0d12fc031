import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { Advance } from "../../decider/Advance.ts"
import type { Execution } from "../../decider/Execution.ts"
import type { SignalMessage } from "../../model/history.ts"
import { read } from "../../model/messages.ts"
import type { Recovery } from "../client/Recovery.ts"
import { type MessageRow, pageBytes, type Store } from "../store/Store.ts"
import { bytesAtHand, type WaitingMessage } from "./Inbox.ts"
import type { OwnedRun } from "./OwnedRun.ts"
import type { ReadLimiter } from "./ReadLimiter.ts"

/** What a `RunReader` needs. It calls `onRead` when a run's size may have changed. */
export interface ReaderOptions {
  readonly store: Store
  readonly recovery: Recovery["Service"]
  readonly readLimiter: ReadLimiter
  readonly onRead: (run: OwnedRun) => void
}

/** Reads the histories and the inboxes of a worker's runs, page by page. Each run reads only while it holds a permit. */
export class RunReader {
  readonly #options: ReaderOptions

  constructor(options: ReaderOptions) {
    this.#options = options
  }

  /** Loads a run's execution unless it is in memory, and scans the run's new messages. */
  catchUp(run: OwnedRun): Effect.Effect<void> {
    const { onRead, recovery, store, readLimiter } = this.#options
    const [{ execution }, { inbox, position, row }] = [run, run.stored]
    if (execution.isAtHand && !inbox.needsRead) return Effect.void
    const reading = Effect.gen({ self: this }, function* () {
      if (!execution.isAtHand)
        yield* execution.load((from) => recovery.retryForever(store.history(row.key, from, position, pageBytes)))
      while (inbox.needsRead) yield* this.#scanPage(run, execution.get())
      onRead(run)
    })
    return readLimiter.withPermit(run, execution.isAtHand ? "messages" : "load", reading)
  }

  /** Fetches the value of the message that the body takes next, unless it is in memory. */
  fetchNext(run: OwnedRun): Effect.Effect<void> {
    const { inbox } = run.stored
    const next = inbox.next(run.execution.get())
    if (next === undefined || next.message !== undefined) return Effect.void
    const page = this.#options.readLimiter.withPermit(run, "messages", this.#messages(run, next.number, bytesAtHand))
    return Effect.map(page, (rows) => inbox.refill(rows))
  }

  /** Reads the signals with these numbers, which must be in ascending order. */
  signals(run: OwnedRun, numbers: ReadonlyArray<number>): Effect.Effect<Array<SignalMessage>> {
    const reading = Effect.gen({ self: this }, function* () {
      let page = new Map<number, string>()
      const signals: Array<SignalMessage> = []
      for (const number of numbers) {
        if (!page.has(number))
          page = new Map((yield* this.#messages(run, number, pageBytes)).map((row) => [row.number, row.message]))
        // The message is gone if the run has been ended from outside meanwhile. The run's write will then be refused.
        if (!page.has(number)) break
        const message = read.message(page.get(number)!)
        if (message._tag === "Signal") signals.push(Struct.omit(message, ["_tag", "at"]))
      }
      return signals
    })
    return this.#options.readLimiter.withPermit(run, "messages", reading)
  }

  /**
   * Reads the rest of a closed inbox. Returns whether the body ended without seeing a cancellation, or a signal that it
   * had asked for.
   */
  findMissed(run: OwnedRun, execution: Execution, ending: Advance): Effect.Effect<boolean> {
    const isMissed = ({ at, message, channel }: WaitingMessage): boolean =>
      channel
        ? execution.hasMissedSignal(ending, channel, at)
        : message?._tag === "Cancel" && !execution.steps.cancelRequested
    const nextPage = Effect.suspend(() =>
      this.#options.readLimiter.withPermit(run, "messages", this.#scanPage(run, execution))
    )
    return Effect.gen(function* () {
      let hasMissed = false
      for (let page; (page = yield* nextPage).length > 0;) hasMissed ||= page.some(isMissed)
      return hasMissed
    })
  }

  /** Fetches and scans the next page of messages. */
  #scanPage({ stored }: OwnedRun, execution: Execution): Effect.Effect<ReadonlyArray<WaitingMessage>> {
    const [{ recovery, store }, { inbox, row }] = [this.#options, stored]
    const { posted, seen } = inbox
    return Effect.map(recovery.retryForever(store.inbox(row.key, seen + 1, bytesAtHand)), (page) => {
      inbox.bring(page, page.length === 0 ? posted : 0)
      return inbox.scan(execution)
    })
  }

  #messages({ stored }: OwnedRun, from: number, bytes: number): Effect.Effect<ReadonlyArray<MessageRow>> {
    const { recovery, store } = this.#options
    return recovery.retryForever(store.messages(stored.row.key, from, Infinity, bytes))
  }
}
