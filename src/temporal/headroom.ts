// Temporal takes a signal, a result or a checkpoint that is too much for its run, and then terminates that run. The run
// cannot prevent this, so whoever sends a large value asks first. Temporal's figures lack what is still under way, so a
// link adds what it has sent itself.
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import { setRecent } from "../internal/recent.ts"
import { byteSize } from "../internal/text.ts"
import type { Link } from "./link.ts"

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
 * In bytes: up to what size a value goes unasked, and how far it may fill a history of 50 MiB. A body is cancelled at
 * 40 MB. Signals are refused well before that, so that it can catch up, and results only after it.
 */
const historyRoom = {
  signal: { unasked: 1000, most: 32_000_000 },
  result: { unasked: 64_000, most: 44_000_000 }
}

/** The same for the checkpoints of a run's open attempts, which are part of its mutable state of at most 8 MiB. */
const checkpointRoom = { unasked: 2000, most: 4_000_000 }

/** A checkpoint is asked about again once it has grown by this factor. */
const growth = 1.25

const sizeOf = (value: unknown, unasked: number): number => byteSize(JSON.stringify(value) ?? "", unasked)

/** If Temporal cannot say, the value goes unasked: sending it will meet the same trouble. */
const describe = ({ call, client }: Link, execution: Execution) =>
  Effect.orElseSucceed(
    call(() => client.workflowService.describeWorkflowExecution({ namespace: client.options.namespace, execution })),
    () => undefined
  )

/** Takes room for a value in a run's history, or gives the reason why there is none. */
export const noRoomInHistory = <const What extends keyof typeof historyRoom>(
  link: Link,
  execution: Execution,
  what: What,
  value: unknown
): Effect.Effect<NoRoom<What> | undefined> => {
  const { most, unasked } = historyRoom[what]
  const size = sizeOf(value, unasked)
  if (size <= unasked) return Effect.undefined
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
  const { most, unasked } = checkpointRoom
  const size = sizeOf(progress, unasked)
  const granted = (id: string): number => link.checkpointSizes.get(execution.runId)?.get(id) ?? 0
  if (size <= Math.max(unasked, growth * granted(activityId))) return Effect.undefined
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
