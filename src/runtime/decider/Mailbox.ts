import * as Effect from "effect/Effect"
import { addressOf } from "../model/formats/format2Requests.ts"
import type { Address, SignalMessage } from "../model/history.ts"
import { channelOf } from "../model/update.ts"

/** A mailbox is filled ahead of the body with so many signals of one name, or so many bytes of them. */
const lookAhead = { count: 100, bytes: 2 ** 20 }

/** A signal with its place among those of all names. */
type Arrival = readonly [number: number, message: SignalMessage]

/** A fiber that waits for a signal. */
interface Taker {
  readonly addresses: ReadonlyArray<Address>
  readonly signals: ReadonlyArray<string>
  /** Whether it may take one after the body has its result. */
  readonly outlastsBody: boolean
  readonly wake: () => void
}

/** Asks for signals that the inbox has kept back, and says whether there are any. If so, `onFetched` is called once they are here. */
type Fetch = (signals: ReadonlyArray<string>, onFetched: () => void) => boolean

/** The signals that a run has received and its body has not taken yet. Here a signal is named by `channelOf`. */
export class Mailbox {
  /** The signals that `receiveAll` is about to take, by the step of its timer. That fires once they are all here. */
  readonly draining = new Map<number, string>()
  /** Set from the end of the body until its finalizers begin. */
  isHolding = false
  /** The wait of a fiber that gets no more signals. */
  readonly held: Effect.Effect<never> = Effect.callback(() => {}, { blockedOn: this })
  readonly #buffers = new Map<string, Array<Arrival>>()
  readonly #takers = new Set<Taker>()
  readonly #fetch: Fetch
  #arrivals = 0

  constructor(fetch: Fetch) {
    this.#fetch = fetch
  }

  get untaken(): Array<SignalMessage> {
    return [...this.#buffers.values()]
      .flat()
      .sort(([a], [b]) => a - b)
      .map(([, message]) => message)
  }

  /** The signals that a fiber waits for. */
  get awaited(): Array<string> {
    return this.#takers.size === 0 ? [] : [...new Set([...this.#takers].flatMap(({ signals }) => signals))]
  }

  /** The same by their addresses. */
  get awaitedAddresses(): Array<Address> {
    if (this.#takers.size === 0) return []
    const all = [...this.#takers].flatMap(({ addresses }) => addresses)
    return [...new Map(all.map((address) => [channelOf(address), address])).values()]
  }

  has(signal: string): boolean {
    return this.first(signal) !== undefined
  }

  first(signal: string): SignalMessage | undefined {
    return this.#buffers.get(signal)?.[0]?.[1]
  }

  /** Whether it should be given one more signal, of this size, that no fiber has asked for yet. */
  hasRoom(signal: string, bytes: number): boolean {
    const count = this.#buffers.get(signal)?.length ?? 0
    return count < lookAhead.count && count * bytes < lookAhead.bytes
  }

  whileDraining(signal: string, timer: Effect.Effect<void>, step: number): Effect.Effect<void> {
    this.draining.set(step, signal)
    return Effect.ensuring(
      timer,
      Effect.sync(() => this.draining.delete(step))
    )
  }

  put(message: SignalMessage): void {
    const [{ key, keyless, start, value }, signal] = [message, channelOf(message)]
    const buffer = this.#buffers.get(signal) ?? this.#buffers.set(signal, []).get(signal)!
    buffer.push([
      this.#arrivals++,
      { ...addressOf(message), value, key, ...(keyless && { keyless }), ...(start && { start }) }
    ])
    for (const taker of this.#takers) {
      if (buffer.length === 0) return
      if (taker.signals.includes(signal) && this.#takers.delete(taker)) taker.wake()
    }
  }

  withdraw(request: Address, key: string): void {
    const buffer = this.#buffers.get(channelOf(request)) ?? []
    const index = buffer.findIndex(([, message]) => message.key === key)
    if (index !== -1) buffer.splice(index, 1)
  }

  /** Keeps further signals from the fibers that end with the body, so that they stay unread. */
  hold(): void {
    this.isHolding = true
    for (const taker of this.#takers) if (!taker.outlastsBody) this.#takers.delete(taker)
  }

  takeAll(signal: string): Array<SignalMessage> {
    return (this.#buffers.get(signal)?.splice(0) ?? []).map(([, message]) => message)
  }

  /** Takes the oldest of any of these names. A waiting fiber holds nothing and takes a signal only as it returns, so one that is interrupted loses none. */
  take(addresses: ReadonlyArray<Address>, outlastsBody: boolean): Effect.Effect<SignalMessage> {
    const signals = addresses.map(channelOf)
    return Effect.suspend(() => {
      if (this.isHolding && !outlastsBody) return this.held
      const heads = signals.flatMap((signal) => this.#buffers.get(signal)?.slice(0, 1) ?? [])
      const next = heads.sort(([a], [b]) => a - b)[0]?.[1]
      if (next !== undefined) {
        this.#buffers.get(channelOf(next))!.shift()
        return Effect.succeed(next)
      }
      return Effect.callback<SignalMessage>(
        (resume) => {
          const taker = { addresses, signals, outlastsBody, wake: () => resume(this.take(addresses, outlastsBody)) }
          if (this.#fetch(signals, taker.wake)) return undefined
          this.#takers.add(taker)
          return Effect.sync(() => this.#takers.delete(taker))
        },
        { blockedOn: this }
      )
    })
  }
}
