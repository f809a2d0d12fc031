import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { clamp } from "effect/Number"
import * as Result from "effect/Result"
import { formatMillis, millisOrZero, positiveMillis } from "../../internal/duration.ts"
import type { Category } from "../../policy/category.ts"
import { none } from "../../policy/RetryPolicy.ts"
import { factsOf } from "../../runtime/model/ActivityError.ts"
import { CurrentRun } from "../../runtime/model/CurrentRun.ts"
import type { CallOptions } from "../../runtime/model/definition.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import type { Entry } from "../transfer/list.ts"
import { nameOf } from "../transfer/names.ts"
import { type FileInfo, versionOf } from "../transfer/Volume.ts"
import type { Definitions } from "./definitions.ts"
import type { Call, WaitOptions } from "./options.ts"

type CheckError = Effect.Error<Call<never>>

/** The most matches that one check returns. A workflow stores each check's result. */
const mostMatches = 100

const outages: ReadonlyArray<Category> = ["NETWORK", "TIMEOUT", "SERVER_ERROR", "SERVICE_UNAVAILABLE", "RATE_LIMITED"]

const isOutage = (error: CheckError): boolean =>
  outages.includes((error._tag === "SftpError" ? error : factsOf(error.reason)).category)

/** Lists the files that match now. */
const check = (
  { list, stat }: Definitions,
  { newerThan, path, pattern }: WaitOptions,
  call: CallOptions
): Call<ReadonlyArray<Entry>> => {
  if (pattern === undefined)
    return Effect.map(stat.execute({ path }, call), (info) => (info ? [{ name: nameOf(path), path, ...info }] : []))
  // Old replies must not crowd out the new one.
  const order = newerThan && ({ sort: "modifiedAt", descending: true } as const)
  return list.execute({ path, pattern, limit: mostMatches, ...order }, call).pipe(
    Effect.map((entries) => (order ? entries.toReversed() : entries).filter(({ type }) => type !== "directory")),
    Effect.catchTag("SftpError", (error) => (error.category === "NOT_FOUND" ? Effect.succeed([]) : error))
  )
}

/**
 * The shortest pause that keeps a history within its limit. A wait of any length then takes fewer than 3,000 checks.
 */
const shortestPause = (waited: number, timeout: number): number => Math.min(waited / 250, timeout / 2000)

const globInPath = (path: string): SftpError => {
  const message = `${JSON.stringify(path)} is taken as it is. For a glob, give the folder as path and the glob as pattern.`
  return new SftpError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
}

const otherReply = ({ path, pattern }: WaitOptions): SftpError => {
  const message = `newerThan must be the result of a delivery that had reply: ${JSON.stringify({ path, pattern })}. Only that has noted which replies were there before it.`
  return new SftpError({ category: "VALIDATION", code: "INVALID_OPTION", path, message })
}

/** Polls until a file is there and has stopped changing. */
export const waitFor = Effect.fnUntraced(function* (
  activities: Definitions,
  options: WaitOptions,
  given: CallOptions
): Effect.fn.Return<FileInfo | Entry, CheckError, Effect.Services<Call<never>>> {
  const { newerThan, path, pattern } = options
  if (newerThan !== undefined && (newerThan?.reply?.path !== path || newerThan.reply.pattern !== pattern))
    return yield* otherReply(options)
  const lastReplyAt = newerThan?.reply.lastAt ?? -Infinity
  const run = Context.getOrUndefined(yield* Effect.context<never>(), CurrentRun)
  const isGuarded = run?.rules.guardsFiles ?? true
  const every = positiveMillis("every", options.every ?? "30 seconds")
  const timeout = positiveMillis("timeout", options.timeout ?? "1 hour")
  const byDefault = isGuarded && options.stableFor === undefined ? clamp(every, { minimum: 5000, maximum: 30_000 }) : 0
  const stableFor = millisOrZero("stableFor", options.stableFor ?? byDefault)
  // A failed check is not retried, because the next check follows anyway.
  const call = isGuarded ? { ...given, retry: given.retry ?? none } : given
  const began = yield* Clock.currentTimeMillis
  let endsAt = began + timeout
  /** When each version of a file will have been there for long enough. */
  let stableAt = new Map<string, number>()
  let failure: CheckError | undefined
  while (true) {
    const before = yield* Clock.currentTimeMillis
    const checked = yield* Effect.result(check(activities, options, call))
    const now = yield* Clock.currentTimeMillis
    failure = Result.isFailure(checked) ? checked.failure : undefined
    if (failure !== undefined && !(isGuarded && isOutage(failure))) return yield* failure
    const entries = Result.getOrElse(checked, () => []).filter(({ modifiedAt }) => modifiedAt > lastReplyAt)
    const versions = entries.map((entry) => `${versionOf(entry)} ${entry.path}`)
    const found = entries.find((_, index) => stableFor === 0 || stableAt.get(versions[index]!)! <= before)
    if (found !== undefined) {
      const { name: _name, path: _path, ...info } = found
      return pattern === undefined && options.stableFor === undefined ? info : found
    }
    if (isGuarded && failure === undefined && pattern === undefined && entries.length === 0 && /[*?]/.test(path))
      return yield* globInPath(path)
    stableAt = new Map(versions.map((version) => [version, stableAt.get(version) ?? now + stableFor]))
    // A file that has come in time gets the default of stableFor in full, even past the timeout.
    if (byDefault > 0 && before <= began + timeout) endsAt = Math.max(endsAt, ...stableAt.values())
    if (endsAt <= now) break
    const soonest = run !== undefined && isGuarded ? now + shortestPause(now - began, timeout) : now
    const due = Math.max(soonest, Math.min(now + every, ...stableAt.values()))
    yield* Effect.sleep(Math.max(1, Math.min(due, endsAt) - now))
  }
  const what =
    pattern === undefined ? JSON.stringify(path) : `A file like ${JSON.stringify(pattern)} in ${JSON.stringify(path)}`
  const problem =
    stableAt.size > 0 ? `appeared, but did not stay unchanged for ${formatMillis(stableFor)}` : "did not appear"
  const older = lastReplyAt === -Infinity ? "" : " What was there before the delivery does not count."
  const why = failure === undefined ? older : ` The last check failed: ${failure.message}`
  const message = `${what} ${problem} within ${formatMillis(timeout)}.${why}`
  return yield* new SftpError({ category: "TIMEOUT", code: "WAIT_TIMEOUT", path, message })
})
