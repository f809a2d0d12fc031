import * as Effect from "effect/Effect"
import * as Glob from "effect/Glob"
import * as Order from "effect/Order"
import * as Stream from "effect/Stream"
import { isTemporaryName } from "../transfer/checkpoint.ts"
import { FileError, ifAllowed, isRefusal } from "../transfer/Volume.ts"
import type { Entry, Listing } from "./definitions.ts"
import type { Remote } from "./remote.ts"

const maxEntries = 200_000

const byPath = Order.mapInput(Order.String, (entry: Entry) => entry.path)

const orderOf = ({ descending, sort = "name" }: Listing): Order.Order<Entry> => {
  const order =
    sort === "name"
      ? byPath
      : Order.combine(
          Order.mapInput(Order.Number, (entry: Entry) => entry[sort]),
          byPath
        )
  return descending ? Order.flip(order) : order
}

/** A name that could lead out of its folder is dropped, because callers join names to local paths. */
const isListed = (name: string): boolean => !/^\.{0,2}$|[/\0]/.test(name) && !isTemporaryName(name)

/** Why a pattern could never match, if that is so. */
const patternProblem = ({ pattern = "", recursive }: Listing): string | undefined => {
  if (/^\.{0,2}\/|\/$/.test(pattern))
    return 'is matched against paths such as "sub/a.csv". Put the folder in path, and end with a name.'
  return pattern.includes("/") && !recursive
    ? "has a slash, so it matches only in the folders below. Pass recursive: true, or put the folder in path."
    : undefined
}

/** Gives a clearer error where the path is a file, for which servers answer "No such file". */
const explain = Effect.fnUntraced(function* (remote: Remote, path: string, refusal: FileError) {
  const found = yield* ifAllowed(remote.stat(path.replace(/(?<=.)\/+$/, "")))
  if (found === undefined || found.type === "directory") return yield* refusal
  const message = `${JSON.stringify(path)} is a file, not a folder. Use stat, or list its folder with a pattern.`
  return yield* new FileError({ category: "CLIENT_ERROR", code: "NOT_A_FOLDER", path, message })
})

/** Lists a folder. With a limit, memory stays in proportion to that and not to the folder. */
export const list = Effect.fnUntraced(function* (
  remote: Remote,
  listing: Listing,
  beat: Effect.Effect<void>
): Effect.fn.Return<ReadonlyArray<Entry>, FileError> {
  const { limit = Infinity, path, pattern, recursive } = listing
  const problem = patternProblem(listing)
  if (problem !== undefined) {
    const message = `The pattern ${JSON.stringify(pattern)} ${problem}`
    return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
  }
  const glob = pattern === undefined ? undefined : Glob.make(pattern)
  const order = orderOf(listing)
  const root = path.replace(/\/*$/, "/")
  const folders = [path]
  let kept: Array<Entry> = []
  for (const folder of folders) {
    const entries = Stream.catchIf(remote.entries(folder), isRefusal, (refusal) =>
      Stream.fromEffect(explain(remote, folder, refusal))
    )
    yield* Stream.runForEachArray(entries, (batch) => {
      for (const found of batch) {
        if (!isListed(found.name)) continue
        const entry = { ...found, path: (folder === path ? root : `${folder}/`) + found.name }
        if (recursive && entry.type === "directory") folders.push(entry.path)
        if (!glob || Glob.match(glob, pattern!.includes("/") ? entry.path.slice(root.length) : entry.name))
          kept.push(entry)
      }
      if (kept.length > limit + 10_000) kept = kept.sort(order).slice(0, limit)
      if (kept.length + folders.length <= maxEntries) return beat
      const message = `${JSON.stringify(path)} has more than ${maxEntries} entries. Pass a pattern or a limit.`
      return Effect.fail(new FileError({ category: "VALIDATION", code: "TOO_LARGE", path, message }))
    })
  }
  return kept.sort(order).slice(0, limit)
})
