// The runs that share an `inOrder` key form a line. They go one at a time, in the order in which their starts were stored.
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"
import { checkOptionNames, type OptionNames } from "../../internal/options.ts"

/** The line that a run joins, and what its failure does to that line. */
export interface InOrderOptions {
  /**
   * The line's key, such as an account's id. All jobs and workflows share one set of keys. At most 1,000 characters.
   */
  readonly key: string
  /** With `"hold"`, the default, a run that fails or times out holds its line until it is resumed, dismissed or replaced. */
  readonly onFailure?: "hold" | "continue" | undefined
}

/** `InOrderOptions` as they are stored. */
export const InOrder = Schema.Struct({ key: Schema.String, onFailure: Schema.Literals(["hold", "continue"]) })
export type InOrder = typeof InOrder.Type

const names: OptionNames<InOrderOptions> = { key: true, onFailure: true }

/** Throws a `RangeError` on an invalid option. */
export const checkInOrder = (given: string | InOrderOptions): InOrder => {
  const options = (Predicate.isObject(given) ? given : { key: given }) as InOrderOptions
  checkOptionNames("inOrder", options, names)
  const { key, onFailure = "hold" } = options
  if (onFailure !== "hold" && onFailure !== "continue")
    throw new RangeError('inOrder.onFailure must be "hold" or "continue".')
  return { key: checkName("the key of inOrder", key), onFailure }
}
