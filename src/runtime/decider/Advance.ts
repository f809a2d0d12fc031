import { constFalse, constVoid } from "effect/Function"
import type { Failure } from "../model/failure.ts"
import type { EventOf, Outcome } from "../model/history.ts"
import type { RunInput } from "../model/messages.ts"
import type { Channel } from "../model/update.ts"
import type { EndedAttempt } from "../supervisor/metrics.ts"
import type { OpenActivity, OpenChild, OutboundRequest } from "./Steps.ts"
import type { Answer } from "./Answers.ts"
import type { EntryChanges } from "./Published.ts"

/** Gives a run its inputs one at a time, because the next input may depend on what the body waits for by then. */
export interface Inputs {
  /** The next input. `"later"` means that an input exists but is not loaded yet, so the run's time must not advance. */
  peek(): RunInput | "later" | undefined
  shift(): void
  /** Whether the inbox is keeping back a signal of this channel that was sent by the time `by`. */
  has(channel: Channel, by?: number): boolean
  /** The time of the next input that is not a signal. */
  nextOtherAt(): number
  /** Whether a kept-back signal was sent by the time `by`, and a later input or a timer may have overtaken it. */
  hasPassed(channel: Channel, by: number): boolean
  /** Marks all kept-back signals as overtaken, for `hasPassed`. */
  passAll(): void
  /** The references of the `DiscardSignal` inputs that have arrived. */
  readonly discards: ReadonlyArray<string>
}

/** The `Inputs` for an array, which keeps no signal back. */
export const allOf = (inputs: ReadonlyArray<RunInput>): Inputs => {
  let next = 0
  return {
    peek: () => inputs[next],
    shift: () => void next++,
    has: constFalse,
    nextOtherAt: () => Infinity,
    hasPassed: constFalse,
    passAll: constVoid,
    discards: inputs.flatMap((input) => (input._tag === "DiscardSignal" ? input.reference : []))
  }
}

/** The result of one batch of inputs. The engine must store an advance before any part of it takes effect. */
export class Advance {
  /** The new events. They are turned into JSON at once, before the body can change a value. */
  readonly events: Array<string> = []
  bytes = 0
  /** The activities that need a task for their next attempt. */
  readonly schedule = new Set<OpenActivity>()
  readonly cancelTasks: Array<number> = []
  /** The tasks that become due now, even if their backoff has not passed. */
  readonly hastenTasks: Array<number> = []
  readonly timers: Array<EventOf<"TimerStarted" | "TimerCancelled">> = []
  readonly outbound: Array<OutboundRequest> = []
  /** The tasks of the signals that the run will not send again. */
  readonly closedSignals: Array<number> = []
  readonly cancelChildren: Array<OpenChild> = []
  readonly attempts: Array<readonly [EventOf<"ActivityScheduled">, EndedAttempt]> = []
  /** The channels that the body has emptied. */
  readonly drained: Array<Channel> = []
  entryChanges: EntryChanges | undefined
  readonly answers: Array<Answer> = []
  /** The time of the latest input or timer that the body was given. */
  reached = -Infinity
  /** Set if the advance stopped before it had recorded all inputs and commands, so another advance must follow. */
  isPartial = false
  outcome: Outcome | undefined
  /** The activity failure that the run is retrying after this advance, or that has ended the run. */
  failure: Failure | undefined
  /** The last of `events`, if the run continues as new. The `Execution` that made this advance is then over. */
  continued: EventOf<"ContinuedAsNew"> | undefined
}
