// Takes a file out of a watched folder once its run has ended. This runs in an activity.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Attempt } from "../../runtime/model/attempt.ts"
import { deliver } from "../transfer/deliver.ts"
import { fileSource } from "../transfer/fileSource.ts"
import { renameToFree } from "../transfer/move.ts"
import { namedAfter, nameOf, within } from "../transfer/names.ts"
import {
  FileError,
  ifAllowed,
  ifFound,
  isRefusal,
  lookAt,
  refusalOf,
  versionOf,
  type Volume
} from "../transfer/Volume.ts"
import type { PutAway, WasPutAway } from "../../runtime/watches/model.ts"
import { freePath, type Held, isAt, type OwnVersion, withOwnVersion } from "./ownVersion.ts"
import { hiddenPath, toWatchedFile } from "./watchedFile.ts"

/** One attempt at putting a file away. */
interface Disposal extends PutAway, OwnVersion {
  readonly attempt: Attempt<string>
}

/** The most attempts after a server answers only "Failure", since a file may be locked for a moment. */
const mostRefusals = 3

/** The error for a move within the watched folder, after which the file would be imported again and again. */
const sameFolder = (path: string): FileError => {
  const message = `${JSON.stringify(path)} stays, since moveTo is another name for the folder that is watched.`
  return new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
}

/** Moves or removes the file. No server renames between two file systems, so there the file is copied. */
const carryOut = Effect.fnUntraced(function* (disposal: Disposal, from: string, to: string) {
  const { action, attempt, file, path, version, volume } = disposal
  if (action === "remove") return yield* volume.remove(from, version)
  const refusal = yield* refusalOf(renameToFree(volume, from, to))
  if (refusal === undefined) return
  if (refusal.code !== "FAILURE" && refusal.code !== "OP_UNSUPPORTED") return yield* refusal
  // The folders are compared first, because `checkLeft` needs a rename to undo a move within the watched folder.
  const folders = yield* ifAllowed(
    Effect.forEach([disposal.plan.path, action.moveTo], (folder) => volume.realPath(folder))
  )
  if (folders !== undefined && folders[0] === folders[1]) return yield* sameFolder(path)
  yield* deliver({
    source: fileSource(Effect.succeed(volume), from),
    target: volume,
    destination: { to, resume: false },
    attempt: {
      ownerKeys: [hiddenPath(path, version, "file")],
      checkpoint: Option.none(),
      heartbeat: () => attempt.heartbeat()
    },
    modifiedAt: file.modifiedAt,
    copyOf: versionOf(version),
    onProgress: undefined
  })
  yield* ifFound(volume.remove(from, version))
})

/** Undoes a move that has only renamed the file within the watched folder. */
const checkLeft = Effect.fnUntraced(function* (disposal: Disposal, to: string) {
  const { action, file, path, plan, volume } = disposal
  if (action === "remove" || nameOf(to) === file.name || !(yield* isAt(disposal, within(plan.path, nameOf(to))))) return
  yield* volume.rename(to, path)
  return yield* sameFolder(path)
})

/**
 * Removes the marker, unless the next file has arrived and may own it. The marker is renamed to a hidden name before
 * that check.
 */
const removeMarker = Effect.fnUntraced(function* (disposal: Disposal) {
  const { file, path, plan, version, volume } = disposal
  if (plan.marker === undefined || file.sharesMarker) return false
  const marker = file.markerName === undefined ? namedAfter(plan.marker, path) : within(plan.path, file.markerName)
  const hidden = hiddenPath(path, version, "marker")
  const hasNext = Effect.map(lookAt(volume, path), (found) => found !== undefined)
  if ((yield* lookAt(volume, hidden)) === undefined) {
    if (yield* hasNext) return false
    if (yield* refusalOf(volume.rename(marker, hidden))) return yield* Effect.as(ifFound(volume.remove(marker)), true)
  }
  const isNeeded = yield* hasNext
  if (!isNeeded || (yield* refusalOf(volume.rename(hidden, marker)))) yield* ifFound(volume.remove(hidden))
  return !isNeeded
})

const putAwayOnce = Effect.fnUntraced(function* (disposal: Disposal): Effect.fn.Return<WasPutAway, FileError> {
  const { action, attempt, path, version, volume } = disposal
  const earlier = Option.getOrUndefined(attempt.checkpoint)
  const result = (to: string, isGone: boolean): WasPutAway => ({ isGone, ...(action !== "remove" && { movedTo: to }) })
  const isMoved = earlier !== undefined && action !== "remove" && (yield* isAt(disposal, earlier))
  // The destination is chosen while the file still has its name, which `checkLeft` relies on.
  const to = action === "remove" ? path : yield* freePath(disposal, action.moveTo)
  const takeAway = Effect.fnUntraced(function* ({ from, origin }: Held) {
    if (origin === "failed" && action !== "remove" && action.moveTo === version.failureFolder)
      return result(from, from === earlier)
    // An earlier attempt has copied the file. Under the watched name, only an ETag proves that the file is not the next
    // version.
    if (isMoved && (origin !== "watched" || version.etag !== undefined))
      return yield* Effect.as(volume.remove(from, version), result(earlier, origin !== "failed"))
    if (action !== "remove") yield* ifAllowed(volume.makeDirectory(action.moveTo))
    yield* attempt.heartbeat(to, { flush: true })
    yield* carryOut(disposal, from, to)
    yield* checkLeft(disposal, to)
    return result(to, origin !== "failed")
  })
  const taken = yield* withOwnVersion(disposal, takeAway)
  return taken ?? (isMoved ? result(earlier, true) : { isGone: earlier !== undefined && action === "remove" })
})

/**
 * Moves or removes the version of the file that had the run, and no other. The checkpoint is the path that the file was
 * about to be moved to.
 */
export const putAway = Effect.fnUntraced(function* (
  volume: Volume,
  request: PutAway,
  attempt: Attempt<string>
): Effect.fn.Return<WasPutAway, FileError> {
  const { action, file, plan } = request
  const path = within(plan.path, file.name)
  const disposal = { ...request, volume, attempt, path, version: toWatchedFile(request) }
  const work = Effect.zipWith(putAwayOnce(disposal), removeMarker(disposal), (result, isMarkerGone) => ({
    ...result,
    isMarkerGone
  }))
  return yield* Effect.catchIf(work, isRefusal, ({ category, code, message }) => {
    const what = action === "remove" ? "removed" : `moved to ${JSON.stringify(action.moveTo)}`
    // Another file may have taken the name that was chosen.
    const mayPass = (category === "SERVER_ERROR" || code === "FILE_EXISTS") && attempt.number < mostRefusals
    return new FileError({
      category: mayPass ? "SERVER_ERROR" : category === "SERVER_ERROR" ? "CLIENT_ERROR" : category,
      code,
      path,
      message: `${JSON.stringify(path)} could not be ${what}. ${message}`
    })
  })
})
