// What goes into Temporal's history beside the user's own values. It is stored: add optional keys, and change none.
import type { Priority } from "@temporalio/common"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type * as Schema from "effect/Schema"
import { shortHash } from "../../internal/ids.ts"
import { seededRandom } from "../../internal/random.ts"
import { byteSize } from "../../internal/text.ts"
import { waitAfter } from "../../policy/backoff.ts"
import { defaultPolicy } from "../../policy/make.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import type { DrawWait } from "../../runtime/decider/settle.ts"
import { isBuiltIn } from "../../runtime/model/builtIn.ts"
import { rulesOf } from "../../runtime/model/formats/rules.ts"
import type { Event, EventOf, IfExists, SignalMessage, Trace } from "../../runtime/model/history.ts"
import { fromRunType, type JobSettings, type RunOf } from "../../runtime/model/job.ts"
import { type Labels, withLabels } from "../../runtime/model/labels.ts"
import { inLines, type InLines } from "../../runtime/model/line.ts"
import type { Progress, Report, TaskSpec } from "../../runtime/model/messages.ts"
import { inherit, type PrecedenceOptions } from "../../runtime/model/precedence.ts"
import type { StoredStart } from "../../runtime/model/StoredStart.ts"
import type { DebounceInput } from "./debounce.ts"
import { toAttributes } from "./labels.ts"
import { lineMemo } from "./lineProtocol.ts"
import { ownKey } from "./memo.ts"
import type { LatestReceipts, SignalReceipt } from "./Receipts.ts"

/** A workflow's second argument. A run that Temporal's own tools start has none. */
export interface WorkflowInput extends PrecedenceOptions, InLines {
  readonly format?: number | undefined
  readonly job?: JobSettings | undefined
  readonly labels?: Labels | undefined
  readonly timeout?: number | undefined
  readonly delay?: number | undefined
  /** Set until a debounced run has begun. */
  readonly debounce?: DebounceInput | undefined
  /** Set if the run is an attached descendant of a debounced run. */
  readonly hasDebouncedAncestor?: true
  readonly trace?: Trace | undefined
  /** Goes into each digest in history, so that an encrypted value cannot be guessed from its digest. */
  readonly salt?: string | undefined
  /** After `startOrSignal`: the ended run that had the id, and the latest signals of that run. */
  readonly follows?: { readonly runId: string; readonly keys: ReadonlyArray<string> } | undefined
  /** The receipts that earlier runs with this id have taken from each outbox. */
  readonly receipts?: LatestReceipts | undefined
  /** The signals that jobs are forwarding from the previous run. The body begins once they have all arrived. */
  readonly owed?: { readonly from: string; readonly count: number } | undefined
  /** For a child: the event that asked for it. */
  readonly requested?: Omit<EventOf<"ChildRequested">, "payload">
  /** After `continueAsNew`: when the run first started, when it times out, when it was due or its line released it, and what it carries over. */
  readonly startedAt?: number
  readonly deadline?: number | undefined
  readonly dueAt?: number | undefined
  readonly continued?: Omit<EventOf<"ContinuedAsNew">, "payload">
}

/** A signal's arguments. A signal from Temporal's own tools has only the first argument. */
export type SignalInput = [
  value: Schema.Json,
  key?: string | null,
  sentAt?: number,
  start?: StartOfSignal | null,
  marks?: SignalMarks
]

/** What only some signals have. */
export interface SignalMarks {
  readonly receipt?: SignalReceipt
  /** Set if the signal's key was generated. */
  readonly keyless?: boolean
  /** Set if the signal is a request to an update. */
  readonly request?: boolean
  /**
   * The run that has forwarded the signal, and the signal's index among all that the run forwards. The name of this
   * field is stored.
   */
  readonly turn?: readonly [from: string, index: number]
}

/** The start that `startOrSignal` has asked for. If the run has the same `salt`, this signal has started the run. */
interface StartOfSignal {
  readonly start: StoredStart
  readonly salt: string
}

/** The payload of the job that passes a run's unread signals on, once that run has ended or continued as new. */
export interface ForwardInput {
  readonly id: string
  readonly runId: string
  readonly signals: ReadonlyArray<SignalMessage>
  /** The index of the first of `signals` among all the signals that the run forwards. */
  readonly first: number
  /** Whether the run continues as new. */
  readonly isContinued: boolean
}

