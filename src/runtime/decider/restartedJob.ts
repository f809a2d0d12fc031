// `restartIfFailed` with an equal payload repeats a job's call, so the call keeps its key, as in `UnfinishedCalls.ts`.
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

/**
 * Whether a start may take over the call key of the job that it replaces. Any other start need not read the replaced
 * run.
 */
export const mayKeepKey = ({ ifExists, job }: Restart): boolean =>
  ifExists === "restartIfFailed" && job !== undefined && job.idempotencyKey === undefined

const showsActing = (event: Event): boolean => {
  if (event._tag === "AttemptFailed" || event._tag === "ActivityFailed") return mayHaveActed(event.attempt)
  if (event._tag === "ActivityCancelled") return event.startedAt !== undefined
  return event._tag === "AttemptHandedOver" || event._tag === "ActivitySucceeded"
}

/**
 * The call that a restart repeats, if that call may have acted. A terminated job always counts, because its history
 * does not show an attempt that was still running.
 */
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

/** Adds to a job's start the call that it repeats, if there is one. */
export const repeating = <Start extends { readonly job?: JobSettings | undefined }>(
  start: Start,
  repeats: JobSettings["repeats"]
): Start => (repeats ? { ...start, job: { ...start.job, repeats } } : start)
