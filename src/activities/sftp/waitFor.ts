import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { formatMillis, millisOrZero, positiveMillis } from "../../internal/duration.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import type { Entry } from "../transfer/list.ts"
import { nameOf } from "../transfer/names.ts"
import { type FileInfo, versionOf } from "../transfer/Volume.ts"
import type { Definitions } from "./definitions.ts"
import type { Call, WaitOptions } from "./options.ts"

/** Each check is stored, so only the first matches count. */
const mostMatches = 100

const globAdvice = "path is taken as it is. For a glob, give the folder as path and the glob as pattern."

/** What is there now. */
const check = ({ list, stat }: Definitions, options: WaitOptions): Call<ReadonlyArray<Entry>> => {
  const { path, pattern } = options
  if (pattern === undefined)
    return Effect.map(stat.execute({ path }, options), (info) => (info ? [{ name: nameOf(path), path, ...info }] : []))
  return list.execute({ path, pattern, limit: mostMatches }, options).pipe(
    Effect.map((entries) => entries.filter(({ type }) => type !== "directory")),
    Effect.catchTag("SftpError", (error) => (error.category === "NOT_FOUND" ? Effect.succeed([]) : error))
  )
}

/** Polls until a file is there and has stopped changing. */
export const waitFor = Effect.fnUntraced(function* (
  activities: Definitions,
  options: WaitOptions
): Effect.fn.Return<FileInfo | Entry, Effect.Error<Call<never>>, Effect.Services<Call<never>>> {
  const { path, pattern } = options
  const every = positiveMillis("every", options.every ?? "30 seconds")
  const timeout = positiveMillis("timeout", options.timeout ?? "1 hour")
  const stableFor = millisOrZero("stableFor", options.stableFor ?? 0)
  const endsAt = (yield* Clock.currentTimeMillis) + timeout
  const isGlob = /[*?]/.test(path)
  /** When each version of a file will have been there for long enough. */
  let stableAt = new Map<string, number>()
  for (let isFirst = true; ; isFirst = false) {
    const before = yield* Clock.currentTimeMillis
    const entries = yield* check(activities, options)
    const now = yield* Clock.currentTimeMillis
    const versions = entries.map((entry) => `${versionOf(entry)} ${entry.path}`)
    const found = entries.find((_, index) => stableFor === 0 || stableAt.get(versions[index]!)! <= before)
    if (found !== undefined) {
      const { name: _name, path: _path, ...info } = found
      return pattern === undefined && options.stableFor === undefined ? info : found
    }
    stableAt = new Map(versions.map((version) => [version, stableAt.get(version) ?? now + stableFor]))
    if (isFirst && isGlob && entries.length === 0)
      yield* Effect.logWarning(`waitFor ${JSON.stringify(path)}: ${globAdvice}`)
    if (endsAt <= now) break
    yield* Effect.sleep(Math.max(1, Math.min(now + every, endsAt, ...stableAt.values()) - now))
  }
  const what =
    pattern === undefined ? JSON.stringify(path) : `A file like ${JSON.stringify(pattern)} in ${JSON.stringify(path)}`
  const problem =
    stableAt.size > 0 ? `appeared, but did not stay unchanged for ${formatMillis(stableFor)}` : "did not appear"
  const message = `${what} ${problem} within ${formatMillis(timeout)}.${isGlob ? ` Its ${globAdvice}` : ""}`
  return yield* new SftpError({ category: "TIMEOUT", code: "WAIT_TIMEOUT", path, message })
})
