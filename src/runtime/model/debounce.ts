// Debounced starts of one id share a run, which begins once the starts have stopped for a while.
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { formatMillis, positiveMillis } from "../../internal/duration.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"

/** When a debounced run begins. */
export interface DebounceOptions {
  /** The run begins once no start has come for this long. */
  readonly quiet: Duration.Input
  /** The run begins this long after its first start, even if more starts keep coming. Ten times `quiet` by default. */
  readonly atMost?: Duration.Input | undefined
}

/** `DebounceOptions` as they are stored, in milliseconds. */
export const Debounce = Schema.Struct({ quiet: Schema.Finite, atMost: Schema.Finite })
export type Debounce = typeof Debounce.Type

const names: OptionNames<DebounceOptions> = { quiet: true, atMost: true }

/** Throws a `RangeError` on an invalid option. */
export const checkDebounce = (options: DebounceOptions): Debounce => {
  checkOptionNames("debounce", options, names)
  const quiet = positiveMillis("debounce.quiet", options.quiet)
  const atMost = options.atMost === undefined ? 10 * quiet : positiveMillis("debounce.atMost", options.atMost)
  if (!Number.isSafeInteger(atMost))
    throw new RangeError("debounce must have finite durations, or a change might never be followed by a run.")
  if (atMost < quiet)
    throw new RangeError(`debounce.atMost is ${formatMillis(atMost)}, and must not be shorter than debounce.quiet.`)
  return { quiet, atMost }
}
