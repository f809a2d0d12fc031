// Stores the batches that an attempt writes to its run's feeds.
import * as Effect from "effect/Effect"
import { feedFull, type NewBatch } from "../../model/feed.ts"
import type { Report, TaskSpec } from "../../model/messages.ts"
import { persistently, submitPersistently } from "../client/calls.ts"
import type { Services } from "../client/services.ts"
import { feedLimit } from "../store/feeds.ts"
import type { TaskRow } from "../store/Store.ts"
import { unstorable } from "./tasks.ts"

/**
 * How an attempt ends after its batch was refused. Either the run's feeds are full, or the worker has lost the task.
 */
const whyRefused = Effect.fnUntraced(function* (
  key: string,
  batch: NewBatch
): Effect.fn.Return<Report["end"], never, Services> {
  const count = (yield* persistently((store) => store.progressions([key]))).get(key)?.feedBatches
  const [last] = count ? yield* persistently((store) => store.feedBatches(key, count - 1, 0)) : []
  const size = (last?.bytes ?? 0) + batch.bytes
  return size > feedLimit ? { _tag: "Failed", cause: feedFull(size, feedLimit) } : { _tag: "Interrupted" }
})

/** `FeedSink.appendToFeed` for a task that is stored. */
export const appendToFeed = (
  { claim, id, run: key }: TaskRow,
  { call: step, number: attempt }: TaskSpec,
  batch: NewBatch
): Effect.Effect<Report["end"] | undefined, never, Services> =>
  Effect.matchEffect(
    submitPersistently({ _tag: "AppendToFeed", key, id, token: claim!.token, step, attempt, ...batch }),
    {
      onSuccess: (isStored) => (isStored ? Effect.undefined : whyRefused(key, batch)),
      onFailure: (error) => Effect.succeed(unstorable("feed values", error))
    }
  )
