// The part of a `Translation` that reads a run's children, and the workflows that stand in for them.
import type * as Schema from "effect/Schema"
import { aborted } from "../../runtime/decider/outcome.ts"
import { forwardSignals } from "../../runtime/model/builtIn.ts"
import { rulesOf } from "../../runtime/model/formats/rules.ts"
import type { Event, EventOf, Outcome } from "../../runtime/model/history.ts"
import { fromRunType } from "../../runtime/model/job.ts"
import { mayRestart } from "../../runtime/model/replaced.ts"
import { decoded, type NativeEvent, succeeded, toError } from "./nativeEvents.ts"
import type { WorkflowInput } from "../protocol/protocol.ts"
import { outcomeOfFailure } from "../protocol/reports.ts"
import { type Attached, attacherType, type FollowerInput, followerType } from "../protocol/resumeOrder.ts"

/** Temporal's number for the policy under which a start replaces no run. */
const rejectDuplicate = 3

type Requested = EventOf<"ChildRequested">

/**
 * One of Temporal's children: the child that was `requested`, its follower (with the child's `key`), or its attacher.
 */
type Started = { readonly requested: Requested } & (
  | { readonly role: "child" | "attacher" }
  | { readonly role: "follower"; readonly key: string }
)

type Initiated = { readonly initiatedEventId?: unknown } | null | undefined

/** Turns Temporal's events about children into ours. */
export class ChildHistory {
  /** Whether the run has passed unread signals on to a new run with its id. */
  hasForwarded = false
  readonly #format: Pick<WorkflowInput, "format">
  /** Temporal's children, by the id of the event that asked for each. */
  readonly #started = new Map<number, Started>()
  /** The request behind each of Temporal's children, by its workflow id. */
  readonly #requests = new Map<string, Requested>()

  /**
   * The steps of restarts that reserve the failed run. A restart of format 1 or 2 may have replaced that run directly.
   */
  readonly #reserving = new Set<number>()

  constructor(input: WorkflowInput) {
    this.#format = input.continued ?? input
  }

  /** Translates one event. A follower repeats the `ChildRequested` of its child. */
  read(event: NativeEvent, at: number): Array<Event> {
    if (event.startChildWorkflowExecutionInitiatedEventAttributes) return this.#readRequest(event)
    const cancelled = event.requestCancelExternalWorkflowExecutionInitiatedEventAttributes?.workflowExecution
    const stopped = cancelled && this.#requests.get(cancelled.workflowId!)
    if (stopped) return [{ _tag: "ChildCancelRequested", at, step: stopped.step }]
    const {
      childWorkflowExecutionCanceledEventAttributes: canceled,
      childWorkflowExecutionCompletedEventAttributes: completed,
      childWorkflowExecutionFailedEventAttributes: failed,
      childWorkflowExecutionStartedEventAttributes: started,
      childWorkflowExecutionTerminatedEventAttributes: terminated,
      childWorkflowExecutionTimedOutEventAttributes: timedOut,
      startChildWorkflowExecutionFailedEventAttributes: taken
    } = event
    const about: Initiated = started ?? completed ?? failed ?? canceled ?? terminated ?? timedOut ?? taken
    const child = about && this.#started.get(Number(about.initiatedEventId))
    if (!child) return []
    const { ifExists, step, timeout = 0 } = child.requested
    const began = (key: string): Event => ({ _tag: "ChildStarted", at, step, key })
    const ended = (outcome: Outcome): Event => ({ _tag: "ChildEnded", at, step, outcome })

    const { attachesChildren } = rulesOf(this.#format)
    const refused: Event = { _tag: "ChildRefused", at, step, reason: { _tag: "AlreadyExists", message: "" } }

    if (child.role === "attacher") {
      const [found] = decoded<[Attached]>(completed?.result)
      if (found === undefined || "reserved" in found) return []
      if (!attachesChildren) return [refused]
      return "reason" in found
        ? [{ _tag: "ChildRefused", at, step, reason: found.reason }]
        : [began(found.key), ended(found.outcome)]
    }
    // A lost follower is replaced by another follower.
    if (child.role === "follower" && (taken || terminated)) return []
    // An attacher follows, and says what becomes of the step.
    if (taken) return (attachesChildren && ifExists !== "fail") || this.#reserving.has(step) ? [] : [refused]
    if (started) return [began(child.role === "follower" ? child.key : started.workflowExecution!.runId!)]
    if (completed)
      return [ended(child.role === "follower" ? decoded<[Outcome]>(completed.result)[0]! : succeeded(completed.result))]
    if (failed) return [ended(outcomeOfFailure(toError(failed.failure)))]
    if (timedOut) return [ended(aborted({ _tag: "TimedOut", timeout }))]
    return [ended(aborted({ _tag: canceled ? "Cancelled" : "Terminated" }))]
  }

  #readRequest(event: NativeEvent): Array<Event> {
    const { input, workflowId, workflowIdReusePolicy, workflowType } =
      event.startChildWorkflowExecutionInitiatedEventAttributes!
    const [type, [first = null, second]] = [workflowType!.name!, decoded<[Schema.Json, WorkflowInput]>(input)]
    this.hasForwarded ||= fromRunType(type).workflow === forwardSignals
    if (type === attacherType) {
      this.#started.set(Number(event.eventId), { role: "attacher", requested: first as Requested })
      return []
    }
    const followed = type === followerType ? (first as unknown as FollowerInput) : undefined
    const asked = (followed ?? second)?.requested
    if (asked === undefined) return []
    const requested = { ...asked, payload: followed ? (this.#requests.get(followed.id)?.payload ?? null) : first }
    if (mayRestart(asked.ifExists) && workflowIdReusePolicy === rejectDuplicate) this.#reserving.add(asked.step)
    this.#requests.set(workflowId!, requested)
    this.#started.set(
      Number(event.eventId),
      followed ? { role: "follower", key: followed.key, requested } : { role: "child", requested }
    )
    return [requested]
  }
}
