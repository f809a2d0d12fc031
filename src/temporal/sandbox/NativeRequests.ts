// Our own client sends a request as a signal, because Temporal lets a run have only ten open updates and 2,000 in all,
// and stores an update only once a worker has it. Temporal's tools and earlier releases send updates.
import * as Temporal from "@temporalio/workflow"
import type * as Schema from "effect/Schema"
import type { Answer } from "../../runtime/decider/Answers.ts"
import { aborted } from "../../runtime/decider/outcome.ts"
import type { Outcome, SignalMessage } from "../../runtime/model/history.ts"
import type { Keyed } from "../../runtime/model/SignalKeys.ts"
import { signalKeyOf } from "../../runtime/model/update.ts"
import { answerKey, type StoredAnswer } from "../protocol/memo.ts"
import type { CommandBudget } from "./CommandBudget.ts"
import { type RequestInput, tooLarge, unanswered } from "../protocol/protocol.ts"

/**
 * Gives the answers to requests. If a request came as one of Temporal's updates, a refusal fails that update, with the
 * outcome in the details.
 */
export class NativeRequests {
  readonly #updates = new Map<string, { resolve(value: Schema.Json): void; reject(failure: Error): void }>()
  readonly #budget: CommandBudget
  readonly #fail: (outcome: Outcome) => Error

  constructor(budget: CommandBudget, fail: (outcome: Outcome) => Error) {
    this.#budget = budget
    this.#fail = fail
  }

  /** Whether the caller of any update is still waiting for a reply. */
  get isBusy(): boolean {
    return !Temporal.allHandlersFinished()
  }

  /**
   * Whether a key belongs to an open update. An update does not outlast `continueAsNew`, so its caller sends it again.
   */
  isOpenUpdate(key: string): boolean {
    return this.#updates.has(key)
  }

  /** Passes each update on as a request, unless the run has already had that request. */
  listen(hasHad: (request: Keyed) => boolean, onRequest: (message: SignalMessage, sentAt: unknown) => void): void {
    Temporal.setDefaultUpdateHandler((update, ...given) => {
      const [[value = null, sentAt, keyless], key] = [
        given as RequestInput,
        signalKeyOf(Temporal.currentUpdateInfo()!.id)
      ]
      const request = { signal: update, request: true, value, key, ...(keyless && { keyless }) }
      if (hasHad(request)) throw turnedAway(unanswered.over, "The run has had a request with this id.")
      onRequest(request, sentAt)
      return new Promise((resolve, reject) => this.#updates.set(key, { resolve, reject }))
    })
  }

  answer(answers: ReadonlyArray<Answer>): void {
    for (const answer of answers) this.#budget.write(answer, () => this.#give(answer))
  }

  /** Turns away the updates that are left as the run ends. */
  end(): Promise<void> {
    return this.#turnAway(unanswered.over, "The run has ended without an answer.")
  }

  /** Turns away the updates that are left as the run continues as new. */
  askAgain(): Promise<void> {
    return this.#turnAway(unanswered.again, "The run has continued as new. Send the request again.")
  }

  #give({ key, outcome: given, signal }: Answer): void {
    const caller = this.#updates.get(key)
    const oversized = tooLarge("result", caller ? given : [given, Temporal.workflowInfo().memo])
    const outcome = oversized ? aborted(oversized) : given
    this.#updates.delete(key)
    if (caller === undefined) {
      Temporal.upsertMemo({ [answerKey]: { key, outcome, signal } satisfies StoredAnswer })
      Temporal.upsertMemo({ [answerKey]: null })
    } else if (outcome._tag === "Succeeded") caller.resolve(outcome.value)
    else caller.reject(this.#fail(outcome))
  }

  #turnAway(type: string, message: string): Promise<void> {
    for (const caller of this.#updates.values()) caller.reject(turnedAway(type, message))
    return Temporal.condition(Temporal.allHandlersFinished)
  }
}

const turnedAway = (type: string, message: string): Error => Temporal.ApplicationFailure.nonRetryable(message, type)
