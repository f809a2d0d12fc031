import type { Execution } from "../../decider/Execution.ts"
import { type Message, read } from "../../model/messages.ts"
import { signalId } from "../../model/SignalKeys.ts"
import { type Channel, channelOf } from "../../model/update.ts"
import type { InboxRow, MessageRow, Unread } from "../store/Store.ts"

/** An unread message. */
export interface WaitingMessage {
  readonly number: number
  readonly at: number
  readonly bytes: number
  /** `channel` and `id` are set for a signal. `id` is its `signalId`. */
  readonly channel: Channel | undefined
  readonly id: string | undefined
  readonly isRequest: boolean
  /** Absent while a signal's value is only in the store. */
  message: Message | undefined
}

/** The unread messages of one channel, in order. The first `taken` messages are in a write that is not stored yet. */
interface Queue {
  readonly messages: Array<WaitingMessage>
  taken: number
  /** Whether a later input or a timer may have overtaken the first message. */
  isPassed: boolean
}

/** An owner keeps about this many bytes of a run's messages in memory. */
export const bytesAtHand = 2 ** 20

/**
 * An owner's view of its run's inbox. Signals stay in the store until the body is about to take them, so that a backlog
 * fills neither history nor memory. Other messages overtake waiting signals, and so does a signal that the body asks
 * for.
 */
export class Inbox {
  /** How many messages have been read. */
  read: number
  /** The messages up to number `seen` have been scanned. `posted` is the number of the last known message. */
  seen = 0
  posted = 0
  /** The size of the messages that are in memory. */
  bytes = 0
  /** The latest cancellation among the scanned messages. */
  cancel: Message | undefined
  /** One queue for each signal channel, and one for all other messages. */
  readonly #queues = new Map<Channel | undefined, Queue>()
  /** The messages that the body is not given, and that wait only to be deleted: repeated signals, and `DiscardSignal`s. */
  readonly #setAside: Array<WaitingMessage> = []
  #setAsideTaken = 0
  readonly #byNumber = new Map<number, WaitingMessage>()
  readonly #ids = new Set<string>()
  /** The messages that have been fetched but not scanned. They are all the messages from `seen` up to `broughtTo`. */
  #brought: Array<InboxRow> = []
  #broughtTo = 0

  constructor(read: number) {
    this.read = read
  }

  /** How many messages are unread. */
  get size(): number {
    return this.#byNumber.size
  }

  /** Whether the store has messages that no claim or read has fetched yet. */
  get needsRead(): boolean {
    return this.#broughtTo < this.posted
  }

  /** Adds the messages from a claim or from `Store.unread`. A message that was fetched before is ignored. */
  offer({ messages, posted, read }: Unread): void {
    this.posted = Math.max(this.posted, posted)
    this.bring(messages, read === posted ? posted : 0)
  }