/** An activity's second argument. */
export interface AttemptInput {
  readonly scheduled: Omit<EventOf<"ActivityScheduled">, "payload">
  readonly spec: Omit<TaskSpec, "payload">
  readonly key: string
  /** Set if the attempt has been called from the lobby of its limit. */
  readonly ticket?: string | undefined
  /** The ids of the lines of the attempt's run and of its ancestors, if they have any. */
  readonly lines?: ReadonlyArray<string> | undefined
}

/** The second argument of the activities by which an attempt waits. */
export interface LobbyInput extends Pick<AttemptInput, "scheduled"> {
  readonly spec: Pick<TaskSpec, "number">
}

/**
 * An attempt returns the retry settings that it was scheduled with, so that a replay decides as the original did even
 * if the code's settings have changed. The key is stored, so it keeps the name `terms`.
 */
interface WithRetrySettings {
  readonly terms?:
    | {
        readonly policy: RetryPolicy
        readonly closeAt: number | null
        readonly atMostOnce: boolean
        readonly nonIdempotent?: boolean
      }
    | undefined
}

/** The retry settings that an attempt was scheduled with. */
export const retrySettingsOf = ({ scheduled, spec }: AttemptInput): WithRetrySettings["terms"] => ({
  policy: scheduled.policy ?? defaultPolicy,
  closeAt: spec.closeAt ?? null,
  atMostOnce: spec.atMostOnce ?? false,
  ...(spec.nonIdempotent && { nonIdempotent: true })
})

/** An activity's result, or the details of its failure. */
export interface AttemptResult extends Omit<Report, "task">, WithRetrySettings {}

/** The details of every heartbeat. */
export interface Beat extends WithRetrySettings {
  readonly worker: string
  readonly startedAt: number
  readonly seenAt: number
  readonly progress?: Progress | undefined
}

/** The names of our own signals. */
export const [retryNowSignal, discardSignal] = ["pulse/retry-now", "pulse/discard-signal"]

/** The name of our own query. */
export const exportQuery = "pulse/export"

/** An update's arguments. An update from Temporal's own tools has only the first argument. */
export type RequestInput = [value: Schema.Json, sentAt?: number, keyless?: boolean]

/** The types of the failures with which a run turns a request away unanswered. */
export const unanswered = {
  /** The run has continued as new, and the request must be sent again. */
  again: "SendAgain",
  /** The request was answered before the run continued as new, or will never be answered. */
  over: "NotAnsweredHere"
} as const

/** The key of a state in a run's memo. */
export const stateKey = (name: string): string => `pulse/state/${name}`

/** The key of a run's `Failure` in its memo. */
export const failureKey = "pulse/failure"

/** The key of an ended run's `Unread` signals in its memo. A result has no room for them. */
export const unreadKey = "pulse/unread"

/** A key in the memo of a run whose timeout has cancelled its body. To Temporal that run has failed. */
export const timedOutKey = "pulse/timed-out"

/** The summary of the timer for a run's timeout. */
export const timeoutSummary = "timeout"

/**
 * When a run times out, given the time of Temporal's first event and the time at which its line released it. A run of
 * format 1 or 2 has Temporal's own timeout instead.
 */
export const deadlineOf = (input: WorkflowInput, startedAt: number, releasedAt = 0): number | undefined =>
  input.timeout === undefined || !rulesOf(input).cancelsOnTimeout
    ? undefined
    : (input.deadline ?? Math.max(startedAt + (input.delay ?? 0), releasedAt) + input.timeout)

/** Begins the summary of a sleep's timer, which tells it apart from a backoff's. */
export const sleepSummary = "sleep, step "

/** In bytes. Temporal refuses payloads of 2 MiB, its own envelope included. */
export const sizeLimit = 2_000_000

/** A `PayloadTooLarge` reason if the values are too large for Temporal, and otherwise `undefined`. */
export const tooLarge = <const What>(
  what: What,
  values: unknown
): { _tag: "PayloadTooLarge"; what: What; size: number; limit: number } | undefined => {
  const size = byteSize(JSON.stringify(values), sizeLimit)
  return size > sizeLimit ? { _tag: "PayloadTooLarge", what, size, limit: sizeLimit } : undefined
}

/** The latest of these keys, as many as fit into a run's input beside the `rest` of that input. */
export const keysThatFit = (keys: ReadonlyArray<string>, rest: unknown): Array<string> => {
  let room = sizeLimit - byteSize(JSON.stringify(rest), 0)
  const tooMany = keys.findLastIndex((key) => (room -= byteSize(JSON.stringify(key), 0) + 1) < 0)
  return keys.slice(tooMany + 1)
}

