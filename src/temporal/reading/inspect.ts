// Reads runs from Temporal. It needs none of their code, and no worker.
import type { WorkflowExecutionDescription } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { nameProblem } from "../../internal/checks.ts"
import { describeRun, type LiveState } from "../../runtime/contract/description.ts"
import type { EngineService } from "../../runtime/contract/service.ts"
import { decoding } from "../../runtime/model/messages.ts"
import { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { openNote, reveal } from "../connection/codec.ts"
import { debounceState, isDebounced } from "./debounces.ts"
import { withDismissal } from "./dismissals.ts"
import { Translation } from "../history/history.ts"
import { fromKeywords, labelsKey } from "../protocol/labels.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { longPoll, pauseBetweenReads } from "../connection/longPolls.ts"
import { type Awaited, awaitedKey } from "../protocol/memo.ts"
import { decoded, millisOf, type NativeEvent, resumeIn } from "../history/nativeEvents.ts"
import type { Beat } from "../protocol/protocol.ts"
import { gateQueue } from "../protocol/gateProtocol.ts"
import { recordQueue } from "../protocol/records.ts"
import { lineIn } from "../protocol/lineProtocol.ts"
import { placeOf } from "./lines.ts"
import { statesOf } from "./states.ts"
import { summary } from "./summary.ts"

type Inspector = Pick<EngineService, "summary" | "describe" | "history" | "follow">

/** Temporal's newest run with an id. A gate, a line or a record is not found, so no repair can end such a workflow. */
export const findRun = (link: Link, id: string): Effect.Effect<WorkflowExecutionDescription, WorkflowError> =>
  nameProblem(id)
    ? new WorkflowError({ id, reason: { _tag: "NotFound" } })
    : Effect.filterOrFail(
        callFor(link, id, () => link.client.workflow.getHandle(id).describe()),
        ({ taskQueue }) => taskQueue !== gateQueue && taskQueue !== recordQueue,
        () => new WorkflowError({ id, reason: { _tag: "NotFound" } })
      )

/** The id of the first of Temporal's runs in a chain of `continueAsNew`s and resets. */
export const firstRunIdOf = ({ raw, runId }: WorkflowExecutionDescription): string =>
  raw.workflowExecutionInfo?.firstRunId || runId

/** Temporal's `HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT`, which returns only the last event. */
const closeEvent = 2

/** The last event of one of Temporal's runs. If the run is open, this waits for a while and may give `undefined`. */
export const lastEventOf: (
  link: Link,
  id: string,
  runId: string
) => Effect.Effect<NativeEvent | undefined, WorkflowError> = Effect.fnUntraced(function* (link, id, runId) {
  const { options, workflowService } = link.client
  const execution = { workflowId: id, runId }
  const request = { namespace: options.namespace, execution, historyEventFilterType: closeEvent }
  const awaited = yield* longPoll(link, id, request)
  const { history } = awaited ?? (yield* callFor(link, id, () => workflowService.getWorkflowExecutionHistory(request)))
  const last = history?.events?.[0]
  if (awaited === undefined && last === undefined) yield* pauseBetweenReads
  return last
})

const revealNotes = ({ keyring }: Link, events: ReadonlyArray<NativeEvent>): void => {
  for (const event of events) {
    const cancel = event.workflowExecutionCancelRequestedEventAttributes
    const terminated = event.workflowExecutionTerminatedEventAttributes
    if (cancel?.cause) cancel.cause = openNote(keyring, cancel.cause)
    if (terminated?.reason) terminated.reason = openNote(keyring, terminated.reason)
  }
}

/**
 * The history of one of Temporal's runs. A reset leaves out the ending that it undoes, so those endings are read
 * separately.
 */
export const translate = Effect.fnUntraced(function* (
  link: Link,
  id: string,
  runId: string
): Effect.fn.Return<Translation, WorkflowError> {
  const events = (yield* callFor(link, id, () => link.client.workflow.getHandle(id, runId).fetchHistory())).events ?? []
  const endings: Record<string, NativeEvent | undefined> = {}
  for (const { runId: ended } of events.flatMap((event) => resumeIn(event) ?? []))
    endings[ended] = yield* unlessMissing(lastEventOf(link, id, ended))
  revealNotes(link, events)
  return yield* decoding(id, () => new Translation(reveal(link.keyring, events), reveal(link.keyring, endings)))
})

/** Describes one of Temporal's runs, which need not be the latest run with its id. */
export const describeOne = (
  link: Link,
  id: string,
  runId: string
): Effect.Effect<WorkflowExecutionDescription, WorkflowError> =>
  callFor(link, id, () => link.client.workflow.getHandle(id, runId).describe())

/** The run that continues a failed or cancelled run, if that run has been resumed. */
export const resumeOf = (link: Link, id: string, runId: string): Effect.Effect<string | undefined, WorkflowError> =>
  Effect.map(describeOne(link, id, runId), ({ raw }) => raw.workflowExtendedInfo?.resetRunId || undefined)

/**
 * The run that a reset has put in the place of a terminated run, if any. Temporal notes a reset only on the run whose
 * history was copied, which may be an earlier run of the same chain.
 */
export const resetOf = Effect.fnUntraced(function* (link: Link, id: string, runId: string) {
  const found = yield* describeOne(link, id, runId)
  if (found.raw.workflowExtendedInfo?.resetRunId) return found.raw.workflowExtendedInfo.resetRunId
  const latest = yield* unlessMissing(findRun(link, id))
  return latest && firstRunIdOf(latest) === firstRunIdOf(found) && latest.runId !== runId ? latest.runId : undefined
})

const keepsFailing = "Its workflow task keeps timing out or failing. The log of its worker says why."

/** A run as it is now, without `dismissed`. */
export const describe = Effect.fnUntraced(function* (link: Link, id: string) {
  const found = yield* findRun(link, id)
  const { activities, deadline, dueAt, events, parked, unreadable } = yield* translate(link, id, found.runId)
  const started = new Map(
    (yield* decoding(id, () => reveal(link.keyring, found.raw.pendingActivities ?? []))).flatMap((pending) =>
      pending.lastStartedTime ? [[activities.get(pending.activityId!), pending]] : []
    )
  )
  const running: LiveState["running"] = (open) => {
    const pending = started.get(open.scheduled.step)
    const progress = decoded<[Beat]>(pending?.heartbeatDetails)[0]?.progress
    return (
      pending && {
        startedAt: millisOf(pending.lastStartedTime),
        worker: pending.lastWorkerIdentity ?? undefined,
        lastHeartbeatAt: progress?.at,
        checkpoint: progress?.checkpoint,
        ...(progress?.paused && { paused: progress.paused })
      }
    )
  }
  // The run may have ended between the two reads. The first read decides, so that status and events agree.
  const run = { ...summary(found), startedAt: events[0]!.at }
  const own = run.endedAt === undefined ? events.filter(({ _tag }) => _tag !== "RunEnded") : events
  const awaited = run.endedAt === undefined && (found.memo?.[awaitedKey] as Awaited | undefined)
  if (awaited) own.push({ _tag: "SignalsAwaited", at: own.at(-1)!.at, ...awaited })
  const otherReason = run.status === "parked" ? keepsFailing : started.size === 0 ? unreadable : undefined
  const reason = run.endedAt === undefined ? (parked ?? otherReason) : undefined
  const expiry = found.raw.workflowExtendedInfo?.executionExpirationTime
  const isWaiting = dueAt === undefined && lineIn(found.memo) !== undefined
  const isDebouncing = run.endedAt === undefined && isDebounced(found)
  return describeRun(reason ? { ...run, status: "parked" } : run, own, {
    now: Date.now(),
    deadline: expiry ? millisOf(expiry) : isWaiting ? undefined : deadline,
    place: yield* placeOf(link, found, dueAt),
    debounce: isDebouncing ? yield* debounceState(link, { id, key: firstRunIdOf(found) }, dueAt) : undefined,
    parked: reason,
    labels: fromKeywords(found.typedSearchAttributes.get(labelsKey)),
    states: yield* statesOf(link, found),
    running
  })
})

const follow: (link: Link, id: string) => ReturnType<Inspector["follow"]> = (link, id) =>
  Stream.paginate(
    { runId: "", seen: 0, isOver: true },
    Effect.fnUntraced(function* (before) {
      if (!before.isOver) yield* Effect.sleep("250 millis")
      const runId = before.runId || (yield* findRun(link, id)).runId
      const { events, next } = yield* translate(link, id, runId)
      const last = events.at(-1)!
      const isTerminated =
        last._tag === "RunEnded" && last.outcome._tag === "Aborted" && last.outcome.reason._tag === "Terminated"
      const reset = isTerminated ? yield* resetOf(link, id, runId) : undefined
      if (reset) events.pop()
      // After continueAsNew or a reset, only the first event has been seen.
      const successor = next ?? reset
      const after = successor
        ? { runId: successor, seen: 1, isOver: true }
        : { runId, seen: events.length, isOver: false }
      return [
        events.slice(before.seen),
        events.at(-1)!._tag === "RunEnded" ? Option.none() : Option.some(after)
      ] as const
    })
  )

/** Reads runs from a namespace. */
export const makeInspector = (link: Link): Inspector => ({
  summary: (id) => Effect.flatMap(findRun(link, id), (found) => withDismissal(link, summary(found))),
  describe: (id) => Effect.flatMap(describe(link, id), (run) => withDismissal(link, run)),
  history: (id) =>
    Effect.flatMap(findRun(link, id), ({ runId }) => Effect.map(translate(link, id, runId), ({ events }) => events)),
  follow: (id) => follow(link, id)
})
