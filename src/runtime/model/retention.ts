// How long the runs of one definition are kept once they have ended.
import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, defined, type OptionNames } from "../../internal/options.ts"

/** A retention for each kind of ending. What is left out follows the engine's `retention`. */
export interface RetentionByEnding {
  readonly succeeded?: Duration.Input | undefined
  /** For every other ending, such as a timeout or a cancellation too. */
  readonly failed?: Duration.Input | undefined
}

/** The option of a definition. */
export interface RetentionOptions {
  /**
   * How long the definition's runs are kept after their end, and their ids stay taken. Neither the engine's `retention`
   * nor a purge removes a run sooner. A run keeps the retention that it was started with. `Infinity` keeps a run for
   * ever.
   *
   * On Temporal every run stays for the namespace's retention. A worker fails to start if this is longer, or if
   * this is shorter and the engine lacks the option `keepRunsLonger`.
   *
   * On other engines, workers remove a run within a tenth of this time after it is over, or an hour if that is sooner.
   * A child has its own definition's retention, and a failed child stays while its parent can be resumed.
   */
  readonly retention?: Duration.Input | RetentionByEnding | undefined
}

/** `RetentionByEnding` as it is stored, in milliseconds. */
export const Retention = Schema.Struct({
  succeeded: Schema.optionalKey(Schema.Finite),
  failed: Schema.optionalKey(Schema.Finite)
})
export type Retention = typeof Retention.Type

/** Stands for `Infinity`, which JSON cannot hold. It is 8,900 years, and a time plus this is still a safe integer. */
export const forEver: number = 2 ** 48

const names: OptionNames<RetentionByEnding> = { succeeded: true, failed: true }

const toStored = (option: string, input: Duration.Input | undefined): number | undefined =>
  input === undefined ? undefined : Math.min(positiveMillis(option, input), forEver)

/** Effect reads an object that has no unit as a duration of zero. */
const isByEnding = (given: Duration.Input | RetentionByEnding): given is RetentionByEnding =>
  Predicate.isObject(given) &&
  !Duration.isDuration(given) &&
  ("succeeded" in given || "failed" in given || Duration.isZero(Duration.fromInputUnsafe(given as Duration.Input)))

/** Throws a `RangeError` on an invalid option. */
export const checkRetention = ({ retention }: RetentionOptions): Retention | undefined => {
  if (retention === undefined) return undefined
  if (!isByEnding(retention)) {
    const millis = toStored("retention", retention)
    return defined({ succeeded: millis, failed: millis })
  }
  checkOptionNames("retention", retention, names)
  return defined({
    succeeded: toStored("retention.succeeded", retention.succeeded),
    failed: toStored("retention.failed", retention.failed)
  })
}