/**
 * Only a send that has lost its reply repeats a generated key, so `continueAsNew` carries only this many generated
 * keys.
 */
const keylessCarried = 1000

/**
 * The signal keys that `continueAsNew` carries over beside the `rest` of the next input. Temporal itself keeps no such
 * keys.
 */
export const keysToCarry = (
  all: Pick<EventOf<"ContinuedAsNew">, "keys" | "keyless">,
  rest: unknown
): Record<"keys" | "keyless", Array<string>> => {
  const keyless = keysThatFit(all.keyless?.slice(-keylessCarried) ?? [], rest)
  return { keys: keysThatFit(all.keys, [rest, keyless]), keyless }
}

const jobsSuffix = "/pulse-jobs"

/** The queue of our own workflows beside a task list: its jobs, and the schedules that are created at run time. */
export const jobQueueOf = (taskList: string): string => taskList + jobsSuffix

/** The queue of a run on a task list. */
export const queueOf = ({ job, workflow }: RunOf, taskList: string): string =>
  job || isBuiltIn(workflow) ? jobQueueOf(taskList) : taskList

/** The task list of a run, given its type and its queue. */
export const taskListOf = (type: string, queue: string): string =>
  fromRunType(type).job || isBuiltIn(type) ? queue.slice(0, -jobsSuffix.length) : queue

/** The most bytes in one of Temporal's fairness keys. */
const longestKey = 64

/** Temporal's option for a priority and a fairness key. */
export const nativePriority = ({ fairness, priority }: PrecedenceOptions): { priority?: Priority } => {
  const fairnessKey = fairness && (byteSize(fairness, 0) > longestKey ? shortHash(fairness) : fairness)
  if (priority === undefined && fairnessKey === undefined) return {}
  return { priority: { ...(priority && { priorityKey: priority }), ...(fairnessKey && { fairnessKey }) } }
}

const reusePolicies = {
  attach: "REJECT_DUPLICATE",
  fail: "REJECT_DUPLICATE",
  restartIfFailed: "ALLOW_DUPLICATE_FAILED_ONLY",
  restartIfEnded: "ALLOW_DUPLICATE"
} as const

/** Temporal's options for a start. */
export const startOptions = (
  workflow: string,
  input: WorkflowInput,
  taskList: string,
  ifExists: IfExists
): {
  taskQueue: string
  memo: Record<string, unknown>
  typedSearchAttributes?: ReturnType<typeof toAttributes>
  priority?: Priority
  workflowIdReusePolicy: (typeof reusePolicies)[IfExists]
} => ({
  taskQueue: queueOf({ workflow, job: input.job }, taskList),
  memo: { [ownKey]: true, ...lineMemo(input.inOrder) },
  ...(input.labels && { typedSearchAttributes: toAttributes(input.labels) }),
  ...nativePriority(input),
  workflowIdReusePolicy: reusePolicies[ifExists]
})

/** The events with which one of Temporal's runs begins. */
export const firstEvents = (
  type: string,
  payload: Schema.Json,
  input: WorkflowInput,
  at: number,
  parent: string | undefined
): Array<Event> => {
  const { continued, delay, follows, format, job, startedAt = at, timeout, trace } = input
  const started: Event = {
    _tag: "RunStarted",
    at: startedAt,
    ...(format !== undefined && { format }),
    workflow: fromRunType(type).workflow,
    payload,
    ...(job && { job }),
    ...inherit(input),
    ...inLines(input.inOrder, input.linesAbove),
    ...withLabels(input.labels),
    ...(timeout !== undefined && { timeout }),
    ...(delay ? { startAt: startedAt + delay } : {}),
    ...(parent !== undefined && { parent }),
    ...(trace && { trace }),
    ...(follows && !continued && { keys: follows.keys })
  }
  return continued ? [started, { ...continued, payload }] : [started]
}

/**
 * Draws backoffs with jitter that is seeded by the run and the attempt, so that a client which reads Temporal's history
 * arrives at the same waits as the workflow.
 */
export const drawWaitFor =
  (runId: string): DrawWait =>
  (policy, number, step) =>
    Effect.runSync(
      Effect.provideService(waitAfter(policy, number), Random.Random, seededRandom(`${runId}/${step}/${number}`))
    )
