// An attempt's wait for its start. Each choice here depends only on history, so a deploy may change a call's options.
import * as Temporal from "@temporalio/workflow"
import type { OpenActivity } from "../../runtime/decider/Steps.ts"
import { timeoutsInQueue } from "../../runtime/decider/unreadable.ts"
import {
  type Extension,
  type Held,
  heldFailure,
  linger,
  type Overdue,
  overdueActivity,
  overdueQueueOf,
  lobbyActivity
} from "../protocol/gateProtocol.ts"
import type { CommandBudget } from "./CommandBudget.ts"
import { nativePriority, taskListOf, type LobbyInput } from "../protocol/protocol.ts"

/** What a wait needs of its run. */
export interface WaitingRun {
  readonly lease: number
  /** Makes an activity's id that no other run or wait has. */
  readonly newId: () => string
  readonly budget: CommandBudget
}

/**
 * Milliseconds after which a waiter leaves its lobby and asks again, in case the gate is gone. The first value is for a
 * waiter that has joined in time for its gate to find it, and the second for a late waiter. Both double with each wait,
 * so a wait of years takes few events.
 */
const [longestWait, longestLateWait] = [3_600_000, 10_000]

/** Where an attempt must wait, if it has failed because it was held back. */
export const heldIn = (failure: unknown): Held | undefined =>
  failure instanceof Temporal.ApplicationFailure && failure.type === heldFailure
    ? (failure.details![0] as Held)
    : undefined

/** Whether a failure says that no worker has taken the task in time. */
export const isOverdue = (failure: unknown): boolean =>
  failure instanceof Temporal.TimeoutFailure && failure.timeoutType === "SCHEDULE_TO_START"

const orNull = (time = Infinity): number | null => (time < Infinity ? time : null)

/** One attempt's wait for its start: in its task queue, and in the lobbies of its limit and of pauses. */
export class NativeWait {
  /** Set once the attempt has been called from the lobby of its limit. */
  ticket: string | undefined
  readonly #run: WaitingRun
  readonly #open: OpenActivity
  readonly #input: LobbyInput
  /** The time from which the attempt's `scheduleToStart` counts. */
  #since: number
  #waits = 0

  constructor(run: WaitingRun, open: OpenActivity, input: LobbyInput, since: number) {
    this.#run = run
    this.#open = open
    this.#input = input
    this.#since = since
  }

  /** Milliseconds until it is too late for the attempt to start. */
  get timeLeft(): number {
    const { scheduleToStart = Infinity } = timeoutsInQueue(this.#open)
    return Math.min(this.#since + scheduleToStart, this.#open.closeAt) - Date.now()
  }

  /**
   * Waits after the attempt has been held back or, with no `held`, has timed out in its queue. The result is `false` if
   * the attempt is too late to be scheduled again. The promise is rejected if the attempt is cancelled.
   */
  async after(held: Held | undefined): Promise<boolean> {
    this.ticket = undefined
    while (held === undefined || !(await this.#waitInLobby(held))) {
      const extension = await this.#extension()
      if (extension === null) return false
      this.#since = extension.since
      if ((held = extension.held) === undefined) break
    }
    return true
  }

  /** Waits in a lobby, and gives `false` if the wait has timed out. */
  async #waitInLobby({ at, gate, isPaused }: Held): Promise<boolean> {
    const [ticket, growth] = [this.#run.newId(), 2 ** Math.min(this.#waits++, 14)]
    const timeLeft = isPaused ? this.#open.closeAt - Date.now() : this.timeLeft
    const longest = growth * (Date.now() - at < linger / 2 ? longestWait : longestLateWait)
    const schedule = (): Promise<void> =>
      Temporal.scheduleActivity(lobbyActivity, [null, this.#input], {
        taskQueue: gate,
        activityId: ticket,
        ...nativePriority(this.#input.scheduled),
        retry: { maximumAttempts: 1 },
        scheduleToStartTimeout: Math.max(1, Math.min(timeLeft, longest)),
        // The gate keeps a share for this long. A waiter that has missed its share gets more time in its next wait.
        startToCloseTimeout: Math.min(growth * this.#run.lease, longestWait),
        cancellationType: "WAIT_CANCELLATION_COMPLETED"
      })
    try {
      await this.#run.budget.send("activity", this.#input, [], schedule)
      if (!isPaused) this.ticket = ticket
      return true
    } catch (error) {
      if (Temporal.isCancellation(error)) throw error
      // After a reset, or a call that was cut off, the attempt simply asks again.
      return !isOverdue((error as Error).cause)
    } finally {
      if (isPaused) this.#since = Date.now()
    }
  }

  /**
   * Asks whether pauses extend the wait, which only a worker can read. The question goes to the run's own task list,
   * because the attempt's task list may have no worker.
   */
  #extension(): Promise<Extension> {
    const { activity, taskList } = this.#input.scheduled
    const overdue: Overdue = {
      taskList,
      activity,
      at: Date.now(),
      since: this.#since,
      scheduleToStart: orNull(timeoutsInQueue(this.#open).scheduleToStart),
      closeAt: orNull(this.#open.closeAt)
    }
    const { taskQueue, workflowType } = Temporal.workflowInfo()
    const schedule = (): Promise<Extension> =>
      Temporal.scheduleActivity(overdueActivity, [overdue, this.#input], {
        taskQueue: overdueQueueOf(taskListOf(workflowType, taskQueue)),
        activityId: this.#run.newId(),
        retry: { maximumInterval: "10 seconds" },
        startToCloseTimeout: "10 seconds",
        cancellationType: "WAIT_CANCELLATION_COMPLETED"
      })
    return this.#run.budget.send("activity", this.#input, [], schedule).catch((error) => {
      if (Temporal.isCancellation(error)) throw error
      // A reset has cut the activity off. If the attempt is too late, it times out again at once.
      return { since: this.#since }
    })
  }
}
