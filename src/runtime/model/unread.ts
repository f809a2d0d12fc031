// What becomes of the signals that a body has not taken when its run ends.
import * as Struct from "effect/Struct"
import type { Address, Outcome, SignalMessage } from "./history.ts"
import type { StoredStart } from "./StoredStart.ts"

/** Signals that go to a new run under the same id, and how to start that run. */
export interface Forwarding {
  readonly start: StoredStart
  readonly signals: ReadonlyArray<SignalMessage>
}

/**
 * Picks out the signals that came from `startOrSignal`. The first signal starts the new run, and will not be forwarded
 * a second time. Otherwise a body that never takes that signal would be started again for ever.
 */
export const forwardingOf = (unread: ReadonlyArray<SignalMessage>): Forwarding | undefined => {
  const [first, ...later] = unread.filter(({ start }) => start !== undefined)
  if (first === undefined) return undefined
  const { start, ...starter } = first
  return { start: start!, signals: [starter, ...later] }
}

/**
 * The unread signals of a run that ends. If the run holds its line, they start no new run, because a new run would
 * release the line.
 */
export const unlessHolding = (holdsLine: boolean, unread: ReadonlyArray<SignalMessage>): ReadonlyArray<SignalMessage> =>
  holdsLine ? unread.map((signal) => Struct.omit(signal, ["start"])) : unread

/** Adds to an outcome the signals that no body will take. A request is left out, because its caller is told. */
export const withUnread = (outcome: Outcome, signals: ReadonlyArray<Address>): Outcome => {
  const byName = Map.groupBy(
    signals.filter(({ request }) => !request),
    ({ signal }) => signal
  )
  const unread = Array.from(byName, ([signal, { length }]) => ({ signal, count: length }))
  return unread.length === 0 ? outcome : { ...outcome, unread }
}