  /**
   * Adds the next page of messages. The caller guarantees that no message is missing up to the page's end or `upTo`.
   */
  bring(page: ReadonlyArray<InboxRow>, upTo: number): void {
    for (const row of page) if (row.number > this.#broughtTo) this.#brought.push(row)
    this.#broughtTo = Math.max(this.#broughtTo, upTo, page.at(-1)?.number ?? 0)
    this.posted = Math.max(this.posted, this.#broughtTo)
    if (this.#brought.length === 0) this.seen = this.#broughtTo
  }

  /** Sorts the fetched messages into their queues, and returns them. Throws if a message cannot be read. */
  scan(execution: Execution): Array<WaitingMessage> {
    const messages = this.#brought.splice(0).map((row) => this.#add(execution, row))
    this.seen = this.#broughtTo
    return messages
  }

  /** Keeps the values of a page of messages. If memory is already full, it first drops the values of other messages. */
  refill(page: ReadonlyArray<MessageRow>): void {
    const others = this.bytes < 2 * bytesAtHand ? [] : this.#byNumber.values()
    for (const waiting of others) if (waiting.message?._tag !== "DiscardSignal") this.#hold(waiting, undefined)
    for (const { message, number } of page) {
      const waiting = this.#byNumber.get(number)
      if (waiting !== undefined && waiting.message === undefined) this.#hold(waiting, read.message(message))
    }
  }

  /** The message that the body should be given next. */
  next(execution: Execution): WaitingMessage | undefined {
    if (this.#queues.size === 0) return undefined
    const heads = [...this.#queues.values()].flatMap(({ messages, taken }) => messages[taken] ?? [])
    heads.sort((a, b) => a.number - b.number)
    const oldestSignal = heads.find(({ channel }) => channel !== undefined)
    for (const head of heads) {
      const { at, bytes, channel } = head
      if (channel === undefined) {
        if (!execution.isFetching) return head
      } else if (execution.takesSignal(channel, { at, bytes, isOldest: head === oldestSignal })) return head
      else this.#queues.get(channel)!.isPassed = true
    }
    return undefined
  }

  /**
   * Whether a signal that was sent by the time `by` waits on this channel. With `ifPassed` it must have been overtaken.
   */
  has(channel: Channel, by: number, ifPassed: boolean): boolean {
    const head = this.first(channel)
    return head !== undefined && head.at <= by && (this.#queues.get(channel)!.isPassed || !ifPassed)
  }

  /** The first waiting signal of a channel. Without a channel, the first message that is not a signal. */
  first(channel: Channel | undefined): WaitingMessage | undefined {
    const queue = this.#queues.get(channel)
    return queue?.messages[queue.taken]
  }

  /** Records that the body has moved on without being offered the waiting signals. */
  passAll(): void {
    for (const queue of this.#queues.values()) queue.isPassed = true
  }

  /** The references of the signals that an operator has let the body discard. */
  get discards(): ReadonlyArray<string> {
    return this.#setAside.flatMap(({ message }) => (message?._tag === "DiscardSignal" ? message.reference : []))
  }

  /**
   * Marks the messages that are set aside for deletion. Call it only once the body has gone as far as it can, because
   * until then the body may reach a signal that is to be discarded.
   */
  takeSetAside(): void {
    this.#setAsideTaken = this.#setAside.length
  }

  /** The numbers of the signals that have not been taken, in order. */
  get untakenSignals(): Array<number> {
    if (this.size === 0) return []
    return [...this.#queues]
      .flatMap(([channel, { messages, taken }]) => (channel === undefined ? [] : messages.slice(taken)))
      .map(({ number }) => number)
      .sort((a, b) => a - b)
  }

  /** The numbers of the untaken requests. An ending answers and deletes them, so that no resume finds them. */
  get untakenRequests(): Array<number> {
    return this.untakenSignals.filter((number) => this.#byNumber.get(number)!.isRequest)
  }

  take({ channel }: WaitingMessage): void {
    this.#queues.get(channel)!.taken++
  }

  /** The numbers of the messages that have been taken, for a write to delete. */
  get taken(): Array<number> {
    if (this.size === 0) return []
    const given = [...this.#queues.values()].flatMap(({ messages, taken }) => messages.slice(0, taken))
    return [...given, ...this.#setAside.slice(0, this.#setAsideTaken)].map(({ number }) => number)
  }

  /** Forgets the taken messages, once the write that deletes them is stored. */
  settle(): void {
    if (this.size === 0) return
    for (const [channel, queue] of this.#queues) {
      this.#forget(queue.messages.splice(0, queue.taken))
      queue.taken = 0
      if (queue.messages.length === 0) this.#queues.delete(channel)
    }
    this.#forget(this.#setAside.splice(0, this.#setAsideTaken))
    this.#setAsideTaken = 0
  }

  /** Puts the taken messages back. */
  rewind(): void {
    for (const queue of this.#queues.values()) queue.taken = 0
    this.#setAsideTaken = 0
  }

  #add(execution: Execution, { bytes, message: text, number, signal: head }: InboxRow): WaitingMessage {
    // The store refuses a repeated signal, unless its key's entry is gone or format 2 made none. The check is made now,
    // because history may have forgotten the key by the time the body takes the signal.
    const isRepeat = head !== null && (this.#ids.has(signalId(head)) || execution.steps.signalKeys.has(head))
    const message = text === null || isRepeat ? undefined : read.message(text)
    const [channel, id] = head === null || isRepeat ? [] : [channelOf(head), signalId(head)]
    const [{ at }, isRequest] = [head ?? message!, head?.request === true]
    const waiting: WaitingMessage = { number, at, bytes, channel, id, isRequest, message: undefined }
    const isSetAside = isRepeat || message?._tag === "DiscardSignal"
    if (this.bytes < bytesAtHand || isSetAside || message?._tag === "Cancel") this.#hold(waiting, message)
    if (id !== undefined) this.#ids.add(id)
    if (message?._tag === "Cancel") this.cancel = message
    this.#byNumber.set(number, waiting)
    if (isSetAside) this.#setAside.push(waiting)
    else if (this.#queues.has(channel)) this.#queues.get(channel)!.messages.push(waiting)
    else this.#queues.set(channel, { messages: [waiting], taken: 0, isPassed: false })
    return waiting
  }

  #forget(messages: ReadonlyArray<WaitingMessage>): void {
    for (const waiting of messages) {
      this.read++
      this.#hold(waiting, undefined)
      this.#byNumber.delete(waiting.number)
      if (waiting.id !== undefined) this.#ids.delete(waiting.id)
    }
  }

  #hold(waiting: WaitingMessage, message: Message | undefined): void {
    this.bytes += (Number(message !== undefined) - Number(waiting.message !== undefined)) * waiting.bytes
    waiting.message = message
  }
}
