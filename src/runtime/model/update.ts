// A request to an update travels as a signal does, and waits apart from the signals of the same name.
import { shortHash } from "../../internal/ids.ts"
import { addressOf, format2Mark } from "./formats/format2Requests.ts"
import type { Address, EventOf } from "./history.ts"

/** Whether a message or an event is about a request to an update. */
export const isForUpdate = (address: Address): boolean => addressOf(address).request === true

/** An address as a key, which is only ever compared. Markers hold it, so it stays the name that format 2 gave a request. */
export const channelOf = ({ request, signal }: Address): string => (request ? format2Mark + signal : signal)

/** All that a body waits for. */
export const awaitedIn = ({ signals, updates = [] }: EventOf<"SignalsAwaited">): Array<Address> => [
  ...signals.map((signal) => addressOf({ signal })),
  ...updates.map((signal) => ({ signal, request: true }))
]

/** The names of the signals and of the updates among some addresses. */
export const namesOf = (addresses: ReadonlyArray<Address>): Record<"signals" | "updates", Array<string>> => ({
  signals: addresses.flatMap(({ request, signal }) => (request ? [] : signal)),
  updates: addresses.flatMap(({ request, signal }) => (request ? signal : []))
})

/** Names one request to a run, in a bounded number of bytes. */
export const requestId = (update: string, key: string): string => {
  const id = `${encodeURIComponent(update)}/${key}`
  return id.length > 200 ? shortHash(id) : id
}

/** The key of the message that carries a request. No signal's key is like it. */
export const signalKeyOf = (request: string): string => `\t${request}`

/** A signal or a request, for a message. */
export const describeSignal = (address: Address): string => {
  const { request, signal } = addressOf(address)
  return `${request ? "request" : "signal"} ${signal}`
}
