// Temporal's reset terminates whichever run has the id by then, and takes a repeat for a new request. So any process
// that replaces a failed run first claims that run. A claim is a workflow that no worker runs, whose id only one
// process can hold.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { failedStatuses } from "../../runtime/contract/failures.ts"
import type { RunSummary, Status } from "../../runtime/contract/views.ts"
import type { WorkflowError } from "../../runtime/model/WorkflowError.ts"
import { unlessTaken } from "../connection/failures.ts"
import { callFor, type Link, unlessMissing } from "../connection/link.ts"
import { literal } from "./query.ts"
import { recordQueue } from "../protocol/records.ts"

/** The workflow types of claims. A terminated claim has served its purpose. */
const types = { resume: "pulse/resumed", restart: "pulse/restarted" } as const

const idPrefix = "pulse/claim:"

/** Milliseconds for which a claim holds, and within which its holder's requests must arrive. */
const [claimTime, timeToAct] = [30_000, 20_000]

/** One of Temporal's runs. */
interface Claimed {
  readonly workflowId: string
  readonly runId: string
}

/**
 * Runs `replace` while no other process can replace an ended run, and gives `undefined` if another process has replaced
 * it first. If `replace` fails, its claim is left to expire, because its request may still be on its way. `extraTime`
 * lengthens the claim.
 */
export const whileClaimed = Effect.fnUntraced(function* <A>(
  link: Link,
  { runId, workflowId: id }: Claimed,
  purpose: keyof typeof types,
  replace: (link: Link) => Effect.Effect<A, WorkflowError>,
  extraTime = 0
): Effect.fn.Return<A | undefined, WorkflowError> {
  const { client } = link
  const options = {
    workflowId: idPrefix + runId,
    taskQueue: recordQueue,
    workflowExecutionTimeout: claimTime + extraTime
  }
  const isLatest = Effect.map(
    unlessMissing(callFor(link, id, () => client.workflow.getHandle(id).describe())),
    (latest) => latest?.runId === runId
  )
  do {
    const deadline = Date.now() + timeToAct + extraTime
    const claim = yield* callFor(link, id, () => client.workflow.start(types[purpose], options).catch(unlessTaken))
    if (claim === undefined) yield* Effect.sleep("100 millis")
    else if (yield* isLatest) {
      const result = yield* replace({
        ...link,
        call: (request) => link.call(() => client.withDeadline(deadline, request))
      })
      yield* Effect.ignore(link.call(() => claim.terminate(`Run "${id}" goes on.`)))
      return result
    }
  } while (yield* isLatest)
  return undefined
})

const reservationType = "pulse/reservation"

const reservationId = ({ runId }: Claimed): string => `${reservationType}:${runId}`

/**
 * Reserves an ended run for a body's restart, unless the run has already been replaced. The body starts its child in a
 * later workflow task, which may outlast any claim. So a reservation is a record that never expires, and a resume
 * checks for it.
 */
export const reserve = (link: Link, run: Claimed): Effect.Effect<true | undefined, WorkflowError> => {
  const options = {
    workflowId: reservationId(run),
    taskQueue: recordQueue,
    workflowIdConflictPolicy: "USE_EXISTING",
    workflowExecutionTimeout: "1 hour"
  } as const
  return whileClaimed(link, run, "restart", (claimed) =>
    Effect.as(
      callFor(claimed, run.workflowId, () => link.plain.workflow.start(reservationType, options)),
      true as const
    )
  )
}

/** Whether a body has reserved an ended run, and so may replace it at any moment. */
export const isReserved = (link: Link, run: Claimed): Effect.Effect<boolean, WorkflowError> =>
  Effect.map(
    unlessMissing(callFor(link, run.workflowId, () => link.client.workflow.getHandle(reservationId(run)).describe())),
    Boolean
  )

/** The statuses of the runs that Temporal has as failed or cancelled. */
const resumable: ReadonlyArray<Status> = [...failedStatuses, "cancelled"]

/** How many runs one query asks about. */
const runsPerQuery = 500

/**
 * Leaves the resumed runs out of a page of a listing. Temporal goes on listing such a run as it had ended, beside the run
 * that continues it.
 */
export const withoutResumed = async <Run extends RunSummary>(
  { client }: Link,
  runs: ReadonlyArray<Run>
): Promise<Array<Run>> => {
  const resumed = new Set<Run>()
  const ended = runs.filter(({ status }) => resumable.includes(status))
  for (const some of Arr.chunksOf(ended, runsPerQuery)) {
    const ids = some.map(({ key }) => literal(idPrefix + key))
    const query = `WorkflowId IN (${ids.join(", ")}) AND WorkflowType = '${types.resume}'`
    const isDone = new Map<string, boolean>()
    for await (const { status, workflowId } of client.workflow.list({ query, pageSize: 1000 }))
      isDone.set(workflowId, isDone.get(workflowId) || status.name === "TERMINATED")
    for (const run of some) {
      const claim = isDone.get(idPrefix + run.key)
      const described = claim === false ? await client.workflow.getHandle(run.id, run.key).describe() : undefined
      if (claim || described?.raw.workflowExtendedInfo?.resetRunId) resumed.add(run)
    }
  }
  return runs.filter((run) => !resumed.has(run))
}
