// Takes a file out of a watched folder once its run has ended. This runs in an activity.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Attempt } from "../../../runtime/model/attempt.ts"
import { namedAfter, nameOf, stemOf, within } from "../../transfer/names.ts"
import { FileError, ifAllowed, ifFound, isRefusal, versionOf } from "../../transfer/Volume.ts"
import type { Remote } from "../remote.ts"
import type { PutAway, WasPutAway } from "./model.ts"

/** The file's own name if that is known to be free, and otherwise one such as `a.20260302T013000Z.csv`. */
const freePath = Effect.fnUntraced(function* (remote: Remote, folder: string, { at, file: { name } }: PutAway) {
  const [stem, time] = [stemOf(name), new Date(at).toISOString().replace(/[-:]|\.\d+/g, "")]
  for (let count = 0; ; count++) {
    const addition = count === 0 ? "" : count === 1 ? `.${time}` : `.${time}-${count}`
    const path = within(folder, stem + addition + name.slice(stem.length))
    const isFree = yield* ifAllowed(Effect.map(remote.stat(path), (found) => found === undefined))
    if (isFree ?? count > 0) return path
  }
})

/** Puts back a file that its move has only renamed, since it would be imported again and again. */
const checkLeft = Effect.fnUntraced(function* (remote: Remote, { file, plan }: PutAway, to: string) {
  if (versionOf(yield* ifAllowed(remote.stat(within(plan.path, nameOf(to))))) !== versionOf(file)) return
  const path = within(plan.path, file.name)
  yield* remote.rename(to, path)
  const message = `${JSON.stringify(path)} stays, since moveTo is another name for the folder that is watched.`
  return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
})

/** Touches only the version of the file that has had the run. Its checkpoint is where that was about to go. */
export const putAway = Effect.fnUntraced(function* (
  remote: Remote,
  request: PutAway,
  attempt: Attempt<string>
): Effect.fn.Return<WasPutAway, FileError> {
  const { action, file, plan } = request
  const path = within(plan.path, file.name)
  const gone = (to: string): WasPutAway => (action === "remove" ? { isGone: true } : { isGone: true, movedTo: to })
  const found = yield* Effect.catchIf(remote.stat(path), isRefusal, () => Effect.succeed(file))
  const earlier = Option.getOrUndefined(attempt.checkpoint)
  if (earlier !== undefined) {
    const isMoved = action !== "remove" && versionOf(yield* ifAllowed(remote.stat(earlier))) === versionOf(file)
    if (isMoved || found === undefined) return gone(earlier)
  }
  if (found !== undefined && versionOf(found) !== versionOf(file)) {
    yield* Effect.logWarning(`${JSON.stringify(path)} has changed since its run began. It stays, and gets another run.`)
    return { isGone: false }
  }
  // The marker goes first, or it would vouch for the next file with this name.
  if (plan.marker !== undefined && !file.sharesMarker) yield* ifFound(remote.remove(namedAfter(plan.marker, path)))
  if (found === undefined) return { isGone: false }
  if (action !== "remove") yield* ifAllowed(remote.makeDirectory(action.moveTo))
  const to = action === "remove" ? path : yield* freePath(remote, action.moveTo, request)
  yield* attempt.heartbeat(to, { flush: true })
  yield* action === "remove" ? remote.remove(path) : remote.rename(path, to)
  if (action !== "remove" && nameOf(to) !== file.name) yield* checkLeft(remote, request, to)
  return gone(to)
})
