import { counted } from "../../internal/text.ts"
import type { Abandoned, Address, Event, SignalMessage, Unread } from "../model/history.ts"
import { channelOf, describeSignal } from "../model/update.ts"
import type { Finding } from "./Finding.ts"

/** The finding for signals whose receiver has failed. */
export const notTaken = ({ message, ...address }: Abandoned[number]): Finding => ({
  cause: "SIGNALS_NOT_TAKEN",
  evidence: `A ${describeSignal(address)} waits, and the forked fiber that took those has failed: ${message}`,
  fix: "Catch the error inside that fiber's loop, or join the fiber so that the run fails with it. Put the change behind Workflow.patched for runs in flight."
})

/** The finding for the signals that a run has ended without. */
export const neverRead = (unread: Unread): Finding => ({
  cause: "SIGNALS_NOT_TAKEN",
  evidence: `The run has ended with ${describeUnread(unread)}, which its senders were told it had.`,
  fix: "Deal with each by hand: they are the last of their names in its history. End the body with receiveAll, or send with startOrSignal, which passes an unread signal to a new run."
})

/** Unread signals, for a message. */
export const describeUnread = (unread: Unread): string =>
  unread.map(({ count, signal }) => `${counted(count, "unread signal")} ${signal}`).join(" and ")

/** The updates that have a request in a history, and no answer to it. */
export const unanswered = (events: ReadonlyArray<Event>): Array<Address> => {
  const answered = new Set(events.flatMap((event) => (event._tag === "RequestAnswered" ? event.key : [])))
  const requests = events
    .flatMap((event): ReadonlyArray<SignalMessage> =>
      event._tag === "ContinuedAsNew" ? event.signals : event._tag === "SignalReceived" ? [event] : []
    )
    .filter((message) => message.request && !answered.has(message.key))
  return [...new Map(requests.map((request) => [channelOf(request), request])).values()]
}
