// Reads runs from Temporal. It needs none of their code, and only an export needs a worker.
import type { WorkflowExecutionDescription, WorkflowExecutionInfo } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { nameProblem } from "../internal/checks.ts"
import { describeRun, type LiveState } from "../runtime/contract/description.ts"
import { findsNothing, toFilter } from "../runtime/contract/filter.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import type { ExportedRun, ListOptions, RunSummary, Status } from "../runtime/contract/views.ts"
import { decoding } from "../runtime/model/messages.ts"
import { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { decoded, millisOf, Translation } from "./history.ts"
import { call, callFor, type Link } from "./link.ts"
import { type Beat, exportQuery } from "./protocol.ts"

type Inspector = Pick<EngineService, "list" | "describe" | "history" | "follow" | "exportHistory">

const nativeStatuses: Record<Status, string> = {
  running: "Running",
  parked: "Running",
  succeeded: "Completed",
  failed: "Failed",
  cancelled: "Canceled",
  timedOut: "TimedOut",
  terminated: "Terminated"
}

const statuses: Record<WorkflowExecutionInfo["status"]["name"], Status> = {
  UNSPECIFIED: "running",
  UNKNOWN: "running",
  RUNNING: "running",
  PAUSED: "running",
  CONTINUED_AS_NEW: "running",
  COMPLETED: "succeeded",
  FAILED: "failed",
  CANCELLED: "cancelled",
  TIMED_OUT: "timedOut",
  TERMINATED: "terminated"
}

/** A run as a listing shows it. */
export const summary = (
  run: Pick<WorkflowExecutionInfo, "workflowId" | "runId" | "type" | "taskQueue" | "status" | "startTime" | "closeTime">
): RunSummary => {
  // A later SDK may have a status that the table lacks.
  const status = statuses[run.status.name] ?? "running"
  return {
    id: run.workflowId,
    key: run.runId,
    workflow: run.type,
    taskList: run.taskQueue,
    status,
    startedAt: run.startTime.getTime(),
    endedAt: status === "running" ? undefined : run.closeTime?.getTime()
  }
}

/** Temporal's newest run with an id. */
export const findRun = (link: Link, id: string): Effect.Effect<WorkflowExecutionDescription, WorkflowError> =>
  nameProblem(id)
    ? new WorkflowError({ id, reason: { _tag: "NotFound" } })
    : callFor(link, id, () => link.client.workflow.getHandle(id).describe())

/** The history of one of Temporal's runs. */
export const translate = (link: Link, id: string, runId: string): Effect.Effect<Translation, WorkflowError> =>
  Effect.flatMap(
    callFor(link, id, () => link.client.workflow.getHandle(id, runId).fetchHistory()),
    ({ events }) => decoding(id, () => new Translation(events ?? []))
  )

const literal = (text: string): string => `'${text}'`

/**
 * The start of a text, up to its first special character. Only that goes into a query, because Temporal's databases
 * differ in how they read quotes and wildcards.
 */
const safePrefix = (text = ""): string => /^[\w:@. -]*/.exec(text)![0]

const list = (link: Link, options: ListOptions): Effect.Effect<Array<RunSummary>, StoreError> => {
  if (findsNothing(options)) return Effect.succeed([])
  const { idPrefix, limit, startedBefore, startedFrom, statuses: wanted, workflow } = toFilter(options)
  if (wanted?.includes("parked") && !wanted.includes("running")) {
    return new StoreError({ message: "Temporal lists parked runs as running. Runs.describe tells them apart." })
  }
  const time = (millis: number): string => literal(new Date(millis).toISOString())
  const conditions = [
    `ExecutionStatus IN (${(wanted?.map((status) => nativeStatuses[status]) ?? Object.values(nativeStatuses)).map(literal).join(", ")})`,
    workflow && workflow === safePrefix(workflow) && `WorkflowType = ${literal(workflow)}`,
    safePrefix(idPrefix) && `WorkflowId STARTS_WITH ${literal(safePrefix(idPrefix))}`,
    startedFrom !== undefined && `StartTime >= ${time(startedFrom)}`,
    startedBefore !== undefined && `StartTime < ${time(startedBefore)}`
  ]
  return call(link, async () => {
    const runs: Array<RunSummary> = []
    // Temporal pages by a token of its own, so `after` is found by reading the list from its start.
    let isPast = options.after === undefined
    for await (const run of link.client.workflow.list({
      query: conditions.filter(Boolean).join(" AND "),
      pageSize: isPast ? Math.min(limit, 1000) : 1000
    })) {
      const matches = run.workflowId.startsWith(idPrefix ?? "") && run.type === (workflow ?? run.type)
      if (isPast && matches && runs.push(summary(run)) === limit) break
      isPast ||= run.runId === options.after
    }
    return runs
  })
}

const describe = Effect.fnUntraced(function* (link: Link, id: string) {
  const found = yield* findRun(link, id)
  const { activities, events, parked } = yield* translate(link, id, found.runId)
  const started = new Map(
    (found.raw.pendingActivities ?? []).flatMap((pending) =>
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
        checkpoint: progress?.checkpoint
      }
    )
  }
  // The run may have ended between the two reads. The first read decides, so that status and events agree.
  const run = { ...summary(found), startedAt: events[0]!.at }
  const own = run.endedAt === undefined ? events.filter(({ _tag }) => _tag !== "RunEnded") : events
  const reason = run.endedAt === undefined ? parked : undefined
  const expiry = found.raw.workflowExtendedInfo?.executionExpirationTime
  return describeRun(reason ? { ...run, status: "parked" } : run, own, {
    now: Date.now(),
    deadline: expiry ? millisOf(expiry) : undefined,
    parked: reason,
    running
  })
})

const follow: (link: Link, id: string) => ReturnType<Inspector["follow"]> = (link, id) =>
  Stream.paginate(
    { runId: "", seen: 0 },
    Effect.fnUntraced(function* (before) {
      if (before.seen > 0) yield* Effect.sleep("250 millis")
      const { runId } = yield* findRun(link, id)
      const { events } = yield* translate(link, id, runId)
      // After continueAsNew, only the first event has been seen.
      const fresh = events.slice(runId === before.runId ? before.seen : Math.min(before.seen, 1))
      return [
        fresh,
        events.at(-1)!._tag === "RunEnded" ? Option.none() : Option.some({ runId, seen: events.length })
      ] as const
    })
  )

/**
 * Temporal's history lacks the order in which the body received its inputs, so an export asks a worker to replay it.
 */
const exportHistory = Effect.fnUntraced(function* (link: Link, id: string) {
  yield* findRun(link, id)
  const message = "on Temporal an export needs a worker whose code matches the run."
  const query = callFor(link, id, () => link.client.workflow.getHandle(id).query<ExportedRun>(exportQuery))
  return yield* Effect.mapError(
    Effect.timeout(query, "10 seconds"),
    () => new WorkflowError({ id, reason: { _tag: "Unsupported", message } })
  )
})

/** Reads runs from a namespace. */
export const makeInspector = (link: Link): Inspector => ({
  list: (options) => list(link, options),
  describe: (id) => describe(link, id),
  history: (id) =>
    Effect.flatMap(findRun(link, id), ({ runId }) => Effect.map(translate(link, id, runId), ({ events }) => events)),
  follow: (id) => follow(link, id),
  exportHistory: (id) => exportHistory(link, id)
})
