// The caller's clean-up after a failed or cancelled call. It removes the call's partial files, and reports the files
// that were delivered.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { within } from "../../internal/paths.ts"
import { forever } from "../../policy/RetryPolicy.ts"
import type { Executor } from "../../runtime/model/activity.ts"
import { CurrentRun } from "../../runtime/model/CurrentRun.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import { briefTry, discarding } from "../transfer/calls.ts"
import type { Checkpoint, Destination } from "../transfer/checkpoint.ts"
import { begunIn } from "../transfer/folder.ts"
import type { FolderCheckpoint } from "../transfer/folderProgress.ts"
import type { Unreported } from "../transfer/unreported.ts"
import type { Definitions, Renamed } from "./definitions.ts"

type CleanUp<Last> = (checkpoint: Last) => Effect.Effect<void, never, Executor>

const untilReported: CallOptions = {
  retry: forever,
  timeouts: {
    scheduleToStart: "Infinity",
    scheduleToClose: "Infinity",
    startToClose: "Infinity",
    heartbeat: "30 seconds"
  }
}

/**
 * Reports files to `onTransfer`. A workflow waits until that succeeds, as its call would have. Any other caller tries
 * once, because waiting would keep its process from stopping.
 */
const report = Effect.fnUntraced(function* (activities: Definitions, files: Array<Unreported>, call: CallOptions) {
  if (files.length === 0) return
  const retrying = Option.isSome(yield* Effect.serviceOption(CurrentRun)) ? untilReported : briefTry
  const { limit, taskList } = call
  yield* Effect.ignore(activities.report.execute({ files }, { ...retrying, limit, taskList, atMostOnce: false }))
})

/** A checkpoint has `deliveredAt` only if its handler has an `onTransfer`, so no other call gets a further step. */
const unreported = (destination: Destination, checkpoint: Checkpoint, from: string | undefined): Array<Unreported> => {
  const { deliveredAt, renamed, stage } = checkpoint
  const mayBeDelivered = stage === "marking" || (stage === "renaming" && renamed === "maybe")
  if (deliveredAt === undefined || !mayBeDelivered) return []
  return [
    { direction: from === undefined ? "upload" : "download", path: from ?? destination.to, destination, checkpoint }
  ]
}

/** The clean-up after a transfer of one file. For a download, `from` is the path on the server. */
export const afterFile =
  (activities: Definitions, destination: Destination, call: CallOptions, from?: string): CleanUp<Checkpoint> =>
  (checkpoint) =>
    Effect.andThen(
      discarding(
        from === undefined ? activities.discardRemote : activities.discardLocal,
        destination,
        call
      )(checkpoint),
      report(activities, unreported(destination, checkpoint, from), call)
    )

/** The clean-up after a transfer of a folder. For a download, `from` is the path on the server. */
export const afterFolder =
  (activities: Definitions, destination: Destination, call: CallOptions, from?: string): CleanUp<FolderCheckpoint> =>
  (checkpoint) => {
    const discard = from === undefined ? activities.discardRemoteFolder : activities.discardLocalFolder
    const files = begunIn({ checkpoint, destination }).flatMap((file) =>
      unreported(file.destination, file.checkpoint, from === undefined ? undefined : within(from, file.name))
    )
    return Effect.andThen(discarding(discard, destination, call)(checkpoint), report(activities, files, call))
  }

const isRenamed = (stage: object | "sent"): stage is typeof Renamed.Type => stage !== "sent" && "renamedAt" in stage

/** The clean-up after a rename, which has no partial file to remove. */
export const afterRename =
  (activities: Definitions, source: string, path: string, call: CallOptions): CleanUp<object | "sent"> =>
  (stage) =>
    report(
      activities,
      isRenamed(stage) ? [{ direction: "rename", path, source, tag: stage.tag, deliveredAt: stage.renamedAt }] : [],
      call
    )
