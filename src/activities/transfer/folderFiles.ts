// Which files of a folder have to be copied.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { allMatch } from "./compare.ts"
import { list, type Listing } from "./list.ts"
import { within } from "./names.ts"
import { type FileError, type FileInfo, ifAllowed, type Volume } from "./Volume.ts"

/** The part of a listing that chooses a folder's files. */
export type FolderListing = Pick<Listing, "path" | "pattern" | "recursive">

/** On Windows a backslash separates folders too, so a server could name a file that leads out of the destination. */
const leadsOut = (name: string): boolean => name.split(/[/\\]/).includes("..")

/** The files in a folder, by their paths below it. A link to a file counts as that file. */
export const filesIn = Effect.fnUntraced(function* (volume: Volume, listing: FolderListing, beat: Effect.Effect<void>) {
  const files = new Map<string, FileInfo>()
  const start = within(listing.path, "").length
  for (const entry of yield* list(volume, listing, beat)) {
    if (entry.type === "directory") continue
    const info = entry.type === "link" ? yield* Effect.tap(ifAllowed(volume.stat(entry.path)), () => beat) : entry
    const name = entry.path.slice(start)
    if (info?.type === "file" && !leadsOut(name)) files.set(name, info)
    else yield* Effect.logWarning(`${JSON.stringify(entry.path)} is left out, since it is no ordinary file.`)
  }
  return files
})

const inSeconds = (time: number): number => Math.floor(time / 1000) * 1000

/**
 * A copy gets the time of its source, which later shows that it is unchanged. SFTP has whole seconds, so a source that
 * is very new could still change without showing it. Its copy gets an earlier time, and is compared the next time.
 */
export const timeForCopy = ({ modifiedAt }: FileInfo, now: number): number =>
  inSeconds(modifiedAt) - (now - modifiedAt < 2000 ? 1000 : 0)

/** A file and an earlier copy. */
export interface Pair {
  readonly from: string
  readonly to: string
  readonly source: Effect.Effect<Volume, FileError, Scope.Scope>
  readonly target: Effect.Effect<Volume, FileError, Scope.Scope>
  readonly window: number | undefined
  readonly beat: Effect.Effect<void>
}

/** Whether a copy has the size and time of its source, or else the same bytes. Then it is given `time`. */
export const isUnchanged = Effect.fnUntraced(function* (pair: Pair, info: FileInfo, old: FileInfo, time: number) {
  if (info.size !== old.size) return false
  // A server that states no times gives 0.
  if (info.modifiedAt > 0 && inSeconds(info.modifiedAt) === inSeconds(old.modifiedAt)) return true
  const [source, target] = [yield* pair.source, yield* pair.target]
  const compare = Effect.gen(function* () {
    const files = { source: yield* source.open(pair.from, "read"), copy: yield* target.open(pair.to, "read") }
    const blockSize = Math.min(source.requestSize, target.requestSize)
    const window = pair.window ?? Math.max(source.window, target.window)
    return info.size === 0 || (yield* allMatch({ ...files, blockSize, window, beat: pair.beat }, info.size))
  })
  if (!(yield* ifAllowed(Effect.scoped(compare)))) return false
  return yield* Effect.as(ifAllowed(target.setModifiedAt(pair.to, time)), true)
}, Effect.scoped)
