// The workflow of an `inOrder` key, which `protocol/lineProtocol.ts` introduces. It is not a run, and has no body.
//
// - A first run that fails holds the line, and a record says so (`reading/heldLines.ts`). If retention removes the
//   first run, it counts as failed, and `Runs.dismiss` finds it by that record.
// - If the failed run is resumed or replaced, the next run with its id becomes the first. That run's memo must name
//   this line, and the failed run must not have been dismissed.
// - If a run ends while an attempt is running, even a descendant's, the line waits for the attempt's lease. The
//   attempt's worker renews that wait until the attempt has stopped. If a descendant alone is terminated, its parent
//   reports the attempts before the parent's body learns of the end (`leftAttempts.ts`).
// - A run that is cancelled while it waits ends at once. A resumed workflow that had begun waits for its release
//   instead, because it may have finalizers.
// - If an operator terminates this workflow, the next join or ending starts another, with the state that it reads from
//   the terminated workflow's history.
import * as Temporal from "@temporalio/workflow"
import { takeWhile } from "effect/Array"
import {
  applySignal,
  attemptSignal,
  endedSignal,
  type First,
  headKey,
  joinSignal,
  type LineActivities,
  type LineState,
  type Member,
  newLine,
  type OpenAttempt,
  type Page,
  pageType,
  type Release,
  releaseSignal,
  type Waiter
} from "../protocol/lineProtocol.ts"
import { recordQueue } from "../protocol/records.ts"
import { pauseAfter, persistentActivities } from "./follower.ts"
import { whyNotSent } from "./CommandBudget.ts"

/** The number of events after which a line continues as new. Describing a waiting run reads all these events. */
const longestHistory = 1000

/**
 * How many waiters go into a page. The state holds less than two pages of waiters itself, which fits one payload even
 * with the longest ids.
 */
const pageSize = 250

/** Milliseconds for which an empty line stays. Temporal refuses to start an id twice within a second. */
const linger = 5000

/**
 * The fewest milliseconds until the first run is checked without a signal. Its worker reports its end, so only a lost
 * report waits this long.
 */
const shortestPause = 2000

/** Releases the runs of one key, one at a time. */
export class LineWorkflow {
  readonly #state: LineState
  readonly #activities = persistentActivities<LineActivities>()
  /** Whether a signal has come that may concern the first run. */
  #isCheckDue = true
  /** When the first run was released, unless that was before `continueAsNew`. */
  #releasedAt = -Infinity

  constructor(state: LineState = newLine()) {
    this.#state = state
    for (const signal of [joinSignal, endedSignal])
      Temporal.setHandler(Temporal.defineSignal<[Member]>(signal), (member) => {
        const { first } = state.head
        applySignal(state, signal, member)
        this.#isCheckDue ||= member.id === first?.id && (signal === endedSignal || member.runId !== first.runId)
      })
    Temporal.setHandler(Temporal.defineSignal<OpenAttempt>(attemptSignal), (name, millis) => {
      state.attempts[name] = Date.now() + millis
    })
  }

