import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { StoreError } from "../../model/WorkflowError.ts"
import { Store } from "../store/Store.ts"
import type { Write } from "../store/writes.ts"
import { sizeOf } from "./sizeOf.ts"

/**
 * Tries a write once, and returns whether it was accepted. After a failure that is not permanent, the write may or may
 * not be stored. A write that `onQueued` submits is applied after this write. To try again, submit the same object, or
 * for a start a copy with `isRepeat`.
 */
export type Submit = (write: Write, onQueued?: () => void) => Effect.Effect<boolean, StoreError>

/** The outcome of one try of a write. */
export type WriteResult = Exit.Exit<boolean, StoreError>

/** Whether a try has stored its write. */
export const isAccepted = (result: WriteResult): boolean => Exit.isSuccess(result) && result.value

/** `Submit` for one or more writes, with one fiber for all. */
export type SubmitAll = (writes: ReadonlyArray<Write>) => Effect.Effect<ReadonlyArray<WriteResult>>

/** Where a process hands in its writes. */
export interface JournalService {
  readonly submit: Submit
  readonly submitAll: SubmitAll
  /** How many batches the store has answered. */
  readonly answers: () => number
}

/** A write that waits for its answer. starting.ts says why this is a class and not a literal. */
class PendingWrite {
  readonly write: Write
  /** Whether the write has a fiber of its own, which goes on as soon as this write is stored. */
  readonly hasOwnFiber: boolean
  readonly resume: (result: WriteResult) => void

  constructor(write: Write, hasOwnFiber: boolean, resume: (result: WriteResult) => void) {
    this.write = write
    this.hasOwnFiber = hasOwnFiber
    this.resume = resume
  }
}

interface LaneOptions {
  readonly store: Store
  readonly onAnswer: () => void
  /** Called with each write whose batch has failed. */
  readonly onFailed: (write: Write) => void
  /** Whether the lane is for writes that have failed before. */
  readonly isForRetries: boolean
}

/** Where writes wait for their batch. */
interface Lane {
  readonly add: (pending: PendingWrite) => void
  readonly remove: (pendingWrites: ReadonlyArray<PendingWrite>) => void
}

/** The most writes in one transaction. The rest follow in the next. */
const maxWrites = 500

/** The most bytes in a batch. A larger write goes alone. */
const maxSize = 8 * 1024 * 1024

/** A transaction has a fixed cost, so a second transaction runs in parallel only for at least this many writes. */
const minParallelBatch = 16

/** Writes with the same result must keep their order: the writes of one run, and the starts of one line. */
const orderKeyOf = (write: Write): string =>
  write._tag === "CreateRun" ? (write.run.inLine?.line ?? write.run.key) : "key" in write ? write.key : ""

/**
 * Splits a queue into the next batch and the rest. A write does not overtake an earlier write of its run that is under
 * way.
 */
const split = (
  queue: ReadonlyArray<PendingWrite>,
  limit: number,
  underWay: ReadonlyArray<ReadonlyArray<PendingWrite>>
): readonly [batch: Array<PendingWrite>, rest: Array<PendingWrite>] => {
  const [batch, rest] = [new Array<PendingWrite>(), new Array<PendingWrite>()]
  const busy = new Set(underWay.flat().map(({ write }) => orderKeyOf(write)))
  let [size, next] = [0, 0]
  for (; next < queue.length && batch.length < limit; next++) {
    const pending = queue[next]!
    if (busy.size > 0 && busy.has(orderKeyOf(pending.write))) rest.push(pending)
    else if ((size += sizeOf(pending.write)) <= maxSize || batch.length === 0) batch.push(pending)
    else break
  }
  return [batch, rest.concat(queue.slice(next))]
}

/** Whether the same writes would fail again: the store says so, or they have caused a defect. */
const isPermanent = (cause: Cause.Cause<StoreError>): boolean =>
  Cause.hasDies(cause) || Option.exists(Cause.findErrorOption(cause), ({ permanent }) => permanent === true)

/**
 * Group commit. All writes that arrive while a transaction is under way share the next one, so a lone write never
 * waits and a busy process pays for one fsync per batch. A server or a thread can commit one batch while this process
 * prepares the next, so the writes of many fibers go to it in parts.
 */
