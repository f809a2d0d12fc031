import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { StoreError } from "../../model/WorkflowError.ts"
import type { Store } from "../store/Store.ts"
import type { Write } from "../store/writes.ts"
import { sizeOf } from "./sizeOf.ts"

/**
 * Tries a write once, and says whether it was accepted. After a failure it may or may not be stored, unless that is
 * permanent. What `onQueued` submits is applied after it. To try again, submit the same object.
 */
export type Submit = (write: Write, onQueued?: () => void) => Effect.Effect<boolean, StoreError>

/** Is told of each write that a store has accepted or refused. */
export type OnAnswer = (write: Write, accepted: boolean) => void

interface Entry {
  readonly write: Write
  readonly resume: (result: Effect.Effect<boolean, StoreError>) => void
}

interface LaneOptions {
  readonly store: Store
  readonly onAnswer: OnAnswer
  /** The writes whose batch has failed. The lane adds to it. */
  readonly failed: WeakSet<Write>
  /** Whether the lane is for those. */
  readonly isForRetries: boolean
}

const maxWrites = 500

/** The most data in a batch. A write that is larger goes alone. */
const maxSize = 8 * 1024 * 1024

/** Takes the next batch off a queue. */
const takeBatch = (queue: Set<Entry>, limit: number): Array<Entry> => {
  const batch: Array<Entry> = []
  let size = 0
  for (const entry of queue) {
    size += sizeOf(entry.write)
    if (batch.length === limit || (size > maxSize && batch.length > 0)) break
    batch.push(entry)
    queue.delete(entry)
  }
  return batch
}

/** Whether the same writes would fail again: the store says so, or they have met a defect. */
const isPermanent = (cause: Cause.Cause<StoreError>): boolean =>
  Cause.hasDies(cause) || Option.exists(Cause.findErrorOption(cause), ({ permanent }) => permanent === true)

/**
 * Group commit. All writes that arrive while a transaction is under way share the next one, so a lone write never
 * waits and a busy process pays for one fsync per batch.
 */
const makeLane = Effect.fnUntraced(function* ({
  failed,
  isForRetries,
  onAnswer,
  store
}: LaneOptions): Effect.fn.Return<Submit, never, Scope.Scope> {
  const queue = new Set<Entry>()
  const hasWork = Latch.makeUnsafe()
  let closed: Effect.Effect<never, StoreError> | undefined
  let underWay: ReadonlyArray<Entry> = []
  let limit = maxWrites

  /** A batch that can never succeed is halved, until only the writes that are to blame fail. */
  const commit = (batch: ReadonlyArray<Entry>): Effect.Effect<void> =>
    Effect.flatMap(Effect.exit(Effect.suspend(() => store.commit(batch.map((entry) => entry.write)))), (exit) => {
      if (Exit.isSuccess(exit)) limit = Math.min(2 * limit, maxWrites)
      else if (!isPermanent(exit.cause)) {
        for (const { write } of batch) failed.add(write)
        if (isForRetries) limit = Math.ceil(batch.length / 8)
      } else if (batch.length > 1) {
        const half = Math.ceil(batch.length / 2)
        return Effect.andThen(commit(batch.slice(0, half)), commit(batch.slice(half)))
      }
      for (const [index, { resume, write }] of batch.entries()) {
        if (Exit.isSuccess(exit)) onAnswer(write, exit.value[index]!)
        resume(Exit.map(exit, (accepted) => accepted[index]!))
      }
      return Effect.void
    })

  const commitNext = Effect.gen(function* () {
    yield* hasWork.await
    yield* Effect.yieldNow
    underWay = takeBatch(queue, limit)
    if (queue.size === 0) hasWork.closeUnsafe()
    if (underWay.length > 0) yield* commit(underWay)
    underWay = []
  })

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = Effect.fail(new StoreError({ message: "The engine's Layer has been closed." }))
      for (const entry of [...underWay, ...queue]) entry.resume(closed)
    })
  )
  yield* Effect.forkScoped(Effect.forever(commitNext, { disableYield: true }))

  return (write, onQueued) =>
    closed ??
    Effect.callback(
      (resume) => {
        const entry = { write, resume }
        queue.add(entry)
        hasWork.openUnsafe()
        onQueued?.()
        // A write whose caller has given up must not be stored when an outage ends, long after that.
        return isForRetries ? Effect.sync(() => queue.delete(entry)) : undefined
      },
      { blockedOn: queue }
    )
})

/**
 * A database server can commit one batch while this process prepares the next, so writes go to it in lanes. Those of one
 * run share a lane, and keep their order.
 *
 * A write whose batch has failed may be what made it fail or time out. It is tried again in a lane apart, where it holds
 * up no new write. Batches there shrink with each failure, until the culprit is alone, and grow with each success.
 */
export const makeJournal = Effect.fnUntraced(function* (
  store: Store,
  onAnswer: OnAnswer
): Effect.fn.Return<Submit, never, Scope.Scope> {
  const failed = new WeakSet<Write>()
  const lanes = yield* Effect.replicateEffect(makeLane({ store, onAnswer, failed, isForRetries: false }), store.lanes)
  const retries = yield* makeLane({ store, onAnswer, failed, isForRetries: true })
  return (write, onQueued) => {
    const key = write._tag === "CreateRun" ? write.run.key : "key" in write ? write.key : "0"
    const lane = lanes[Number.parseInt(key.slice(-2), 16) % lanes.length]!
    return Effect.suspend(() => (failed.has(write) ? retries : lane)(write, onQueued))
  }
})
