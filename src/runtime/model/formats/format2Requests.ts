// Format 2 had no field for a request. It stored one as a signal, whose name was a mark and the name of the update.
import type { Address, Event } from "../history.ts"

/** No user's name can have a tab. */
export const format2Mark = "update\t"

/** The address in a message or an event of any format. */
export const addressOf = ({ request, signal }: Address): Address =>
  request
    ? { signal, request }
    : signal.startsWith(format2Mark)
      ? { signal: signal.slice(format2Mark.length), request: true }
      : { signal }

const mark = format2Mark

const isMarked = (signal: string): boolean => signal.startsWith(mark)

/** A stored message with its address in the current form. */
export const withAddress = <A extends Address>(stored: A): A =>
  isMarked(stored.signal) ? { ...stored, signal: stored.signal.slice(mark.length), request: true } : stored

/** A stored event with its addresses in the current form. */
export const withAddresses = (stored: Event): Event => {
  switch (stored._tag) {
    case "SignalReceived":
    case "RequestAnswered":
      return withAddress(stored)
    case "ContinuedAsNew":
      return { ...stored, signals: stored.signals.map(withAddress) }
    case "SignalsAwaited": {
      const updates = stored.signals.filter(isMarked).map((signal) => signal.slice(mark.length))
      if (updates.length === 0) return stored
      return { ...stored, signals: stored.signals.filter((signal) => !isMarked(signal)), updates }
    }
    default:
      return stored
  }
}
