// A history that is getting too large.
import { eventLimit } from "../model/history.ts"
import type { Finding } from "./Finding.ts"

/** The number of events or bytes from which a history is reported as large. */
const largeHistory = { events: eventLimit * 0.4, bytes: 50 * 2 ** 20 }

/** Finds that a history nears its limit, or has become slow to replay. */
export const ofHistorySize = (events: number, bytes = 0): Array<Finding> => {
  const evidence =
    events >= largeHistory.events
      ? `The run has ${events} events, and fails at ${eventLimit}.`
      : `The run's history has ${Math.round(bytes / 2 ** 20)} MiB, all of which is read at each replay.`
  const fix = "Call continueAsNew sooner, or give parts of the work to children. Keep large values in files."
  return events >= largeHistory.events || bytes >= largeHistory.bytes
    ? [{ cause: "HISTORY_GROWING", evidence, fix }]
    : []
}
