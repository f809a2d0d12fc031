// Temporal accepts a signal, a result or a checkpoint that is too large for its run, and then terminates that run. The
// run cannot prevent this, so the sender of a large value first checks that there is room. Temporal's figures leave out
// values that are still on their way, so a link adds what it has sent itself.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import { setRecent } from "../../internal/recent.ts"
import { byteSize } from "../../internal/text.ts"
import { bounds } from "../protocol/bounds.ts"
import type { Link } from "../connection/link.ts"

/** One of Temporal's runs. With no `runId` it is the latest with its id. */
interface Execution {
  readonly workflowId: string
  readonly runId?: string
}

/** The reason for a value that is refused. Its limit is the room that is left. */
interface NoRoom<What> {
  readonly _tag: "PayloadTooLarge"
  readonly what: What
  readonly size: number
  readonly limit: number
}

/**
 * Up to these sizes in bytes, a value is sent without a check. A run may have 10,000 signals and 2,000 open attempts.
 */
const unasked = { signal: 1000, result: 64_000, checkpoint: 2000 }

/** A checkpoint is checked again once it has grown by this factor. */
const growth = 1.25

const sizeOf = (value: unknown, limit: number): number => byteSize(JSON.stringify(value), limit)

/** If Temporal cannot describe the run, the value is sent without a check, and sending will meet the same error. */
const describe = ({ call, client }: Link, execution: Execution) =>
  Effect.orElseSucceed(
    call(() => client.workflowService.describeWorkflowExecution({ namespace: client.options.namespace, execution })),
    () => undefined
  )

/** Reserves room for a value in a run's history, or gives the reason why there is no room. */
export const noRoomInHistory = <const What extends keyof typeof bounds.historyWith>(
  link: Link,
  execution: Execution,
  what: What,
  value: unknown
): Effect.Effect<NoRoom<What> | undefined> => {
  const [most, size] = [bounds.historyWith[what], sizeOf(value, unasked[what])]
  if (size <= unasked[what]) return Effect.undefined
  return Effect.map(describe(link, execution), (reply) => {
    const run = reply?.workflowExecutionInfo
    if (!run || run.closeTime) return undefined
    const runId = run.execution!.runId!
    const taken = Math.max(Number(run.historySizeBytes), link.historySizes.get(runId) ?? 0)
    if (taken + size > most) return { _tag: "PayloadTooLarge", what, size, limit: Math.max(0, most - taken) }
    setRecent(link.historySizes, runId, taken + size)
    return undefined
  })
}

/**
 * Reserves room for a checkpoint beside the checkpoints of its run's other attempts, or gives the reason why there is
 * no room.
 */
export const noRoomForCheckpoint = (
  link: Link,
  execution: Required<Execution>,
  activityId: string,
  progress: unknown
): Effect.Effect<NoRoom<"checkpoint"> | undefined> => {
  const [most, size] = [bounds.checkpoints, sizeOf(progress, unasked.checkpoint)]
  const granted = (id: string): number => link.checkpointSizes.get(execution.runId)?.get(id) ?? 0
  if (size <= Math.max(unasked.checkpoint, growth * granted(activityId))) return Effect.undefined
  return Effect.map(describe(link, execution), (reply) => {
    const sizes = new Map(link.checkpointSizes.get(execution.runId))
    const others = (reply?.pendingActivities ?? []).filter((pending) => pending.activityId !== activityId)
    const taken = sumAll(
      others.map((other) =>
        Math.max(other.heartbeatDetails?.payloads?.[0]?.data?.length ?? 0, granted(other.activityId!))
      )
    )
    if (taken + size > most)
      return { _tag: "PayloadTooLarge", what: "checkpoint", size, limit: Math.max(0, most - taken) }
    setRecent(link.checkpointSizes, execution.runId, sizes.set(activityId, size))
    return undefined
  })
}
