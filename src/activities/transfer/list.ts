import * as Effect from "effect/Effect"
import * as Glob from "effect/Glob"
import * as Order from "effect/Order"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { isTemporaryName } from "./checkpoint.ts"
import { within } from "./names.ts"
import { FileError, FileInfo, ifAllowed, isRefusal, Path, type Stat, type Volume } from "./Volume.ts"

/** A file or folder in a listing. */
export const Entry = Schema.Struct({ name: Schema.String, path: Schema.String, ...FileInfo.fields })
export type Entry = typeof Entry.Type

/** What to list. */
export const Listing = Schema.Struct({
  path: Path,
  pattern: Schema.optionalKey(Schema.String),
  recursive: Schema.optionalKey(Schema.Boolean),
  sort: Schema.optionalKey(Schema.Literals(["name", "modifiedAt", "size"])),
  descending: Schema.optionalKey(Schema.Boolean),
  limit: Schema.optionalKey(Schema.Int.check(Schema.isGreaterThan(0))),
  skipUnreadable: Schema.optionalKey(Schema.Boolean)
})
export type Listing = typeof Listing.Type

/** The most entries of a folder that is listed, copied or watched. A larger folder fails with `TOO_LARGE`. */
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
export const patternProblem = ({ pattern = "", recursive }: Listing): string | undefined => {
  if (/^\.{0,2}\/|\/$/.test(pattern))
    return 'is matched against paths such as "sub/a.csv". Put the folder in path, and end with a name.'
  return pattern.includes("/") && !recursive
    ? "has a slash, so it matches only in the folders below. Pass recursive: true, or put the folder in path."
    : undefined
}

/** Gives a clearer error where the path is a file, for which servers answer "No such file". */
const explain = Effect.fnUntraced(function* (volume: Volume, path: string, refusal: FileError) {
  const found = yield* ifAllowed(volume.stat(path.replace(/(?<=.)\/+$/, "")))
  if (found === undefined || found.type === "directory") return yield* refusal
  const message = `${JSON.stringify(path)} is a file, not a folder. Use stat, or list its folder with a pattern.`
  return yield* new FileError({ category: "CLIENT_ERROR", code: "NOT_A_FOLDER", path, message })
})

/** Tells whether an entry is one that a listing's pattern asks for. */
export const matcherOf = ({ path, pattern }: Listing): ((entry: Entry) => boolean) => {
  if (pattern === undefined) return () => true
  const [glob, root] = [Glob.make(pattern), within(path, "")]
  return (entry) => Glob.match(glob, pattern.includes("/") ? entry.path.slice(root.length) : entry.name)
}

/** How a folder's transfer lists differently from the operation `list`. */
export interface ListRules {
  readonly keeps?: (entry: Entry) => boolean
  /** Called for each subfolder that cannot be read. The error has that folder's path. */
  readonly onUnreadable?: (refusal: FileError) => Effect.Effect<void>
}

const warnOfFolder = ({ message }: FileError): Effect.Effect<void> =>
  Effect.logWarning(`${message.replace(/\.$/, "")}. That folder is left out.`)

/** Lists a folder. With a limit, memory grows with the limit and not with the folder. */
export const list = Effect.fnUntraced(function* (
  volume: Volume,
  listing: Listing,
  beat: Effect.Effect<void>,
  rules: ListRules = {}
): Effect.fn.Return<ReadonlyArray<Entry & Stat>, FileError> {
  const { limit = Infinity, path, pattern, recursive, skipUnreadable } = listing
  const problem = patternProblem(listing)
  if (problem !== undefined) {
    const message = `The pattern ${JSON.stringify(pattern)} ${problem}`
    return yield* new FileError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
  }
  const { keeps = matcherOf(listing), onUnreadable = skipUnreadable ? warnOfFolder : undefined } = rules
  const order = orderOf(listing)
  const root = within(path, "")
  const folders = [path]
  let kept: Array<Entry & Stat> = []
  for (const folder of folders) {
    const entries = Stream.catchIf(volume.entries(folder), isRefusal, (refusal) =>
      onUnreadable && folder !== path
        ? Stream.drain(
            Stream.fromEffect(
              onUnreadable(
                new FileError({
                  category: refusal.category,
                  code: refusal.code,
                  message: refusal.message,
                  path: folder
                })
              )
            )
          )
        : Stream.fromEffect(explain(volume, folder, refusal))
    )
    yield* Stream.runForEachArray(entries, (batch) => {
      for (const found of batch) {
        if (!isListed(found.name)) continue
        const entry = { ...found, path: (folder === path ? root : `${folder}/`) + found.name }
        if (recursive && entry.type === "directory") folders.push(entry.path)
        if (keeps(entry)) kept.push(entry)
      }
      if (kept.length > limit + 10_000) kept = kept.sort(order).slice(0, limit)
      if (kept.length + folders.length <= maxEntries) return beat
      const message = `${JSON.stringify(path)} has more than ${maxEntries} entries. Pass a pattern or a limit.`
      return Effect.fail(new FileError({ category: "VALIDATION", code: "TOO_LARGE", path, message }))
    })
  }
  return kept.sort(order).slice(0, limit)
})
