import * as Effect from "effect/Effect"
import type { SignalMessage } from "../model/history.ts"

/** A mailbox is filled ahead of the body with so many signals of one name, or so many bytes of them. */
const lookAhead = { count: 100, bytes: 2 ** 20 }

/** The signals that a run has received and its body has not taken yet. */
export class Mailbox {
  /** The signals that `receiveAll` is about to take, by the step of its timer. That fires once they are all here. */
  readonly draining = new Map<number, string>()
  /** The signals that a fiber has given up waiting for, each with how many the body had taken since `resetCounts`. */
  readonly givenUp = new Map<string, number>()
  readonly #taken = new Map<string, number>()
  readonly #buffers = new Map<string, Array<SignalMessage>>()
  readonly #takers = new Set<{ readonly signal: string; readonly wake: () => void }>()

  get untaken(): Array<SignalMessage> {
    return [...this.#buffers.values()].flat()
  }

  /** The signals that a fiber waits for. */
  get awaited(): Array<string> {
    return this.#takers.size === 0 ? [] : [...new Set(Array.from(this.#takers, ({ signal }) => signal))]
  }

  /** Whether it should be given one more signal, of this size, that no fiber has asked for yet. */
  hasRoom(signal: string, bytes: number, atLeast: number): boolean {
    const count = this.#buffers.get(signal)?.length ?? 0
    return count < atLeast || (count < lookAhead.count && count * bytes < lookAhead.bytes)
  }

  resetCounts(): void {
    if (this.#taken.size > 0) this.#taken.clear()
    if (this.givenUp.size > 0) this.givenUp.clear()
  }

  whileDraining(signal: string, timer: Effect.Effect<void>, step: number): Effect.Effect<void> {
    this.draining.set(step, signal)
    return Effect.ensuring(
      timer,
      Effect.sync(() => this.draining.delete(step))
    )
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
    const all = this.#buffers.get(signal)?.splice(0) ?? []
    this.#count(signal, all.length)
    return all
  }

  /** A waiting fiber holds nothing and takes a signal only as it returns, so one that is interrupted loses none. */
  take(signal: string): Effect.Effect<SignalMessage> {
    return Effect.suspend(() => {
      const next = this.#buffers.get(signal)?.shift()
      if (next !== undefined) {
        this.#count(signal, 1)
        return Effect.succeed(next)
      }
      return Effect.callback<SignalMessage>(
        (resume) => {
          const taker = { signal, wake: () => resume(this.take(signal)) }
          this.#takers.add(taker)
          return Effect.sync(() => {
            this.#takers.delete(taker)
            this.givenUp.set(signal, this.#taken.get(signal) ?? 0)
          })
        },
        { blockedOn: this }
      )
    })
  }

  #count(signal: string, taken: number): void {
    this.#taken.set(signal, (this.#taken.get(signal) ?? 0) + taken)
  }
}
