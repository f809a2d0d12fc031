// A call whose `onTransfer` fails waits inside its attempt, so no list of failures has it. Only its worker knows of the
// call.
import { quoted } from "../internal/text.ts"
import type { TaskListDescription } from "../runtime/contract/views.ts"
import type { Finding } from "../runtime/findings/Finding.ts"

/** A finding for each worker on which such calls wait, or only for the calls of one run. */
export const ofUnreported = (lists: ReadonlyArray<TaskListDescription>, run?: string): Array<Finding> =>
  lists.flatMap(({ workers }) =>
    workers.flatMap(({ identity, unreported = [] }) => {
      const runs = unreported.filter((id) => run === undefined || id === run)
      if (runs.length === 0) return []
      return {
        cause: "ON_TRANSFER_FAILING",
        evidence: `onTransfer fails on worker "${identity}", and keeps these runs waiting: ${quoted(runs, 3)}. Its log has the error.`,
        fix: "Mend what onTransfer writes to, and the runs go on by themselves. Do not send their files again: they have been delivered.",
        runs: runs.slice(0, 3)
      }
    })
  )
