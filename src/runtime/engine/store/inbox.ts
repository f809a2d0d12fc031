import type { SignalMessage } from "../../model/history.ts"
import type { Message } from "../../model/messages.ts"
import { addressIn } from "../../model/update.ts"
import type { NewMessage } from "./writes.ts"

/** A signal or a request as an inbox keeps it. */
export const toInboxMessage = (sent: SignalMessage, at: number): NewMessage => ({
  message: JSON.stringify({ _tag: "Signal", at, ...sent } satisfies Message),
  signal: { ...addressIn(sent), key: sent.key, at }
})
