import * as Schema from "effect/Schema"
import { checkCount, checkName, checkRate } from "../../internal/checks.ts"

/**
 * Bounds the attempts of an activity across all workers. An attempt that has to wait holds no slot.
 *
 * A dead worker's share is freed when its lease ends. Each call stores the limit's values, so use the same values
 * wherever you use its name. Under `Activity.layerLocal` a limit holds within the process, and the wait still counts
 * towards `scheduleToStart` and `scheduleToClose`.
 *
 * For a call inside a handler, `ratePerSecond` holds on each worker. To hold it across workers, give the outer activity
 * a `concurrency` of 1. If the inner call has a `concurrency`, the outer activity needs a limit of the same name, and
 * only the outer attempt is counted.
 */
export interface Limit<Key = string> {
  /** How many attempts may run at once. */
  readonly concurrency?: number | undefined
  /** How many attempts may start in a second, evenly spaced. Retries count. */
  readonly ratePerSecond?: number | undefined
  /** Each key, such as a tenant, is limited on its own. */
  readonly key?: Key | undefined
  /** Activities with the same name share the limit. It defaults to the name of the activity, or of its client. */
  readonly name?: string | undefined
}

/** A limit as history keeps it. */
export const ResolvedLimit = Schema.Struct({
  name: Schema.String,
  key: Schema.optionalKey(Schema.String),
  concurrency: Schema.optionalKey(Schema.Int),
  ratePerSecond: Schema.optionalKey(Schema.Finite)
})
export type ResolvedLimit = typeof ResolvedLimit.Type

/** Throws a `RangeError` on an invalid option. */
export const resolveLimit = ({ concurrency, key, name, ratePerSecond }: Limit = {}): ResolvedLimit | undefined => {
  if (concurrency === undefined && ratePerSecond === undefined) {
    if (key === undefined) return undefined
    throw new RangeError("limit.key needs limit.concurrency or limit.ratePerSecond beside it.")
  }
  return {
    name: checkName("limit.name", name!),
    ...(key !== undefined && { key: checkName("limit.key", key) }),
    ...(concurrency !== undefined && { concurrency: checkCount("limit.concurrency", concurrency, 1_000_000) }),
    ...(ratePerSecond !== undefined &&
      checkRate("limit.ratePerSecond", ratePerSecond) < Infinity && { ratePerSecond: Number(ratePerSecond) })
  }
}

/** The name under which a limit's attempts are counted. Each key has its own name. */
export const limitName = ({ key, name }: ResolvedLimit): string => (key === undefined ? name : `${name}\t${key}`)