const makeLane = Effect.fnUntraced(function* ({
  isForRetries,
  onAnswer,
  onFailed,
  store
}: LaneOptions): Effect.fn.Return<Lane, never, Scope.Scope> {
  const atOnce = isForRetries ? 1 : store.commitsAtOnce
  const hasWork = Latch.makeUnsafe()
  let queue: Array<PendingWrite> = []
  let underWay: ReadonlyArray<ReadonlyArray<PendingWrite>> = []
  let closed: Exit.Exit<never, StoreError> | undefined
  let limit = maxWrites

  /** A batch that can never succeed is halved, until only the faulty writes fail. */
  const commit = (batch: ReadonlyArray<PendingWrite>): Effect.Effect<void> =>
    Effect.flatMap(Effect.exit(Effect.suspend(() => store.commit(batch.map((pending) => pending.write)))), (exit) => {
      if (Exit.isSuccess(exit)) limit = Math.min(2 * limit, maxWrites)
      else if (!isPermanent(exit.cause)) {
        for (const { write } of batch) onFailed(write)
        if (isForRetries) limit = Math.ceil(batch.length / 8)
      } else if (batch.length > 1) {
        const half = Math.ceil(batch.length / 2)
        return Effect.andThen(commit(batch.slice(0, half)), commit(batch.slice(half)))
      }
      if (Exit.isSuccess(exit)) onAnswer()
      batch.forEach(({ resume }, index) => resume(Exit.map(exit, (accepted) => accepted[index]!)))
      return Effect.void
    })

  const takeBatch = (): ReadonlyArray<PendingWrite> => {
    if (underWay.length > 0 && queue.length < minParallelBatch) return []
    const withOwnFiber = Arr.countBy(queue, ({ hasOwnFiber }) => hasOwnFiber)
    const parts = Math.max(1, Math.min(atOnce - underWay.length, Math.floor(withOwnFiber / minParallelBatch)))
    const [batch, rest] = split(queue, Math.min(limit, Math.ceil(queue.length / parts)), underWay)
    queue = rest
    return batch
  }

  const commitNext = Effect.suspend(() => {
    const batch = takeBatch()
    if (batch.length === 0 || queue.length === 0) hasWork.closeUnsafe()
    if (batch.length === 0) return Effect.void
    underWay = [...underWay, batch]
    return Effect.map(commit(batch), () => {
      underWay = underWay.filter((other) => other !== batch)
      if (queue.length > 0) hasWork.openUnsafe()
    })
  })

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = Exit.fail(new StoreError({ message: "The engine's Layer has been closed." }))
      for (const pending of [...underWay.flat(), ...queue]) pending.resume(closed)
    })
  )
  // Yielding lets more writes join. It is skipped for a parallel batch, which would otherwise miss its chance to
  // overlap.
  const gather = Effect.suspend(() =>
    underWay.length > 0 && queue.length >= minParallelBatch ? Effect.void : Effect.yieldNow
  )
  const whenThereIsWork = Effect.andThen(hasWork.await, Effect.andThen(gather, commitNext))
  yield* Effect.replicateEffect(Effect.forkScoped(Effect.forever(whenThereIsWork, { disableYield: true })), atOnce)

  return {
    add(pending) {
      if (closed) return pending.resume(closed)
      queue.push(pending)
      hasWork.openUnsafe()
    },
    remove: (pendingWrites) => void (queue = queue.filter((other) => !pendingWrites.includes(other)))
  }
})

/**
 * A write whose batch has failed may be the cause of the failure. So it is retried in a separate lane, where it holds
 * up no new write. Batches in that lane shrink with each failure until the culprit is alone, and grow with each
 * success.
 */
export const makeJournal = Effect.fnUntraced(function* (
  store: Store
): Effect.fn.Return<JournalService, never, Scope.Scope> {
  let answers = 0
  const onAnswer = (): void => void answers++
  let failed: WeakSet<Write> | undefined
  const onFailed = (write: Write): void => void (failed ??= new WeakSet()).add(write)
  const fresh = yield* makeLane({ store, onAnswer, onFailed, isForRetries: false })
  const retries = yield* makeLane({ store, onAnswer, onFailed, isForRetries: true })
  const blockedOnFresh = { blockedOn: fresh }
  const laneOf = (write: Write): Lane => (failed?.has(write) || "isRepeat" in write ? retries : fresh)
  const submit: Submit = (write, onQueued) =>
    Effect.callback((resume) => {
      const [pending, lane] = [new PendingWrite(write, true, resume), laneOf(write)]
      lane.add(pending)
      onQueued?.()
      // A retried write is withdrawn if its caller gives up. Otherwise it could be stored much later, when the outage
      // ends.
      return lane === retries ? Effect.sync(() => lane.remove([pending])) : undefined
    }, blockedOnFresh)
  const submitAll: SubmitAll = (writes) =>
    Effect.callback((resume) => {
      const results = Array<WriteResult>(writes.length)
      let left = writes.length
      const pendingWrites = writes.map(
        (write, index) =>
          new PendingWrite(write, false, (result) => {
            results[index] = result
            if (--left === 0) resume(Effect.succeed(results))
          })
      )
      for (const pending of pendingWrites) laneOf(pending.write).add(pending)
      return Effect.sync(() => retries.remove(pendingWrites))
    }, blockedOnFresh)
  return { submit, submitAll, answers: () => answers }
})

/** Gathers this process's writes into batches. */
export class Journal extends Context.Service<Journal, JournalService>()("effect-pulse/Journal") {
  static readonly layer: Layer.Layer<Journal, never, Store> = Layer.effect(Journal, Store.use(makeJournal))
}
