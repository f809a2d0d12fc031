// Runs in Temporal's sandbox.
import * as Temporal from "@temporalio/workflow"
import type * as Schema from "effect/Schema"
import type { Advance } from "../runtime/decider/Advance.ts"
import type { Labels } from "../runtime/model/labels.ts"
import { toAttributes } from "./labels.ts"
import { asRecorded } from "./markers.ts"
import { failureKey, stateKey } from "./protocol.ts"

/**
 * Keeps a run's states and its failure in its memo, and its labels in a search attribute. Temporal checks those commands
 * on replay, yet none of them is a step, so markers say where they were given.
 */
export class NativeEntries {
  #advances = 0
  /** From its first state or failure on, a run writes its memo with each advance. That takes one marker, and not one for each write. */
  #writesMemo = false
  readonly #states = new Map<string, Schema.Json>()
  #labels: Labels | undefined

  /** Takes in what each advance has published. */
  apply({ failure, news }: Advance): void {
    const number = ++this.#advances
    for (const [name, value] of news?.states ?? []) this.#states.set(name, value)
    this.#labels = news?.labels ?? this.#labels
    if ((this.#writesMemo ||= asRecorded(`pulse/states ${number}`, this.#states.size > 0 || failure !== undefined))) {
      const states = Array.from(this.#states, ([name, value]) => [stateKey(name), { value }])
      Temporal.upsertMemo({ "pulse/advances": number, [failureKey]: failure ?? null, ...Object.fromEntries(states) })
      this.#states.clear()
    }
    if (asRecorded(`pulse/labels ${number}`, this.#labels !== undefined)) {
      Temporal.upsertSearchAttributes(toAttributes(this.#labels ?? {}))
      this.#labels = undefined
    }
  }
}
