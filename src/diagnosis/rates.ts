// Findings about the rate at which an activity's attempts fail, across runs.
import { sumAll } from "effect/Number"
import type { Tally } from "../runtime/contract/views.ts"
import type { Finding } from "../runtime/findings/Finding.ts"

/** How far back attempts count as recent. */
export const recentWindow = 15 * 60_000

/** Fewer attempts than this are too few to judge a rate by. */
const minAttempts = 10

/** How many attempts failed. */
export const failuresIn = (tallies: ReadonlyArray<Tally>): number =>
  sumAll(tallies.flatMap(({ failures }) => failures.map(({ count }) => count)))

/** How many attempts ended. */
export const attemptsIn = (tallies: ReadonlyArray<Tally>): number => sumAll(tallies.map(({ attempts }) => attempts))

/** The code with the most failures, and their number. */
export const leadingCode = (tallies: ReadonlyArray<Tally>): readonly [code: string, count: number] | undefined => {
  const byCode = Map.groupBy(
    tallies.flatMap(({ failures }) => failures),
    ({ code }) => code
  )
  return Array.from(byCode, ([code, all]) => [code, sumAll(all.map(({ count }) => count))] as const).sort(
    (a, b) => b[1] - a[1]
  )[0]
}

const mostlyFail = (tallies: ReadonlyArray<Tally>): boolean => 2 * failuresIn(tallies) > attemptsIn(tallies)

/**
 * Finds a high failure rate in the latest unbroken series of minutes, up to `until`, in which most of an activity's
 * attempts failed.
 */
const ofActivity = (
  activity: string,
  tallies: ReadonlyArray<Tally>,
  until: number,
  codes?: ReadonlySet<string>
): Array<Finding> => {
  const minutes = [
    ...Map.groupBy(
      tallies.filter(({ minute }) => minute <= until),
      ({ minute }) => minute
    ).values()
  ]
  const bad = minutes.slice(minutes.findLastIndex((minute) => !mostlyFail(minute)) + 1).flat()
  if (attemptsIn(bad) < minAttempts || bad.at(-1)!.minute < until - recentWindow) return []
  const alike = bad.flatMap(({ failures }) =>
    failures.flatMap(({ code, count }) => ((codes?.has(code) ?? true) ? count : []))
  )
  if (4 * sumAll(alike) < failuresIn(bad)) return []
  const [code, count] = leadingCode(bad)!
  const since = new Date(bad[0]!.minute).toISOString().slice(0, 16)
  return [
    {
      cause: "HIGH_RETRY_RATE",
      evidence: `${failuresIn(bad)} of the ${attemptsIn(bad)} attempts of "${activity}" since ${since}Z have failed, ${count} of them with ${code}.`,
      fix: `Check the service that it calls: so many failures tend to have one cause, which began at that time. Set limit.ratePerSecond to ease the load, or add "${code}" to nonRetryableErrorCodes if waiting cannot help.`
    }
  ]
}

/**
 * The activities whose attempts mostly failed shortly before a time. To concern a run that has failed with some
 * `codes`, a quarter of the failures must have one of those codes.
 */
export const ofRates = (tallies: ReadonlyArray<Tally>, until: number, codes?: ReadonlySet<string>): Array<Finding> =>
  [...Map.groupBy(tallies, ({ activity }) => activity)].flatMap(([activity, own]) =>
    ofActivity(activity, own, until, codes)
  )
