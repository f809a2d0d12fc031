import { constFalse, constVoid } from "effect/Function"
import type { Failure } from "../model/failure.ts"
import type { EventOf, Outcome } from "../model/history.ts"
import type { RunInput } from "../model/messages.ts"
import type { Channel } from "../model/update.ts"
import type { EndedAttempt } from "../supervisor/metrics.ts"
import type { OpenActivity, OpenChild, OutboundRequest } from "./Steps.ts"
import type { Answer } from "./Answers.ts"
import type { EntryChanges } from "./Published.ts"

/** Gives a run its inputs one at a time, because which comes next may depend on what the body waits for by then. */
export interface Inputs {
  /** The next input. `"later"` means that there is one, but it is not at hand, so time must not move on either. */
  peek(): RunInput | "later" | undefined
  shift(): void
  /** Whether signals of this channel are being kept back, one of them sent by the time `by`. */
  has(channel: Channel, by?: number): boolean
  /** When the next input happened that is no signal. */
  nextOtherAt(): number
  /** Whether one of them was sent by a time, and a later input or a timer may have gone ahead of it. */
  hasPassed(channel: Channel, by: number): boolean
  /** Counts all that are kept back as passed. */
  passAll(): void
  /** The references of the `DiscardSignal`s that have come. */
  readonly discards: ReadonlyArray<string>
}

/** Inputs that are all at hand. */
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

/** What one batch of inputs has led to. It has to be stored before any of it may take effect. */
export class Advance {
  /** The new events. They are turned into JSON at once, before the body can change a value. */
  readonly events: Array<string> = []
  bytes = 0
  /** The activities that need a task for their next attempt. */
  readonly schedule = new Set<OpenActivity>()
  readonly cancelTasks: Array<number> = []
  /** The tasks that are due now, whatever their backoff. */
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
  /** When the latest input or timer that the body was given had happened. */
  reached = -Infinity
  /** It stopped before everything was taken in and recorded, so another has to follow. */
  isPartial = false
  outcome: Outcome | undefined
  /** What the run is retrying after this advance, or has failed by. */
  failure: Failure | undefined
  /** The last of `events`, if the body is to start afresh. This execution is then over. */
  continued: EventOf<"ContinuedAsNew"> | undefined
}
