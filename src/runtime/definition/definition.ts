import type { Classification } from "../../policy/internal/category.ts"
import type { Fields } from "../../policy/internal/fields.ts"
import { type ResolvedTimeouts, resolveTimeouts, type Timeouts } from "../../policy/internal/timeouts.ts"
import type { Codec } from "./codec.ts"

/** How an activity is run. A definition sets defaults, and each call may override them. They are all data. */
export interface CallOptions {
  /** The task list whose workers run it. If left out, that of the calling workflow. */
  readonly taskList?: string | undefined
  /** Overrides are per timeout: the ones left out stay. */
  readonly timeouts?: Timeouts | undefined
  /** A policy, its fields, or the name of a policy file. `RetryPolicy.default` if left out. */
  readonly retry?: Fields | string | undefined
  /** Beats at half the heartbeat timeout. That proves life and not progress, so `startToClose` keeps its default. */
  readonly autoHeartbeat?: boolean | undefined
  /** Never repeats an attempt that may have taken effect. */
  readonly atMostOnce?: boolean | undefined
}

/** Whether options set anything. Those of a REST or SFTP call mostly hold only other things. */
export const setsAny = (options: CallOptions | undefined): options is CallOptions =>
  (options?.taskList ?? options?.timeouts ?? options?.retry ?? options?.autoHeartbeat ?? options?.atMostOnce) !==
  undefined

/** Options with the later ones winning. */
export const mergeOptions = (base: CallOptions, over: CallOptions | undefined): CallOptions =>
  over === undefined
    ? base
    : {
        taskList: over.taskList ?? base.taskList,
        timeouts: { ...base.timeouts, ...over.timeouts },
        retry: over.retry ?? base.retry,
        autoHeartbeat: over.autoHeartbeat ?? base.autoHeartbeat,
        atMostOnce: over.atMostOnce ?? base.atMostOnce
      }

/** Options with their defaults applied. A policy's name is looked up later, where the policies are loaded. */
export interface Settings {
  readonly taskList: string | undefined
  readonly timeouts: ResolvedTimeouts
  readonly retry: Fields | string | undefined
  readonly autoHeartbeat: boolean
  readonly atMostOnce: boolean
}

/** Throws a `RangeError` on an invalid option. */
export const toSettings = (options: CallOptions): Settings => ({
  taskList: options.taskList === undefined ? undefined : checkName("A task list's name", options.taskList),
  timeouts: resolveTimeouts(options.timeouts, options.autoHeartbeat),
  retry: options.retry,
  autoHeartbeat: options.autoHeartbeat ?? false,
  atMostOnce: options.atMostOnce ?? false
})

/** What is wrong with a name or an id, if anything is. */
export const nameProblem = (name: string): string | undefined => {
  if (typeof name !== "string" || name === "") return "must be a string that is not empty"
  if (name.length > 1000) return `has ${name.length} characters, above the limit of 1000`
  return /[\p{Cc}\p{Cs}]/u.test(name) ? "must not contain control characters" : undefined
}

/** Gives back a valid name, and throws a `RangeError` on any other. */
export const checkName = (what: string, name: string): string => {
  const problem = nameProblem(name)
  if (problem !== undefined) throw new RangeError(`${what} ${problem}.`)
  return name
}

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
}

/** A workflow as the runtime sees it, without its static types. */
export interface WorkflowDefinition {
  readonly _tag: "Workflow"
  readonly name: string
  readonly payload: Codec
  readonly success: Codec
  readonly error: Codec
  readonly taskList: string
  /** In milliseconds, `Infinity` if there is none. */
  readonly timeout: number
}

/** Gives back a whole number from 1 to `max`, and throws a `RangeError` that names the option on any other. */
export const checkCount = (option: string, count: number, max = Infinity): number => {
  if (Number.isInteger(count) && count >= 1 && count <= max) return count
  const range = max === Infinity ? "of 1 or more" : `from 1 to ${max}`
  throw new RangeError(`${option} must be a whole number ${range}, but is ${count}.`)
}

/** The task list of a workflow or a worker that names none. */
export const defaultTaskList = "default"
