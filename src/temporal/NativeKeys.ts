// Runs in Temporal's sandbox.
import { type Keyed, signalId } from "../runtime/model/SignalKeys.ts"
import { keysThatFit, type WorkflowInput } from "./protocol.ts"

/** Only a call that has lost its answer repeats a key that was made up, so `continueAsNew` carries just so many of those. */
const carriedNonces = 1000

/** Chooses the keys that a run carries over `continueAsNew`. Temporal keeps none for it. */
export class NativeKeys {
  readonly #nonces: Set<string>

  constructor({ continued, nonces }: WorkflowInput) {
    this.#nonces = new Set(nonces ? continued?.keys.slice(-nonces) : [])
  }

  /** Notes that the key of a signal or a request has been made up. */
  addNonce(message: Keyed): void {
    this.#nonces.add(signalId(message))
  }

  /** As many of some keys as fit beside the `rest` of the next input, and then the latest nonces among them. */
  carried(all: ReadonlyArray<string>, rest: unknown): { readonly keys: Array<string>; readonly nonces: number } {
    const chosen = all.filter((key) => !this.#nonces.has(key))
    const nonces = all.filter((key) => this.#nonces.has(key)).slice(-carriedNonces)
    return { keys: [...keysThatFit(chosen, [rest, nonces]), ...nonces], nonces: nonces.length }
  }
}
