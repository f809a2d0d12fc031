import { rulesOf } from "./formats/rules.ts"
import type { Address, Event, SignalMessage } from "./history.ts"
import { describeSignal } from "./update.ts"
import { WorkflowError } from "./WorkflowError.ts"

/** What tells one signal from another. */
export type Keyed = Address & Pick<SignalMessage, "key">

/** Identifies one signal to a run. The key of a request already contains the name of its update. */
export const signalId = (message: Keyed): string =>
  message.request ? message.key : `${message.signal}\t${message.key}`

/** Format 2 kept keys only in history, and `continueAsNew` carried this many keys over. */
const carriedByFormat2 = 1000

/** The ids of the signals in a history, so that the run can ignore a repeated signal. */
export class SignalKeys {
  /** In the order of their arrival. */
  readonly #known = new Map<string, "inherited" | "keyed" | "keyless">()
  #isByName = true

  /** The signals in a history. */
  static of(events: ReadonlyArray<Event>): SignalKeys {
    const keys = new SignalKeys()
    for (const event of events) keys.apply(event)
    return keys
  }

  /** The signals that a caller could send again, oldest first. */
  get repeatable(): Array<string> {
    return this.#where((origin) => origin !== "keyless")
  }

  /** The signals whose keys were generated. Only a send that has lost its reply repeats such a key. */
  get keyless(): Array<string> {
    return this.#where((origin) => origin === "keyless")
  }

  /** The signals whose keys a caller has chosen. A store has an entry for each of these keys. */
  get chosen(): Array<string> {
    return this.#where((origin) => origin === "keyed")
  }

  /** The latest of the signals that only history knows of. `continueAsNew` passes them to the next body. */
  get inherited(): Array<string> {
    return this.#where((origin) => origin === "inherited").slice(-carriedByFormat2)
  }

  /** Whether the run has had this signal. A key with no name comes from format 1 or 2, and matches every name. */
  has(message: Keyed): boolean {
    return this.#known.has(signalId(message)) || this.#known.has(message.key)
  }

  apply(event: Event): void {
    if (event._tag === "SignalReceived" || event._tag === "RequestAnswered") return this.#add(event)
    if (event._tag !== "RunStarted" && event._tag !== "ContinuedAsNew") return
    this.#isByName = rulesOf(event).keysByName
    for (const id of event.keys ?? []) this.#known.set(id, "inherited")
    if (event._tag === "RunStarted") return
    for (const id of event.keyless ?? []) this.#known.set(id, "keyless")
    for (const signal of event.signals) this.#add(signal)
  }

  #add(message: Keyed & Pick<SignalMessage, "keyless">): void {
    if (this.has(message)) return
    if (!this.#isByName) this.#known.set(message.key, "inherited")
    else this.#known.set(signalId(message), message.keyless ? "keyless" : "keyed")
  }

  #where(matches: (origin: "inherited" | "keyed" | "keyless") => boolean): Array<string> {
    return [...this.#known].flatMap(([id, origin]) => (matches(origin) ? id : []))
  }
}

/** The error for a signal or a request whose key has been used for another value. */
export const keyReused = (id: string, address: Address): WorkflowError =>
  new WorkflowError({
    id,
    reason: { _tag: "KeyReused", message: `has had a ${describeSignal(address)} with this key and another value.` }
  })
