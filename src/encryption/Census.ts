import type { KeyUsage } from "../runtime/contract/keys.ts"
import { isBound, isSealed, keyIdOf } from "../runtime/model/sealed.ts"

/** Counts values by the id of their encryption key. `null` stands for plain text. */
export class Census {
  readonly #byKey = new Map<string | null, { values: number; unbound: number; workers: Array<string> }>()

  /** The key that this process writes with is listed first, even if no value uses it. */
  constructor(current?: string | null) {
    if (current !== undefined) this.#of(current)
  }

  get usage(): Array<KeyUsage> {
    return Array.from(this.#byKey, ([key, counts]) => ({ key, ...counts }))
  }

  add(key: string | null): void {
    this.#of(key).values++
  }

  /** Counts a stored text. Only the start of the text is needed. */
  addText(stored: string): void {
    if (!isSealed(stored)) return this.add(null)
    const counts = this.#of(keyIdOf(stored))
    counts.values++
    if (!isBound(stored)) counts.unbound++
  }

  addWorker(key: string | null, identity: string): void {
    this.#of(key).workers.push(identity)
  }

  #of(key: string | null) {
    return this.#byKey.get(key) ?? this.#byKey.set(key, { values: 0, unbound: 0, workers: [] }).get(key)!
  }
}
