import { digestOfJson } from "../../internal/digest.ts"
import { withholdSecrets } from "../../internal/secrets.ts"
import type { EventOf, Outcome, SignalMessage } from "../model/history.ts"
import { aborted } from "./outcome.ts"

/** The answer to a request. */
export interface Answer extends Pick<SignalMessage, "signal" | "key" | "keyless"> {
  readonly outcome: Outcome
}

/** The answer to a request that its run ended without taking. The answer still holds if the run is resumed. */
export const turnedAway = ({ key, keyless = false, signal }: SignalMessage): Answer => ({
  signal,
  key,
  keyless,
  outcome: aborted({ _tag: "AlreadyEnded" })
})

/** Whether an answer says that the run ended without taking the request. */
export const isTurnedAway = (answer: Outcome): boolean =>
  answer._tag === "Aborted" && answer.reason._tag === "AlreadyEnded"

/**
 * A digest of what an answer has told its caller. It leaves out the wording of our own errors, which may change. It
 * also leaves out secrets: a digest could be used to guess a secret, and an exported history has only placeholders for
 * them.
 */
export const digestOfAnswer = (answer: Outcome): string => {
  const outcome = withholdSecrets(answer)
  if (outcome._tag === "Succeeded") return digestOfJson([outcome._tag, outcome.value])
  return digestOfJson([outcome._tag, outcome._tag === "Failed" && outcome.declared ? outcome.error : null])
}

/** The reason for parking a run whose code now gives a request a different answer than history has. */
export const changedAnswer = (update: string): string =>
  `The code no longer matches the run's history. It does not give a request ${update} the answer that the ` +
  "caller has been given. Deploy code that matches, and the run carries on."

/** The answers that a body gives to requests. A replay must give every answer that history has. */
export class Answers {
  /** The answers that history does not have yet. */
  readonly unrecorded: Array<Answer> = []
  /** The recorded answers that the replay must still give, by request key. Before format 3 they have no digest. */
  readonly #expected = new Map<string, EventOf<"RequestAnswered">>()
  readonly #halt: (problem: string) => void

  constructor(halt: (problem: string) => void) {
    this.#halt = halt
  }

  expect(recorded: EventOf<"RequestAnswered">): void {
    this.#expected.set(recorded.key, recorded)
  }

  /** Answers a request. The outcome is copied, because the body may change the value before it is stored. */
  give({ key, keyless = false, signal }: SignalMessage, outcome: Outcome): void {
    const recorded = this.#expected.get(key)
    this.#expected.delete(key)
    if (recorded === undefined)
      this.unrecorded.push({ signal, key, keyless, outcome: JSON.parse(JSON.stringify(outcome)) })
    else if (recorded.digest !== undefined && recorded.digest !== digestOfAnswer(outcome))
      this.#halt(changedAnswer(signal))
  }

  /** Parks the run if its replay has ended without giving every recorded answer. */
  endReplay(): void {
    for (const recorded of this.#expected.values())
      if (recorded.digest !== undefined) this.#halt(changedAnswer(recorded.signal))
  }
}
