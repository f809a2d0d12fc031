// A request to an update travels as a signal. Its name and its key are stored, and have a tab, which no user's can have.
import { shortHash } from "../../internal/ids.ts"

const mark = "update\t"

/** The signal that carries an update's requests. */
export const signalOf = (update: string): string => mark + update

/** The update whose requests a signal carries, if it is such a one. */
export const updateOf = (signal: string): string | undefined =>
  signal.startsWith(mark) ? signal.slice(mark.length) : undefined

/** Names one request to a run, in a bounded number of bytes. */
export const requestId = (update: string, key: string): string => {
  const id = `${encodeURIComponent(update)}/${key}`
  return id.length > 200 ? shortHash(id) : id
}

/** The key of the signal that carries a request. */
export const signalKeyOf = (request: string): string => `\t${request}`

/** A signal or a request, for a message. */
export const describeSignal = (signal: string): string =>
  updateOf(signal) === undefined ? `signal ${signal}` : `request ${updateOf(signal)}`
