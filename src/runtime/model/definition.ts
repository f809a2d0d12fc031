import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Struct from "effect/Struct"
import { checkName } from "../../internal/checks.ts"
import type { OptionNames } from "../../internal/options.ts"
import type { Classification } from "../../policy/category.ts"
import type { Fields } from "../../policy/fields.ts"
import { type ResolvedTimeouts, resolveTimeouts, type Timeouts } from "../../policy/timeouts.ts"
import type { Codec } from "./codec.ts"
import type { Labels } from "./labels.ts"
import { type Limit, type ResolvedLimit, resolveLimit } from "./limit.ts"
import { checkPrecedence, type PrecedenceOptions } from "./precedence.ts"
import type { Retention } from "./retention.ts"

/** How an activity is run. A definition sets defaults, and each call may override them. They are all data. */
export interface CallOptions extends PrecedenceOptions {
  /** The task list whose workers run the activity. If left out, the task list of the calling workflow. */
  readonly taskList?: string | undefined
  /** A call overrides each timeout separately, and the other timeouts stay as defined. */
  readonly timeouts?: Timeouts | undefined
  /** A policy, its fields, or the name of a policy file. `RetryPolicy.default` if left out. */
  readonly retry?: Fields | string | undefined
  /** Beats at half the heartbeat timeout. That proves life and not progress, so `startToClose` keeps its default. */
  readonly autoHeartbeat?: boolean | undefined
  /** Never repeats an attempt that may have taken effect. On a POST or a PATCH, `false` says that a repeat is safe. */
  readonly atMostOnce?: boolean | undefined
  /** Limits the activity's attempts across all workers. Overrides are per field, so a call can give just a `key`. */
  readonly limit?: Limit | undefined
  /**
   * Takes the place of the key that each call is given, so that several calls can stand for one action, as those under
   * an `Effect.retry` do. It belongs to one call and not to a definition. At most 1,000 characters.
   */
  readonly idempotencyKey?: string | undefined
}

/** An `undefined` overrides nothing, so that an optional setting can be passed on. */
const overlay = <A extends object>(base: A | undefined, over: A | undefined): A | undefined =>
  Predicate.isNullish(over)
    ? base
    : ({ ...base, ...Record.filter(over as Record<string, unknown>, Predicate.isNotUndefined) } as A)

/** Merges options, with `over` winning. The return type forces this function to name every option. */
export const mergeOptions = (base: CallOptions, over: CallOptions = {}): Required<CallOptions> => ({
  taskList: over.taskList ?? base.taskList,
  timeouts: overlay(base.timeouts, over.timeouts),
  retry: over.retry ?? base.retry,
  autoHeartbeat: over.autoHeartbeat ?? base.autoHeartbeat,
  atMostOnce: over.atMostOnce ?? base.atMostOnce,
  idempotencyKey: over.idempotencyKey ?? base.idempotencyKey,
  limit: overlay(base.limit, over.limit),
  priority: over.priority ?? base.priority,
  fairness: over.fairness ?? base.fairness
})

/** The names of a call's options. */
export const callOptionNames: OptionNames<CallOptions> = Record.map(mergeOptions({}), () => true as const)

const optionNames = Record.keys(callOptionNames)

/** Picks a call's options out of the options of a REST or SFTP operation. */
export const callOptionsOf = (options: object): CallOptions => Struct.pick(options as CallOptions, optionNames)

/** Whether any call option is set. The options of a REST or SFTP call mostly hold only other things. */
export const setsAny = (options: CallOptions | undefined): options is CallOptions =>
  options !== undefined && optionNames.some((name) => options[name] !== undefined)

/** Options with their defaults applied. A policy's name is looked up later, where the policies are loaded. */
export interface Settings extends Record<keyof CallOptions, unknown> {
  readonly taskList: string | undefined
  readonly timeouts: ResolvedTimeouts
  readonly retry: Fields | string | undefined
  readonly autoHeartbeat: boolean
  readonly atMostOnce: boolean
  /** Set for a POST or a PATCH that is not declared safe to repeat. It is not an option: the REST client sets it. */
  readonly nonIdempotent?: boolean
  readonly limit: ResolvedLimit | undefined
  readonly idempotencyKey: string | undefined
  readonly priority: number | undefined
  readonly fairness: string | undefined
}

/** Throws a `RangeError` on an invalid option. */
export const toSettings = (options: CallOptions): Settings => ({
  taskList: options.taskList === undefined ? undefined : checkName("A task list's name", options.taskList),
  timeouts: resolveTimeouts(options.timeouts, options.autoHeartbeat),
  retry: options.retry,
  autoHeartbeat: Boolean(options.autoHeartbeat),
  atMostOnce: Boolean(options.atMostOnce),
  idempotencyKey: options.idempotencyKey,
  limit: options.limit && resolveLimit(options.limit),
  priority: undefined,
  fairness: undefined,
  ...checkPrecedence(options)
})

/** An activity as the runtime sees it, without its static types. */
export interface ActivityDefinition {
  readonly _tag: "Activity"
  readonly name: string
  readonly payload: Codec
  readonly success: Codec
  readonly error: Codec
  readonly checkpoint: Codec
  readonly settings: Settings
  readonly classify: ((error: unknown) => Classification | undefined) | undefined
  /**
   * Set if the activity has a `start`. A REST or SFTP activity has no `start`, because its settings are computed for
   * each call.
   */
  readonly startsJobs?: boolean
  /** How long the activity's jobs are kept. */
  readonly retention?: Retention | undefined
  /** Set if the limit's key is a function of the payload. `settings` then has a placeholder key. */
  readonly hasKeyFunction?: boolean
}

/** A workflow as the runtime sees it, without its static types. */
export interface WorkflowDefinition extends PrecedenceOptions {
  readonly labels?: Labels | undefined
  readonly _tag: "Workflow"
  readonly name: string
  readonly payload: Codec
  readonly success: Codec
  readonly error: Codec
  readonly taskList: string | undefined
  /** In milliseconds, `Infinity` if there is none. */
  readonly timeout: number
  readonly retention?: Retention | undefined
}

/** The task list of a workflow or a worker that names none. */
export const defaultTaskList = "default"
