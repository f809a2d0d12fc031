// A failed run that holds its line keeps other runs waiting, and those runs are in no backlog.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import type { HeldLine } from "../runtime/contract/lines.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { RunDescription, Status } from "../runtime/contract/views.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { watchPrefix } from "../runtime/model/ownRuns.ts"
import { mayBeFileRun } from "../runtime/model/watches.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import { ofDeadlocks } from "./deadlock.ts"

const held = (id: string, status: Status, consequence: string): Finding => {
  const ended = `Run "${id}" has ${status === "timedOut" ? "timed out" : "failed"}`
  // Only the watch can start a file's run, and its line has no options.
  const [holds, fix] =
    id.startsWith(watchPrefix) && mayBeFileRun(id)
      ? ["the later files of its watch", "Mend its cause and resume it. To go on without its file, dismiss it."]
      : [
          "the line of its inOrder key",
          (status === "timedOut" ? "Start" : "Mend its cause and resume it, or start") +
            ' its id again with ifExists: "restartIfFailed" and the same key. To go on without it, dismiss it. With onFailure: "continue", a failure holds no line.'
        ]
  return { cause: "LINE_HELD", evidence: `${ended}, and holds ${holds}. ${consequence}`, fix, runs: [id] }
}

const behindIt = (waiting: number): string => `${counted(waiting, "run waits", "runs wait")} behind it.`

/** The finding for a held line. */
export const ofHeldLine = ({ id, status, waiting }: Pick<HeldLine, "id" | "status" | "waiting">): Finding =>
  held(id, status, behindIt(waiting))

/** The finding for a run that holds its line, or waits in a line that is held. */
export const ofLine = ({ id, inOrder, status }: RunDescription): Array<Finding> => {
  if (inOrder?.holds) return [held(id, status, behindIt(inOrder.waiting ?? 0))]
  const { behind } = inOrder ?? {}
  return behind?.holds
    ? [held(behind.id, behind.status, `This run has ${counted(behind.ahead, "run")} ahead of it.`)]
    : []
}

/** A finding for each held line in which runs wait, the longest first, and for each deadlock of lines. */
export const ofLines: Effect.Effect<ReadonlyArray<Finding>, StoreError, Engine> = Effect.zipWith(
  Runs.heldLines,
  ofDeadlocks,
  (lines, deadlocks) => [...lines.map(ofHeldLine), ...deadlocks]
)
