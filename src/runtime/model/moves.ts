// The run of a schedule or a watch moves to another task list in two writes: it is ended, and then started again. The
// process may die in between, so the ended run keeps all that the next run needs, and any process may complete the
// move.
import type { Outcome } from "./history.ts"

const [before, after] = ['it moves to task list "', '".']

/** The note with which a moving run is ended. It is stored, and tells a move from a removal. */
export const moveNote = (taskList: string): string => before + taskList + after

/** The task list that a run moves to, if its outcome records a move. */
export const movesTo = (outcome: Outcome | undefined): string | undefined => {
  const note = outcome?._tag === "Aborted" && outcome.reason._tag === "Terminated" ? outcome.reason.note : undefined
  return note?.startsWith(before) ? note.slice(before.length, -after.length) : undefined
}
