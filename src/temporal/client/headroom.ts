// Temporal takes a signal, a result or a checkpoint that is too much for its run, and then terminates that run. The run
// cannot prevent this, so whoever sends a large value asks first. Temporal's figures lack what is still under way, so a
// link adds what it has sent itself.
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

/** In bytes: up to what size a value goes unasked. A run may have 10,000 signals and 2,000 open attempts. */
const unasked = { signal: 1000, result: 64_000, checkpoint: 2000 }

/** A checkpoint is asked about again once it has grown by this factor. */
const growth = 1.25

const sizeOf = (value: unknown, limit: number): number => byteSize(JSON.stringify(value), limit)

/** If Temporal cannot say, the value goes unasked: sending it will meet the same trouble. */
const describe = ({ call, client }: Link, execution: Execution) =>
  Effect.orElseSucceed(
    call(() => client.workflowService.describeWorkflowExecution({ namespace: client.options.namespace, execution })),
    () => undefined
  )

/** Takes room for a value in a run's history, or gives the reason why there is none. */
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

/** Takes room for a checkpoint beside those of its run's other attempts, or gives the reason why there is none. */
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
