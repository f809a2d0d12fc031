// The run that takes over the unread signals of `startOrSignal` from a run that ends.
import { fromStoredStart } from "../../contract/storedStart.ts"
import type { SignalMessage } from "../../model/history.ts"
import { forwardingOf } from "../../model/unread.ts"
import { keyEntryOf } from "../store/entries.ts"
import { toInboxMessage } from "../store/inbox.ts"
import type { RunRow } from "../store/Store.ts"
import type { CreateRun, OutboundMessage } from "../store/writes.ts"
import { toCreateRun } from "./starting.ts"
import type { StoreTime } from "./StoreTime.ts"

/** A new run, and the messages for its inbox. */
export interface Succession {
  readonly successor: CreateRun
  readonly messages: ReadonlyArray<OutboundMessage>
}

/**
 * What a run's ending must add if any unread signals are forwarded. `ended` is the run as it will be after that write.
 */
export const successionOf = (
  time: StoreTime["Service"],
  ended: RunRow & { readonly endedAt: number },
  unread: ReadonlyArray<SignalMessage>
): Succession | undefined => {
  const forwarding = forwardingOf(unread)
  if (forwarding === undefined) return undefined
  const [key, { endedAt: at, id }, { signals, start }] = [time.nextKey(), ended, forwarding]
  const created = toCreateRun(fromStoredStart(start, id), { key, isForSignal: true }, ended, at)
  const keys = signals.map((signal) => keyEntryOf(id, signal, at))
  return {
    successor: { ...created, entries: [...(created.entries ?? []), ...keys] },
    messages: signals.map((signal) => ({ key, ...toInboxMessage(signal, at) }))
  }
}
