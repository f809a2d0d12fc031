// What a resume puts into Temporal's history. It is stored: add optional keys, and change none. Also runs in the sandbox.
import type { RetryPolicy } from "../../policy/policy.ts"
import type { Refusal } from "../../runtime/decider/resumePoint.ts"
import type { EventOf, Outcome } from "../../runtime/model/history.ts"
import type { JobSettings } from "../../runtime/model/job.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"
import type { Chain, followUpType } from "./debounce.ts"

/** Where a run goes on from, and how to repeat the workflow task in which its body has ended. It holds no user's value. */
export interface ResumePlace {
  /** The failed step, or `null` for a child that goes on from its cancellation. A deploy may shift positions, but not steps. */
  readonly step: number | null
  /** The time of that workflow task. */
  readonly at: number
  /** How many inputs of each kind the task began with. */
  readonly inputs: Readonly<Record<string, number>>
  /** How many advances it took. */
  readonly advances: number
}

/** What a reset tells the run. */
export interface ResumeOrder extends ResumePlace {
  readonly policy?: RetryPolicy
  /** Set for a child that is resumed without its parent, and so is detached from now on. */
  readonly isAlone?: true
}

const reasonPrefix = "pulse/resume "

/** A reset takes nothing but a reason with it. */
export const toReason = (order: ResumeOrder): string => reasonPrefix + JSON.stringify(order)

/** The order in the reason of a reset. One from Temporal's own tools has none. */
export const fromReason = (reason: string): ResumeOrder | undefined =>
  reason.startsWith(reasonPrefix) ? JSON.parse(reason.slice(reasonPrefix.length)) : undefined

/** The query that asks an ended run where it would go on from. */
export const resumeQuery = "pulse/resume-point"

/** A child by its id, and the id of the first of Temporal's runs for it. */
export interface ChildRun {
  readonly id: string
  readonly key: string
}

/** What a run that can be resumed answers. */
export interface NativePoint {
  readonly place: ResumePlace
  /** The event to reset to. */
  readonly eventId: number
  readonly children: ReadonlyArray<ChildRun>
}

/** The answer to `resumeQuery`. */
export type ResumeAnswer = NativePoint | { readonly refusal: Refusal }

/** Cancels a run that Temporal counts as cancelled already, from before a resume. */
export const cancelSignal = "pulse/cancel"

/** Gives a check's replay the order of a resume that no worker has carried out yet. No stored history has it. */
export const pendingResumeSignal = "pulse/pending-resume"

/** The type of the workflow that stands in for a child which was started before a resume. */
export const followerType = "pulse/follower"

/** The argument of a follower. */
export interface FollowerInput extends ChildRun {
  readonly requested: Omit<EventOf<"ChildRequested">, "payload">
  readonly parentId: string
  /** The latest of the child's runs that the follower has seen. */
  readonly runId: string
  /** Set once the parent has cancelled the child or has ended, and then once the child has been told. */
  readonly stop?: "asked" | "passed on" | undefined
}

/** The type of the workflow that reads a run's latest reset for it, and the name of its activity. */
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

/** The type of the workflow that looks at the run which has a child's id, and the name of its activity. */
export const attacherType = "pulse/attach"

/** The ending that a child takes over from the run with its id, why it cannot, or the run that it may now replace. */
export type Attached =
  | { readonly key: string; readonly outcome: Outcome }
  | { readonly reason: Reason }
  | { readonly reserved: string; readonly repeats?: JobSettings["repeats"] }

/** The type of the workflow that reads when signals have reached a run, and the name of its activity. */
export const arrivalsReaderType = "pulse/read-arrivals"

/** A signal in one of Temporal's histories: its name, and how many with that name have come before it. */
export type SignalPlace = readonly [signal: string, index: number]

/** The argument of that workflow. */
export interface ArrivalsInput extends NativeRunId {
  readonly places: ReadonlyArray<SignalPlace>
}

/** The activities of those workflows, which read what a sandbox does not show. */
export interface FollowerActivities {
  [attacherType](requested: EventOf<"ChildRequested">): Promise<Attached>
  [arrivalsReaderType](input: ArrivalsInput): Promise<Array<number>>
  [followUpType](after: Chain): Promise<string | undefined>
  [resetReaderType](run: NativeRunId): Promise<Reset>
  /** Gives a child's outcome if it has ended, and otherwise stops it if that is wanted. */
  [followerType](input: FollowerInput): Promise<{ readonly outcome: Outcome } | { readonly runId: string }>
}
