// Temporal's listings learn of a start or an ending some time after it has been acknowledged, and Temporal does not
// report the lag.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { Link } from "../connection/link.ts"
import { literal } from "./query.ts"
import { recordQueue } from "../protocol/records.ts"

const type = "pulse/probe"

/** Each of a cluster's shards has a lag of its own, and each probe's id falls on a random shard. */
const probes = 8

const tooLate = new StoreError({
  message:
    "Temporal's listings are over a minute behind, so this would miss runs. Nothing has been changed. Check its visibility store, and try again."
})

/** Waits until listings show what has been acknowledged so far. It starts some records, and waits twice as long as they take to be listed. */
export const awaitListings = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<void, StoreError> {
  const [records, began] = [link.plain.workflow, Date.now()]
  const ids = Array.from({ length: probes }, () => `${type}:${crypto.randomUUID()}`)
  const start = (workflowId: string): Promise<unknown> =>
    records.start(type, { workflowId, taskQueue: recordQueue, workflowExecutionTimeout: "1 second" })
  yield* link.call(() => Promise.all(ids.map(start)))
  yield* link
    .call(() => records.count(`WorkflowId IN (${ids.map(literal).join(", ")})`))
    .pipe(
      Effect.repeat({ until: ({ count }) => count >= probes, schedule: Schedule.spaced("250 millis") }),
      Effect.timeoutOrElse({ duration: "1 minute", orElse: () => tooLate })
    )
  yield* Effect.sleep(Date.now() - began)
})
