// A watch remembers files by name, size and time. Once it is pointed at another folder, a file that it knows may have
// been moved there, or may be another sender's file that only looks the same. Only the user can tell which.
import * as Effect from "effect/Effect"
import { withoutSlash } from "../../internal/paths.ts"
import type { Folder, Memory, Plan } from "../../runtime/watches/model.ts"
import { FileError } from "../transfer/Volume.ts"

/** The folder of a plan. A watch among the handlers has its tenant in its name. */
export const folderOf = ({ created, path }: Plan): Folder => ({
  path: withoutSlash(path),
  ...(created && { server: created.tenant === undefined ? created.client : `${created.client}(${created.tenant})` })
})

/** Fails if `known`, the name of a listed file that the watch remembers, may stand for a file of an earlier folder. */
export const checkFolder = (plan: Plan, { folder: before }: Memory, known?: string): Effect.Effect<void, FileError> => {
  if (before === undefined || known === undefined) return Effect.void
  const { path, server = before.server } = folderOf(plan)
  const isSame = path === before.path && server === (before.server ?? server)
  if (isSame || (plan.movedFrom !== undefined && withoutSlash(plan.movedFrom) === before.path)) return Effect.void
  const earlier = JSON.stringify(before.path || "/")
  const message =
    `${JSON.stringify(known)} has the name, size and time of a file that has had its run, but the watch's last folder was ${earlier}${before.server ? ` on ${before.server}` : ""}. ` +
    `If it is the same file, give the watch movedFrom: ${earlier}. If it is another file, give the watch a new name.`
  return Effect.fail(new FileError({ category: "VALIDATION", code: "FOLDER_CHANGED", path: plan.path, message }))
}
