// Format 2 had no field for a request. It stored one as a signal, whose name was a mark and the name of the update.
import type { Address } from "../history.ts"

/** No user's name can have a tab. */
export const format2Mark = "update\t"

/** The address in a message or an event of any format. */
export const addressOf = ({ request, signal }: Address): Address =>
  request
    ? { signal, request }
    : signal.startsWith(format2Mark)
      ? { signal: signal.slice(format2Mark.length), request: true }
      : { signal }
