// A request to an update travels as a signal does, and waits apart from the signals of the same name.
import { shortHash } from "../../internal/ids.ts"
import type { Address, EventOf } from "./history.ts"

/** An address as one string, which is the key under which its messages wait. */
export type Channel = `${"signal" | "request"} ${string}`

/** The channel of an address. */
export const channelOf = ({ request, signal }: Address): Channel => `${request ? "request" : "signal"} ${signal}`

/** The address in a message or an event, without its other fields. */
export const addressIn = ({ request, signal }: Address): Address => (request ? { signal, request } : { signal })

/** An address that a body waits on. */
export interface Awaited extends Address {
  /** Set if the address's Schema has a `Redacted`. */
  readonly hasSecret?: true
}

/** All that a body waits for. */
export const awaitedIn = ({ secrets, signals, updates = [] }: EventOf<"SignalsAwaited">): Array<Awaited> =>
  [...signals.map((signal) => ({ signal })), ...updates.map((signal) => ({ signal, request: true }))].map((address) =>
    secrets?.includes(channelOf(address)) ? { ...address, hasSecret: true } : address
  )

/**
 * The names of the signals and of the updates among some addresses, and the channels of the addresses that have a
 * secret.
 */
export const namesOf = (
  addresses: ReadonlyArray<Awaited>
): Record<"signals" | "updates", Array<string>> & { readonly secrets?: Array<Channel> } => {
  const secrets = addresses.filter(({ hasSecret }) => hasSecret).map(channelOf)
  return {
    signals: addresses.flatMap(({ request, signal }) => (request ? [] : signal)),
    updates: addresses.flatMap(({ request, signal }) => (request ? signal : [])),
    ...(secrets.length > 0 && { secrets })
  }
}

/** Names one request to a run, in a bounded number of bytes. */
export const requestId = (update: string, key: string): string => {
  const id = `${encodeURIComponent(update)}/${key}`
  return id.length > 200 ? shortHash(id) : id
}

/** The key of the message that carries a request. It begins with a tab, so it differs from every signal's key. */
export const signalKeyOf = (request: string): string => `\t${request}`

/** A signal or a request, for a message. */
export const describeSignal: (address: Address) => string = channelOf
