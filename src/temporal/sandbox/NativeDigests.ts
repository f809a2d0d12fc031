// Temporal compares no values on replay, so we put their digests into fields that it does compare.
import type * as Schema from "effect/Schema"
import { digestOfJson } from "../../internal/digest.ts"
import type { Advance } from "../../runtime/decider/Advance.ts"
import { changedAnswer, digestOfAnswer } from "../../runtime/decider/Answers.ts"
import { nameStep, subjectOf } from "../../runtime/decider/matching.ts"
import type { OpenActivity } from "../../runtime/decider/Steps.ts"
import { rulesOf } from "../../runtime/model/formats/rules.ts"
import { patched } from "./markers.ts"
import type { WorkflowInput } from "../protocol/protocol.ts"

/** Makes a replay fail if the code now gives a different payload, signal or answer. */
export class NativeDigests {
  readonly #isOn: boolean
  readonly #salt: string

  constructor(input: WorkflowInput) {
    this.#isOn = rulesOf(input.continued ?? input).recordsDigests
    this.#salt = input.salt ?? ""
  }

  /** An activity id that contains the payload's digest. Temporal compares the id on replay, and it costs no event. */
  activityId({ scheduled: { payload, step } }: OpenActivity): { activityId?: string } {
    return this.#isOn ? { activityId: `step ${step} with payload ${this.#digest(payload)}` } : {}
  }

  /**
   * Records an advance's children, signals and answers in one marker. If a replay does not find that marker, the result
   * is the reason to park.
   */
  check({ answers, outbound }: Advance): string | undefined {
    if (!this.#isOn || answers.length + outbound.length === 0) return undefined
    const digest = this.#digest([
      ...outbound.map(({ requested }) => [requested.step, ...subjectOf(requested)!]),
      ...answers.map(({ key, outcome }) => [key, digestOfAnswer(outcome)])
    ])
    if (patched(`pulse/values ${digest}`)) return undefined
    if (outbound.length === 0) return changedAnswer(answers[0]!.signal)
    const asked = outbound.slice(0, 3).map(({ requested }) => nameStep(requested))
    return (
      `The code no longer matches the run's history, which has other values where the code asks for ${asked.join(", ")}` +
      `${answers.length > 0 ? " and answers a request" : ""}. Deploy code that matches, and the run carries on.`
    )
  }

  #digest(json: Schema.Json): string {
    return digestOfJson([this.#salt, json])
  }
}
