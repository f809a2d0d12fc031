// Format 2 had no field for a request. It stored one as a signal, whose name was a mark and the name of the update.
import type { Address, Event } from "../history.ts"

/** No user's name can have a tab. */
const mark = "update\t"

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

/**
 * The name of an address in a marker of format 2. Temporal compares markers itself, so a replay has to give the same
 * name.
 */
export const format2Name = ({ request, signal }: Address): string => (request ? mark + signal : signal)
