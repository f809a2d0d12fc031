// The options that starts, jobs and signals take, and their names.
import type * as Duration from "effect/Duration"
import { type OptionNames, optionsProblem } from "../../internal/options.ts"
import type { DebounceOptions } from "../model/debounce.ts"
import { callOptionNames, type CallOptions } from "../model/definition.ts"
import type { IfExists } from "../model/history.ts"
import type { InOrderOptions } from "../model/inOrder.ts"
import type { Labels } from "../model/labels.ts"
import type { Limit } from "../model/limit.ts"
import type { PrecedenceOptions } from "../model/precedence.ts"
import type { OnParentEnd } from "../model/Starter.ts"

/** Where a run goes and how long it may take. A definition sets defaults, and each start may override them. */
export interface RunOptions extends PrecedenceOptions {
  /** The task list whose workers run its body, and its activities unless they name another. If left out, its parent's or `"default"`. */
  readonly taskList?: string | undefined
  /**
   * Names with values, such as a tenant. They annotate its logs and spans, reach its attempts and children, and can be
   * searched. A child starts with the labels that its parent has at that moment, and its own override them. A start
   * that attaches to a run leaves that run's labels alone.
   */
  readonly labels?: Labels | undefined
  /**
   * Bounds the whole run, with its activities and children. It cancels the body, whose finalizers then have ten
   * minutes. No default. A run that no worker has begun has nothing to undo, and ends at its timeout. On Temporal that
   * takes a worker.
   */
  readonly timeout?: Duration.Input | undefined
}

/** Picks the `RunOptions` out of a schedule's or a watch's. A job would refuse the name `timeout`, even with no value. */
export const runOptionsOf = ({ fairness, labels, priority, taskList, timeout }: RunOptions): RunOptions => ({
  taskList,
  ...(timeout !== undefined && { timeout }),
  priority,
  fairness,
  labels
})

/** How to start one run. */
export interface StartOptions extends RunOptions {
  /** At most 1,000 characters. Derive it from the work, and starting twice is harmless. Made up if left out. */
  readonly id?: string | undefined
  /**
   * What to do if a run has this id. `"attach"`, the default, gives that run if its workflow and payload are the same.
   * `"restartIfFailed"` does too, but starts anew if it has ended without success, and `"restartIfEnded"` if it has ended
   * in any way.
   *
   * `"fail"` fails if any run has the id. A replaced run is kept under the id `ID~KEY`, where `KEY` is its unique
   * `key`. A body cannot adopt a run that it did not start, so a child's start fails with `AlreadyExists` while a run
   * with its id is running.
   */
  readonly ifExists?: IfExists | undefined
  /** The run is stored at once, and its body begins this much later. Its timeout counts from then. */
  readonly delay?: Duration.Input | undefined
  /**
   * Starts of this `id` share one run, which begins once they pause and has the latest payload. A start that comes after it
   * has begun gives one more run after it.
   *
   * - That follow-up waits under the id `ID~KEY`, which `Runs.describe(id)` gives as `debounce.followUp`.
   * - A start's `result` is that of its own run. `result(id)`, and a feed that is read from its beginning, follow the
   *   latest start.
   * - Timeouts count from when the run is due, and signals wait until then.
   * - `startOrSignal` fails with `AlreadyExists` while a debounced run has the id.
   * - A body cannot debounce, but an activity's handler can.
   */
  readonly debounce?: DebounceOptions | undefined
  /**
   * Runs with this key go one at a time, in the order of their starts. Their timeouts count from when they may begin.
   *
   * - A key is shared by all definitions and task lists. `startMany` keeps the order of its array, a body the order of
   *   its calls, and `Runs.resumeAll` the order of the starts.
   * - A waiting run takes no slot, and its signals wait with it. `Runs.describe` names the run that it waits behind.
   * - A run that holds its line is not purged.
   * - A child is refused the key of a run above it, unless the child is detached.
   */
  readonly inOrder?: string | InOrderOptions | undefined
  /** Lets a child go on when its parent ends or is cancelled. */
  readonly detached?: boolean | undefined
  /**
   * A body that succeeds or continues as new waits for a child that it has started. With `"cancel"` it cancels the
   * child. A child that the body starts on its way to failing, as in `Effect.tapError` or a finalizer, is waited for.
   */
  readonly onParentEnd?: OnParentEnd | undefined
}

/** How to start one job. */
export interface JobOptions extends CallOptions, Omit<StartOptions, keyof RunOptions>, Pick<RunOptions, "labels"> {}

/** How to send one signal. */
export interface SendOptions {
  /** Makes sending twice harmless. Each name has keys of its own, and another value under a used key is refused. At most 1,000 characters. */
  readonly key?: string | undefined
}

/** The options of a workflow's definition, and of a schedule, that apply to each run. */
export const runOptionNames: OptionNames<RunOptions> = {
  taskList: true,
  labels: true,
  timeout: true,
  priority: true,
  fairness: true
}

const ofAnyStart: OptionNames<Omit<StartOptions, keyof RunOptions>> = {
  id: true,
  ifExists: true,
  delay: true,
  debounce: true,
  inOrder: true,
  detached: true,
  onParentEnd: true
}

/** The options of a workflow's start. */
export const startOptionNames: OptionNames<StartOptions> = { ...ofAnyStart, ...runOptionNames }

/** The options of a signal or a request. */
export const sendOptionNames: OptionNames<SendOptions> = { key: true }

/** The options of a job's start. */
export const jobOptionNames: OptionNames<JobOptions> = { ...ofAnyStart, labels: true, ...callOptionNames }

const limitNames: OptionNames<Limit> = { concurrency: true, ratePerSecond: true, key: true, name: true }

/** `optionsProblem` for options that may have a `limit`, whose names it checks too. `resolveTimeouts` checks those of `timeouts`. */
export const callOptionsProblem = (
  owner: string,
  options: (Pick<CallOptions, "timeouts"> & { readonly limit?: unknown }) | undefined,
  known: Readonly<Record<string, true>>
): string | undefined =>
  optionsProblem(owner, options, known) ?? optionsProblem("limit", options?.limit ?? undefined, limitNames)
