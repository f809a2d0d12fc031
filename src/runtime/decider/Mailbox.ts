import * as Effect from "effect/Effect"
import type { SignalMessage } from "../model/history.ts"

/** The signals that a run has received and its body has not taken yet. */
export class Mailbox {
  readonly #buffers = new Map<string, Array<SignalMessage>>()
  readonly #takers = new Set<{ readonly signal: string; readonly wake: () => void }>()

  get untaken(): Array<SignalMessage> {
    return [...this.#buffers.values()].flat()
  }

  /** The signals that a fiber waits for. */
  get awaited(): Array<string> {
    return this.#takers.size === 0 ? [] : [...new Set(Array.from(this.#takers, ({ signal }) => signal))]
  }

  put({ key, signal, value }: SignalMessage): void {
    const buffer = this.#buffers.get(signal) ?? this.#buffers.set(signal, []).get(signal)!
    buffer.push({ signal, value, key })
    for (const taker of this.#takers) {
      if (buffer.length === 0) return
      if (taker.signal === signal && this.#takers.delete(taker)) taker.wake()
    }
  }

  takeAll(signal: string): Array<SignalMessage> {
    return this.#buffers.get(signal)?.splice(0) ?? []
  }

  /** A waiting fiber holds nothing and takes a signal only as it returns, so one that is interrupted loses none. */
  take(signal: string): Effect.Effect<SignalMessage> {
    return Effect.suspend(() => {
      const next = this.#buffers.get(signal)?.shift()
      if (next !== undefined) return Effect.succeed(next)
      return Effect.callback<SignalMessage>(
        (resume) => {
          const taker = { signal, wake: () => resume(this.take(signal)) }
          this.#takers.add(taker)
          return Effect.sync(() => this.#takers.delete(taker))
        },
        { blockedOn: this }
      )
    })
  }
}
