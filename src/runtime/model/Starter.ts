import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type { Encoded } from "./codec.ts"
import type { Debounce } from "./debounce.ts"
import type { IfExists, Outcome, Trace } from "./history.ts"
import type { JobSettings, RunOf } from "./job.ts"
import type { Labels } from "./labels.ts"
import type { InLines } from "./line.ts"
import type { Precedence } from "./precedence.ts"
import type { Receipt } from "./Receipt.ts"
import type { Retention } from "./retention.ts"
import type { WorkflowError } from "./WorkflowError.ts"

/** What a body does about a child that is still running, when the body succeeds or continues as new. */
export type OnParentEnd = "wait" | "cancel"

/** A request to start a run. Durations are in milliseconds. */
export interface StartRequest extends Precedence, InLines {
  readonly workflow: string
  /** Set for a job. `workflow` is then the name of its activity. */
  readonly job?: JobSettings
  readonly labels?: Labels
  readonly id: string | undefined
  readonly payload: Schema.Json
  /** Whether a stored payload is equivalent to `payload`. */
  readonly matches: Encoded["matches"]
  /** Defaults to the parent's task list, or to the default one. */
  readonly taskList: string | undefined
  /** The run's timeout, or `Infinity`. It counts from the end of the delay. */
  readonly timeout: number
  readonly delay: number
  readonly ifExists: IfExists
  readonly debounce?: Debounce
  readonly retention?: Retention
  readonly detached: boolean
  /** Set for a detached child that its parent runs with `execute`. The parent may act on that child's failure. */
  readonly executed?: boolean | undefined
  readonly onParentEnd?: OnParentEnd | undefined
  /** The caller's trace, if the caller has left the start to another process. */
  readonly trace?: Trace | undefined
  readonly receipt?: Receipt | undefined
}

/** A request to signal the run with the id `to`. */
export interface SignalRequest {
  readonly to: string
  readonly signal: string
  readonly value: Schema.Json
  /** Whether a stored value is equivalent to `value`. A replay checks this. */
  readonly matches?: Encoded["matches"]
  /** If the key is absent, the engine generates a key. */
  readonly key?: string | undefined
  /**
   * Set if `key` was generated because the caller gave none. Such a key is never used for another value, so no check is
   * needed.
   */
  readonly keyless?: boolean | undefined
  readonly receipt?: Receipt | undefined
}

/** Whether the caller has given a signal no key. */
export const isKeyless = ({ key, keyless = false }: SignalRequest): boolean => keyless || key === undefined

/** A run that is stored. */
export interface StartedRun extends RunOf {
  readonly id: string
  readonly outcome: Effect.Effect<Outcome, WorkflowError>
}

/** Starts runs and signals them. */
export interface StarterService {
  start(request: StartRequest): Effect.Effect<StartedRun, WorkflowError>
  /** Starts a run and waits for its end. This takes one read fewer than `start` followed by `outcome`. */
  execute(request: StartRequest): Effect.Effect<readonly [id: string, Outcome], WorkflowError>
  signal(request: SignalRequest): Effect.Effect<void, WorkflowError>
}

/** Set in a workflow's body, where the runs that are started become children of the body's run. */
export const ChildStarter = Context.Reference<StarterService | undefined>("effect-pulse/ChildStarter", {
  defaultValue: () => undefined
})