  /** Runs the line until it is empty. */
  async run(): Promise<void> {
    const state = this.#state
    while (!this.#isLong) {
      const [{ first }, [next]] = [state.head, state.waiting]
      if (first?.isReleased) await this.#watch(first)
      else if (this.#attemptsLeft > 0) await this.#wait(() => this.#attemptsLeft <= 0, this.#attemptsLeft)
      else if (first) await this.#release(first)
      else if (next) await this.#take(next)
      else {
        await this.#wait(() => state.waiting.length > 0, linger)
        if (state.waiting.length === 0 && this.#attemptsLeft <= 0) return
      }
    }
    for (let index = this.#nextPage; index !== undefined; index = this.#nextPage) await this.#storePage(index)
    return Temporal.continueAsNew(state)
  }

  /** Whether it is time to continue as new. */
  get #isLong(): boolean {
    return Temporal.workflowInfo().historyLength > longestHistory || this.#nextPage !== undefined
  }

  /** Milliseconds for which an attempt of an earlier run may still be running. */
  get #attemptsLeft(): number {
    return Math.max(0, ...Object.values(this.#state.attempts)) - Date.now()
  }

  #wait(isOver: () => boolean, millis: number): Promise<boolean> {
    return Temporal.condition(() => isOver() || this.#isLong, millis)
  }

  #setFirst(first: First | undefined, taken = this.#state.head.taken): void {
    const { head } = this.#state
    this.#state.head = { first, taken }
    // Clients show only which run is the first.
    if (first?.id !== head.first?.id || taken !== head.taken) Temporal.upsertMemo({ [headKey]: this.#state.head })
  }

  async #take(next: Waiter | Page): Promise<void> {
    if ("page" in next) {
      const waiters = await this.#activities["pulse/read-page"](next.page)
      this.#state.waiting.splice(0, 1, ...waiters)
      return this.#activities["pulse/drop-page"](next.page)
    }
    this.#state.waiting.shift()
    this.#setFirst({ id: next.id, runId: next.runId, isReleased: false }, next.place)
  }

  /**
   * Releases the first run. Temporal delivers a workflow's signal once, and says whether the target was open. So the
   * line knows of each run that it has released.
   */
  async #release(first: First): Promise<void> {
    const { id, runId } = first
    this.#state.attempts = {}
    this.#isCheckDue = false
    this.#releasedAt = Date.now()
    const refusal = await Temporal.getExternalWorkflowHandle(id, runId)
      .signal<[Release]>(releaseSignal, { runId, at: Date.now() })
      .catch(whyNotSent)
    if (refusal?._tag !== "NotFound") return this.#setFirst({ ...first, isReleased: true })
    await this.#check(first)
    if (this.#state.head.first === undefined) await this.#skipEnded()
  }

  /** Skips the next waiters that have already ended. Such runs tend to come in a row, as after `cancelAll`. */
  async #skipEnded(): Promise<void> {
    const next = takeWhile(this.#state.waiting.slice(0, pageSize), (each): each is Waiter => "runId" in each)
    const ended = new Set(next.length > 0 ? await this.#activities["pulse/find-ended"](next) : [])
    this.#state.waiting = this.#state.waiting.filter((each) => "page" in each || !ended.has(each.runId))
    this.#setFirst(undefined, next.findLast(({ runId }) => ended.has(runId))?.place)
  }

  async #watch(first: First): Promise<void> {
    await this.#wait(() => this.#isCheckDue, Math.max(shortestPause, pauseAfter(Date.now() - this.#releasedAt)))
    await this.#check(first)
  }

  async #check(first: First): Promise<void> {
    this.#isCheckDue = false
    const checked = await this.#activities["pulse/check-first"](Temporal.workflowInfo().workflowId, first)
    // A time that an attempt's own worker has reported is more exact, and is kept.
    for (const [name, millis] of checked.attempts) this.#state.attempts[name] ??= Date.now() + millis
    this.#setFirst(checked.first)
  }

  /**
   * The index of the first waiter for the next page, if enough are waiting. A page comes behind the first `pageSize`
   * waiters and all earlier pages.
   */
  get #nextPage(): number | undefined {
    const { waiting } = this.#state
    const index = Math.max(pageSize, waiting.findLastIndex((each) => "page" in each) + 1)
    return waiting.length - index >= pageSize ? index : undefined
  }

  /** Moves waiters into a page: a record that stays open, out of retention's reach, until the line reaches it. */
  async #storePage(index: number): Promise<void> {
    const { waiting } = this.#state
    const [page, waiters] = [`${pageType}:${Temporal.uuid4()}`, waiting.slice(index, index + pageSize)]
    waiting.splice(index, pageSize, { page, place: waiters.at(-1)!.place, size: pageSize })
    await Temporal.startChild(pageType, {
      workflowId: page,
      taskQueue: recordQueue,
      args: [waiters],
      parentClosePolicy: "ABANDON"
    })
  }
}
