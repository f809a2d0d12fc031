// Which files of a folder have to be copied, and which cannot be.
import * as Effect from "effect/Effect"
import { withoutSlash } from "../../internal/paths.ts"
import { asSentence, counted } from "../../internal/text.ts"
import { type Entry, list, type Listing, matcherOf } from "./list.ts"
import { within } from "./names.ts"
import { FileError, type FileInfo, ifAllowed, parentOf, type Stat, type Volume } from "./Volume.ts"

/** The part of a listing that chooses a folder's files. */
export type FolderListing = Pick<Listing, "path" | "pattern" | "recursive">

/** What is in a folder, by the paths below it. */
export interface Contents {
  /** A link to a file counts as that file. */
  readonly files: ReadonlyMap<string, Stat>
  /** The permissions of each folder. The folder itself has the name "". */
  readonly folders: ReadonlyMap<string, number | undefined>
  /** An error for everything that the listing asks for, and that cannot be copied. */
  readonly leftOut: ReadonlyArray<FileError>
}

/** On Windows a backslash separates folders too, so a server could name a file that leads out of the destination. */
const leadsOut = (name: string): boolean => name.split(/[/\\]/).includes("..")

const cannotCopy = ({ path }: Entry, why: string): FileError =>
  new FileError({ category: "CLIENT_ERROR", code: "NOT_A_FILE", path, message: `${JSON.stringify(path)} ${why}.` })

/** Whether a link leads to a folder whose files the listing has under their own paths. */
const leadsInside = Effect.fnUntraced(function* (volume: Volume, link: string, folder: string) {
  return within(yield* volume.realPath(link), "").startsWith(within(yield* volume.realPath(folder), ""))
}, ifAllowed)

/** Lists a folder for a transfer. */
export const contentsOf = Effect.fnUntraced(function* (
  volume: Volume,
  listing: FolderListing,
  beat: Effect.Effect<void>
): Effect.fn.Return<Contents, FileError> {
  const [files, folders, leftOut] = [
    new Map<string, Stat>(),
    new Map<string, number | undefined>(),
    new Array<FileError>()
  ]
  const { path, recursive } = listing
  const matches = matcherOf(listing)
  const entries = yield* list(volume, listing, beat, {
    // The pattern is about the files in a folder, and a link may be a folder.
    keeps: (entry) => matches(entry) || (recursive === true && (entry.type === "directory" || entry.type === "link")),
    onUnreadable: (refusal) => Effect.sync(() => void leftOut.push(refusal))
  })
  folders.set("", (yield* ifAllowed(volume.stat(path)))?.permissions)
  for (const entry of entries) {
    const name = entry.path.slice(within(path, "").length)
    const info = entry.type === "link" ? yield* Effect.tap(ifAllowed(volume.stat(entry.path)), () => beat) : entry
    if (entry.type === "directory") folders.set(name, entry.permissions)
    else if (info?.type === "directory") {
      if (recursive && !(yield* leadsInside(volume, entry.path, path)))
        leftOut.push(cannotCopy(entry, "is a link to a folder elsewhere. Copy that with a call of its own"))
    } else if (!matches(entry)) continue
    else if (info?.type !== "file") leftOut.push(cannotCopy(entry, "is no ordinary file. Leave it out with a pattern"))
    else if (leadsOut(name)) leftOut.push(cannotCopy(entry, "has a name that could lead out of the destination"))
    else files.set(name, info)
  }
  return { files, folders, leftOut }
})

/** The files to make folders for, the permissions of their source's folders, and the folders that are known to exist. */
export interface FoldersNeeded {
  readonly names: ReadonlyArray<string>
  readonly permissions: Contents["folders"]
  readonly present: Contents["folders"] | undefined
}

/**
 * Makes the folders that some files need, each with no wider permissions than its source. A refusal is ignored, because
 * a drop box may refuse a folder that exists.
 */
export const makeFolders = Effect.fnUntraced(function* (
  volume: Volume,
  to: string,
  { names, permissions, present }: FoldersNeeded,
  beat: Effect.Effect<void>
) {
  const needed = new Set([""])
  for (const name of names) for (let folder = parentOf(name); folder; folder = parentOf(folder)) needed.add(folder)
  const above = parentOf(withoutSlash(to))
  if (present === undefined && above !== undefined) yield* ifAllowed(volume.makeDirectory(above))
  for (const folder of [...needed].filter((each) => !present?.has(each)).sort()) {
    const [path, stated] = [folder ? within(to, folder) : to, permissions.get(folder)]
    // A server that invents its modes may give folders no execute bit, so such a mode is not copied.
    const mode = stated === undefined || (stated & 0o100) === 0 ? undefined : stated | 0o700
    yield* Effect.andThen(ifAllowed(volume.makeDirectory(path, mode)), beat)
  }
})

const inSeconds = (time: number): number => Math.floor(time / 1000) * 1000

/**
 * The time to give a copy: its source's time, which later shows that the source is unchanged. SFTP has whole seconds,
 * so a very new source could still change within the same second. The copy of such a source gets an earlier time, so
 * the next transfer compares the bytes.
 */
export const timeForCopy = ({ modifiedAt }: FileInfo, now: number): number =>
  inSeconds(modifiedAt) - (now - modifiedAt < 2000 ? 1000 : 0)

/** Whether a copy has the time of its source. A server that states no times gives 0. */
export const hasSameTime = (source: FileInfo, copy: FileInfo): boolean =>
  source.modifiedAt > 0 && inSeconds(source.modifiedAt) === inSeconds(copy.modifiedAt)

const mostNamed = 20

/**
 * The error for a folder in which some files were not copied. It takes the code of a retryable failure, if there is
 * one.
 */
export const notAllCopied = (folder: string, copied: number, problems: ReadonlyArray<FileError>): FileError => {
  const { category, code, path = folder } = problems.find((each) => each.category === "SERVER_ERROR") ?? problems[0]!
  const named = problems.slice(0, mostNamed).map(({ message }) => asSentence(message))
  const more = problems.length > mostNamed ? ` There are ${problems.length - mostNamed} more.` : ""
  const message = `Of ${JSON.stringify(folder)}, ${counted(copied, "file is", "files are")} copied, and these are not: ${named.join(" ")}${more}`
  return new FileError({ category, code, path, message })
}
