// Runs in Temporal's sandbox.
import * as Temporal from "@temporalio/workflow"
import type * as Schema from "effect/Schema"
import type { Answer } from "../runtime/decider/Answers.ts"
import { aborted } from "../runtime/decider/outcome.ts"
import type { EventOf, Outcome, SignalMessage } from "../runtime/model/history.ts"
import type { Keyed } from "../runtime/model/SignalKeys.ts"
import { signalKeyOf } from "../runtime/model/update.ts"
import { type RequestInput, tooLarge, unanswered } from "./protocol.ts"

type Continued = EventOf<"ContinuedAsNew">

/** Answers Temporal's own updates. A refusal fails the update, with its outcome in the details of the failure. */
export class NativeRequests {
  readonly #open = new Map<string, { resolve(value: Schema.Json): void; reject(failure: Error): void }>()
  readonly #fail: (outcome: Outcome) => Error

  constructor(fail: (outcome: Outcome) => Error) {
    this.#fail = fail
  }

  /** Whether a caller has yet to be told something. */
  get isBusy(): boolean {
    return !Temporal.allHandlersFinished()
  }

  /** Passes each request on as a signal, unless the run has had it. */
  listen(hasHad: (request: Keyed) => boolean, onRequest: (message: SignalMessage, sentAt: unknown) => void): void {
    Temporal.setDefaultUpdateHandler((update, ...given) => {
      const [[value = null, sentAt, keyless], key] = [
        given as RequestInput,
        signalKeyOf(Temporal.currentUpdateInfo()!.id)
      ]
      const request = { signal: update, request: true, value, key, ...(keyless && { keyless }) }
      if (hasHad(request)) throw turnedAway(unanswered.over, "It was answered before the run continued as new.")
      onRequest(request, sentAt)
      return new Promise((resolve, reject) => this.#open.set(key, { resolve, reject }))
    })
  }

  answer(answers: ReadonlyArray<Answer>): void {
    for (const { key, outcome: given } of answers) {
      const oversized = tooLarge("result", given)
      const [caller, outcome] = [this.#open.get(key)!, oversized ? aborted(oversized) : given]
      this.#open.delete(key)
      if (outcome._tag === "Succeeded") caller.resolve(outcome.value)
      else caller.reject(this.#fail(outcome))
    }
  }

  /** Turns away the requests that are left as the run ends. */
  end(): Promise<void> {
    return this.#turnAway(unanswered.over, "The run has ended without an answer.")
  }

  /** An update does not outlast `continueAsNew`, so a request that is left is not carried over, but sent again. */
  async withoutRequests(continued: Continued): Promise<Continued> {
    const isAnswered = (key: string): boolean => !this.#open.has(key)
    const rest = {
      signals: continued.signals.filter(({ key }) => isAnswered(key)),
      keys: continued.keys.filter(isAnswered),
      keyless: continued.keyless?.filter(isAnswered) ?? []
    }
    await this.#turnAway(unanswered.again, "The run has continued as new. Send the request again.")
    return { ...continued, ...rest }
  }

  #turnAway(type: string, message: string): Promise<void> {
    for (const caller of this.#open.values()) caller.reject(turnedAway(type, message))
    return Temporal.condition(Temporal.allHandlersFinished)
  }
}

const turnedAway = (type: string, message: string): Error => Temporal.ApplicationFailure.nonRetryable(message, type)
