// `restartIfFailed` with an equal payload tries a job's call again. So the call keeps its key by the rule of UnfinishedCalls.ts.
import { isSameData } from "../../internal/roundTrip.ts"
import { type Event, positioned } from "../model/history.ts"
import type { JobSettings } from "../model/job.ts"
import { mayHaveActed } from "../model/refusal.ts"
import type { StartRequest } from "../model/Starter.ts"

/** A job that has ended. `callKeyAt` gives the key that its engine has made for the call at a position of its history. */
export interface EndedJob {
  readonly events: ReadonlyArray<Event>
  readonly isTerminated: boolean
  readonly callKeyAt: (position: number, step: number) => string
}

/** What a start says about the job that it may replace. */
export type Restart = Pick<StartRequest, "ifExists" | "job" | "payload">

/** Whether a start may take over the key of the run that it replaces. Any other start need not read that run. */
export const mayKeepKey = ({ ifExists, job }: Restart): boolean =>
  ifExists === "restartIfFailed" && job !== undefined && job.idempotencyKey === undefined

const showsActing = (event: Event): boolean => {
  if (event._tag === "AttemptFailed" || event._tag === "ActivityFailed") return mayHaveActed(event.attempt)
  if (event._tag === "ActivityCancelled") return event.startedAt !== undefined
  return event._tag === "AttemptHandedOver" || event._tag === "ActivitySucceeded"
}

/** The call that a restart repeats, if that may have acted. A termination leaves an attempt that runs out of history. */
export const repeatedCall = (
  { payload }: Restart,
  { events, isTerminated, callKeyAt }: EndedJob
): JobSettings["repeats"] => {
  const [started] = events
  if (started?._tag !== "RunStarted" || started.job?.idempotencyKey !== undefined) return undefined
  if (!isSameData(started.payload, payload)) return undefined
  if (started.job?.repeats || !(isTerminated || events.some(showsActing))) return started.job?.repeats
  const [position, call] = positioned(events).find(([, { _tag }]) => _tag === "ActivityScheduled") ?? [1, started]
  return { callKey: callKeyAt(position, "step" in call ? call.step! : 1), firstTriedAt: call.at }
}

/** A start with the call that it repeats, if there is one. */
export const repeating = <Start extends { readonly job?: JobSettings | undefined }>(
  start: Start,
  repeats: JobSettings["repeats"]
): Start => (repeats ? { ...start, job: { ...start.job, repeats } } : start)
