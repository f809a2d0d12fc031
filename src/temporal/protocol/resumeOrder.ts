// What a resume puts into Temporal's history. It is stored: add optional keys, and change none. This also runs in the
// sandbox.
import type { RetryPolicy } from "../../policy/policy.ts"
import type { Refusal } from "../../runtime/decider/resumePoint.ts"
import type { EventOf, Outcome } from "../../runtime/model/history.ts"
import type { JobSettings } from "../../runtime/model/job.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import type { Chain, followUpType } from "./debounce.ts"

/**
 * Where a run goes on from, and how to repeat the workflow task in which its body ended. It holds none of the user's
 * values.
 */
export interface ResumePlace {
  /** The failed step, or `null` for a child that goes on from its cancellation. A deploy may shift positions, but not steps. */
  readonly step: number | null
  /** The time of the workflow task in which the body ended. */
  readonly at: number
  /** How many inputs of each kind the task began with. */
  readonly inputs: Readonly<Record<string, number>>
  /** How many advances that workflow task had. */
  readonly advances: number
}

/** What a reset tells the run. */
export interface ResumeOrder extends ResumePlace {
  readonly policy?: RetryPolicy
  /** Set for a child that is resumed without its parent, and so is detached from now on. */
  readonly isAlone?: true
}

const reasonPrefix = "pulse/resume "

/** Writes an order into the reason of a reset, which is the only data that a reset carries. */
export const toReason = (order: ResumeOrder): string => reasonPrefix + JSON.stringify(order)

/** The order in the reason of a reset. A reset from Temporal's own tools has no order. */
export const fromReason = (reason: string): ResumeOrder | undefined =>
  reason.startsWith(reasonPrefix) ? JSON.parse(reason.slice(reasonPrefix.length)) : undefined

/** The query that asks an ended run where it would go on from. */
export const resumeQuery = "pulse/resume-point"

/** A child by its id, and the id of the first of Temporal's runs for it. */
export interface ChildRun {
  readonly id: string
  readonly key: string
}

/** The answer of a run that can be resumed. */
export interface NativePoint {
  readonly place: ResumePlace
  /** The event to reset to. */
  readonly eventId: number
  readonly children: ReadonlyArray<ChildRun>
}

/** The answer to `resumeQuery`. */
export type ResumeAnswer = NativePoint | { readonly refusal: Refusal }

/** The signal that cancels a run which Temporal already counts as cancelled, from before a resume. */
export const cancelSignal = "pulse/cancel"

/**
 * The signal that gives a check's replay the order of a resume that no worker has carried out yet. No stored history
 * has this signal.
 */
export const pendingResumeSignal = "pulse/pending-resume"

/** The type of the workflow that stands in for a child which was started before a resume. */
export const followerType = "pulse/follower"

/** The argument of a follower. */
export interface FollowerInput extends ChildRun {
  readonly requested: Omit<EventOf<"ChildRequested">, "payload">
  readonly parentId: string
  /** The latest of the child's runs that the follower has seen. */
  readonly runId: string
  /** `"asked"` once the parent has cancelled the child or has ended, and `"passed on"` once the child has been told. */
  readonly stop?: "asked" | "passed on" | undefined
}

/** The type of the helper workflow that reads a run's latest reset for that run, and the name of its activity. */
export const resetReaderType = "pulse/read-reset"

/** One of Temporal's runs. */
export interface NativeRunId {
  readonly workflowId: string
  readonly runId: string
}

/** A reset, by the id that it has given its run. */
export interface Reset {
  readonly runId: string
  readonly order?: ResumeOrder | undefined
}

/**
 * The type of the helper workflow that inspects the run which already has a child's id, and the name of its activity.
 */
export const attacherType = "pulse/attach"

/**
 * What an attacher has found: the ending that the child takes over, the reason for a refusal, or the run that the child
 * may now replace.
 */
export type Attached =
  | { readonly key: string; readonly outcome: Outcome }
  | { readonly reason: Reason }
  | { readonly reserved: string; readonly repeats?: JobSettings["repeats"] }

/** The type of the workflow that reads when signals have reached a run, and the name of its activity. */
export const arrivalsReaderType = "pulse/read-arrivals"

/** A signal in one of Temporal's histories: its name, and how many with that name have come before it. */
export type SignalPlace = readonly [signal: string, index: number]

/** The argument of the workflow `arrivalsReaderType`. */
export interface ArrivalsInput extends NativeRunId {
  readonly places: ReadonlyArray<SignalPlace>
}

/** The activities of the helper workflows, which read what a workflow cannot see from its sandbox. */
export interface FollowerActivities {
  [attacherType](requested: EventOf<"ChildRequested">): Promise<Attached>
  [arrivalsReaderType](input: ArrivalsInput): Promise<Array<number>>
  [followUpType](after: Chain): Promise<string | undefined>
  [resetReaderType](run: NativeRunId): Promise<Reset>
  /** Gives a child's outcome if it has ended. Otherwise it stops the child if `stop` is set. */
  [followerType](input: FollowerInput): Promise<{ readonly outcome: Outcome } | { readonly runId: string }>
}
