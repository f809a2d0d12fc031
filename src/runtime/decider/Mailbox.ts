import * as Effect from "effect/Effect"
import type { Codec } from "../model/codec.ts"
import type { Address, SignalMessage } from "../model/history.ts"
import { addressIn, type Channel, channelOf } from "../model/update.ts"

/** How many signals of one name, and how many bytes of them, a mailbox holds before the body asks for them. */
const lookAhead = { count: 100, bytes: 2 ** 20 }

/** A signal with its number in the order of arrival, which counts the signals of all names. */
type Arrival = readonly [number: number, message: SignalMessage]

/** A fiber that waits for a signal. */
interface Taker {
  readonly addresses: ReadonlyArray<Address>
  readonly channels: ReadonlyArray<Channel>
  /** Whether the fiber may still take a signal after the body has its result. */
  readonly outlastsBody: boolean
  readonly wake: () => void
}

/**
 * Asks for signals that the inbox has kept back, and returns whether there are any. If so, `onFetched` is called once
 * they are in the mailbox.
 */
type Fetch = (channels: ReadonlyArray<Channel>, onFetched: () => void) => boolean

/** The signals that a run has received and its body has not taken yet. */
export class Mailbox {
  /**
   * The channel that each `receiveAll` is about to empty, by the step of its timer. The timer fires once all signals of
   * the channel are in the mailbox.
   */
  readonly draining = new Map<number, Channel>()
  /** The codec that the body last used for each channel. */
  readonly codecs = new Map<Channel, Codec>()
  /** Set from the end of the body until its finalizers begin. */
  isHolding = false
  /** The signal that has parked the run, because it does not fit its Schema. */
  misfit: SignalMessage | undefined
  /** The endless wait of a fiber that will get no more signals. */
  readonly held: Effect.Effect<never> = Effect.callback(() => {}, { blockedOn: this })
  readonly #buffers = new Map<Channel, Array<Arrival>>()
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

  get size(): number {
    return [...this.#buffers.values()].reduce((sum, { length }) => sum + length, 0)
  }

  /** The channels that a fiber waits on. */
  get awaited(): Array<Channel> {
    return this.#takers.size === 0 ? [] : [...new Set([...this.#takers].flatMap(({ channels }) => channels))]
  }

  /** The addresses that a fiber waits on, one for each channel. */
  get awaitedAddresses(): Array<Address> {
    if (this.#takers.size === 0) return []
    const all = [...this.#takers].flatMap(({ addresses }) => addresses)
    return [...new Map(all.map((address) => [channelOf(address), address])).values()]
  }

  has(channel: Channel): boolean {
    return this.first(channel) !== undefined
  }

  first(channel: Channel): SignalMessage | undefined {
    return this.#buffers.get(channel)?.[0]?.[1]
  }

  /** Whether the mailbox has room for one more signal of this size that no fiber has asked for yet. */
  hasRoom(channel: Channel, bytes: number): boolean {
    const count = this.#buffers.get(channel)?.length ?? 0
    return count < lookAhead.count && count * bytes < lookAhead.bytes
  }

  whileDraining(channel: Channel, timer: Effect.Effect<void>, step: number): Effect.Effect<void> {
    this.draining.set(step, channel)
    return Effect.ensuring(
      timer,
      Effect.sync(() => this.draining.delete(step))
    )
  }

  put(message: SignalMessage): void {
    const [{ key, keyless, start, value }, channel] = [message, channelOf(message)]
    const buffer = this.#buffers.get(channel) ?? this.#buffers.set(channel, []).get(channel)!
    buffer.push([
      this.#arrivals++,
      { ...addressIn(message), value, key, ...(keyless && { keyless }), ...(start && { start }) }
    ])
    for (const taker of this.#takers) {
      if (buffer.length === 0) return
      if (taker.channels.includes(channel) && this.#takers.delete(taker)) taker.wake()
    }
  }

  withdraw(request: Address, key: string): void {
    const buffer = this.#buffers.get(channelOf(request)) ?? []
    const index = buffer.findIndex(([, message]) => message.key === key)
    if (index !== -1) buffer.splice(index, 1)
  }

  /** Stops giving signals to the fibers that end with the body, so that further signals stay unread. */
  hold(): void {
    this.isHolding = true
    for (const taker of this.#takers) if (!taker.outlastsBody) this.#takers.delete(taker)
  }

  takeAll(channel: Channel): Array<SignalMessage> {
    return (this.#buffers.get(channel)?.splice(0) ?? []).map(([, message]) => message)
  }

  /**
   * Takes the oldest signal for any of these addresses. A waiting fiber takes its signal only as it returns, so an
   * interrupted fiber loses no signal.
   */
  take(addresses: ReadonlyArray<Address>, outlastsBody: boolean): Effect.Effect<SignalMessage> {
    const channels = addresses.map(channelOf)
    return Effect.suspend(() => {
      if (this.isHolding && !outlastsBody) return this.held
      const heads = channels.flatMap((channel) => this.#buffers.get(channel)?.slice(0, 1) ?? [])
      const next = heads.sort(([a], [b]) => a - b)[0]?.[1]
      if (next !== undefined) {
        this.#buffers.get(channelOf(next))!.shift()
        return Effect.succeed(next)
      }
      return Effect.callback<SignalMessage>(
        (resume) => {
          const taker = { addresses, channels, outlastsBody, wake: () => resume(this.take(addresses, outlastsBody)) }
          if (this.#fetch(channels, taker.wake)) return undefined
          this.#takers.add(taker)
          return Effect.sync(() => this.#takers.delete(taker))
        },
        { blockedOn: this }
      )
    })
  }
}
