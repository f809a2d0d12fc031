import * as Schema from "effect/Schema"
import { checkName } from "../../internal/checks.ts"

/**
 * A priority. It is an enum with no value at run time, because the compiler lets any `number` stand for an enum, and
 * refuses only a literal that is not a member.
 */
export declare enum PriorityFrom1To5 {
  First = 1,
  Second = 2,
  Third = 3,
  Fourth = 4,
  Fifth = 5
}

/**
 * Decides what goes first when work has to wait for a worker. Steps and children inherit both fields.
 *
 * The order holds within a task list, also among the attempts that wait for one limit. A new run waits for a free slot
 * behind the steps of runs that have begun. Timers, signals and cancellations never wait for a slot.
 */
export interface PrecedenceOptions {
  /** From 1, which goes first, to 5. It is 3 by default. Work waits while any work with a lower number is waiting. */
  readonly priority?: 1 | 2 | 3 | 4 | 5 | PriorityFrom1To5 | undefined
  /**
   * A key, such as a tenant. Within a priority, the keys that have work waiting take turns. At most 1,000 characters.
   *
   * A key whose work has just come waits for at most one attempt of each other key. Work without a key counts as one
   * more key, and each key's own work keeps its order. A retry joins the queue when its backoff ends. Each worker's
   * process keeps its own turns.
   */
  readonly fairness?: string | undefined
}

/** `PrecedenceOptions` as history keeps them. A field that is left out is inherited. */
export const Precedence = Schema.Struct({
  priority: Schema.optionalKey(Schema.Int),
  fairness: Schema.optionalKey(Schema.String)
})
export type Precedence = typeof Precedence.Type

/** The priority of work that names none. */
export const defaultPriority = 3

/** Every priority, from first to last. */
export const priorities: ReadonlyArray<number> = [1, 2, 3, 4, 5]

const ownKeys = ["pulse/ticks", "pulse/looks"] as const

/**
 * The precedence that gets a built-in call the next free slot. On Temporal the call takes turns with the other fairness
 * keys of priority 1.
 */
export const aheadOfBacklog = (fairness: (typeof ownKeys)[number]): Precedence => ({ priority: 1, fairness })

/** The priority by which our engines order work. Work that is `aheadOfBacklog` has 0, which no option can give. */
export const effectivePriority = ({ fairness, priority = defaultPriority }: PrecedenceOptions): number =>
  priority === 1 && ownKeys.some((key) => key === fairness) ? 0 : priority

/** Throws a `RangeError` on an invalid option. */
export const checkPrecedence = ({ fairness, priority }: PrecedenceOptions): Precedence => {
  if (priority !== undefined && !priorities.includes(priority)) {
    const given = typeof priority === "string" ? JSON.stringify(priority) : String(priority)
    throw new RangeError(`priority must be a whole number from 1 (first) to 5, but is ${given}.`)
  }
  return inherit({ priority, fairness: fairness === undefined ? undefined : checkName("fairness", fairness) })
}

/** Each field from `own`, or else from `parent`. A field that neither has is left out. */
export const inherit = (own: PrecedenceOptions, parent?: PrecedenceOptions): Precedence => {
  const [priority, fairness] = [own.priority ?? parent?.priority, own.fairness ?? parent?.fairness]
  return { ...(priority !== undefined && { priority }), ...(fairness !== undefined && { fairness }) }
}
