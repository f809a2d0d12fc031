// What debounced starts store: add optional keys, and change none. This also runs in Temporal's sandbox.
//
// A debounced run waits under its own id, and takes later starts as signals until it is due. A start that comes after
// that goes to a follow-up: a helper workflow that outlives the run, however the run ends, and then starts the next
// run.
import type * as Schema from "effect/Schema"
import type { Debounce } from "../../runtime/model/debounce.ts"
import type { WorkflowInput } from "./protocol.ts"
import { Receipts, type SignalReceipt } from "./Receipts.ts"

/**
 * What a debounced start adds to its run's input. Times are on Temporal's clock.
 *
 * Until the run is due it takes signals and requests, but no update from Temporal's own tools and no
 * `Runs.exportHistory`. With no worker, or with a signal that waits for it, the run takes starts up to 1,000 events or
 * 12 MB. It then runs with the last of those, and later starts share its follow-up.
 */
export interface DebounceInput extends Debounce {
  /** Tells this start from every other start. */
  readonly key: string
  readonly receipt?: SignalReceipt | undefined
  /** Set if the start has waited in another workflow: when the first start came, and when the run was due there. */
  readonly since?: number | undefined
  readonly dueAt?: number | undefined
  /** Until this time an attempt of an earlier run with the same id may still be running. */
  readonly notBefore?: number | undefined
}

/** A debounced start has the form of the arguments of the run that it asks for. */
export type DebouncedStart = [payload: Schema.Json, input: WorkflowInput & { readonly debounce: DebounceInput }]

/** The signal whose arguments are a `DebouncedStart`. */
export const startSignal = "pulse/debounced-start"

/** The keys in a debounced run's memo: its `notBefore`, a mark that it is about to begin, and its `Begun`. */
export const [debouncedKey, dueKey, begunKey] = ["pulse/debounced", "pulse/due", "pulse/begun"]

/** The key of the start that a run has begun with, when the run was due, and when it began. */
export interface Begun {
  readonly key: string
  readonly dueAt: number
  readonly at: number
}

/**
 * The type of a follow-up, and the name of its activity.
 *
 * `cancelAll` and `terminateAll` reach a follow-up only while the run that it follows is open. After a termination, the
 * follow-up also waits out the lease of that run's attempt.
 */
export const followUpType = "pulse/follow-up"

/**
 * The signal that gives a follow-up the key of a run which a later start has created, so that the follow-up starts
 * none.
 */
export const overtakenSignal = "pulse/overtaken"

/** A run, identified by the first of Temporal's runs in its chain. */
export interface Chain {
  readonly id: string
  readonly key: string
}

/** The id of a run's follow-up. The follow-up's result is the key of the run that has taken its start. */
export const followUpId = ({ key }: Chain): string => `${followUpType}:${key}`

/** A follow-up's argument. */
export interface FollowUpInput {
  readonly after: Chain
  readonly workflow: string
  readonly taskList: string
  readonly start: DebouncedStart
}

/** The size of a history. */
export interface HistorySize {
  readonly historyLength: number
  readonly historySize?: number | undefined
}

/**
 * How full of starts a history is. At 1 it gets no more starts. Temporal's SDK maps several stacks to their sources for
 * each signal, so 5,000 signals would take most of the five seconds that a workflow task has.
 */
export const fullness = ({ historyLength, historySize = 0 }: HistorySize): number =>
  Math.max(historyLength / 1000, historySize / 12_000_000)

/** The latest of the starts that one workflow has been given, and when its run is due. */
export class LatestStart {
  readonly receipts: Receipts
  readonly since: number
  #start: DebouncedStart
  #dueAt: number
  readonly #notBefore: number

  /** `at` is when the workflow was started. */
  constructor(start: DebouncedStart, at: number) {
    const { debounce, receipts } = start[1]
    this.receipts = new Receipts(receipts)
    this.since = debounce.since ?? at
    this.#start = start
    this.#dueAt = debounce.dueAt ?? this.#dueAfter(at)
    this.#notBefore = debounce.notBefore ?? 0
  }

  get key(): string {
    return this.#start[1].debounce.key
  }

  get dueAt(): number {
    return Math.max(this.#dueAt, this.#notBefore)
  }

  /** The start to pass to a workflow that goes on waiting in place of this workflow. */
  get carried(): DebouncedStart {
    const [payload, input] = this.#start
    const times = { since: this.since, dueAt: this.#dueAt, notBefore: this.#notBefore }
    return [payload, { ...input, ...this.receipts.carried, debounce: { ...input.debounce, ...times } }]
  }

  /** Takes a start that has arrived at the time `at`, unless it is a repeat from an outbox. */
  add(start: DebouncedStart, at: number): void {
    if (!this.receipts.take(start[1].debounce.receipt)) return
    this.#start = start
    this.#dueAt = this.#dueAfter(at)
  }

  /**
   * The arguments of an ordinary run whose timeouts count from its due time. Without `begun`, the remaining wait
   * becomes a delay.
   */
  toRun(begun: Begun | undefined): [payload: Schema.Json, input: WorkflowInput] {
    const [payload, { debounce: _, ...input }] = this.carried
    const dueAt = begun?.dueAt ?? this.dueAt
    const times = begun
      ? { startedAt: input.job ? dueAt : begun.at }
      : { startedAt: this.since, delay: Math.max(1, dueAt - this.since) }
    return [
      payload,
      { ...input, ...times, dueAt, ...(input.timeout !== undefined && { deadline: dueAt + input.timeout }) }
    ]
  }

  #dueAfter(at: number): number {
    const { atMost, quiet } = this.#start[1].debounce
    return Math.min(at + quiet, this.since + atMost)
  }
}
