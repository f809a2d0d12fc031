import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { StoreError } from "../../model/WorkflowError.ts"
import type { Store } from "../store/Store.ts"
import type { Write } from "../store/writes.ts"

/** Tries a write once, and says whether it was accepted. After a failure it may or may not be stored. What `onQueued`
 * submits is applied after it. */
export type Submit = (write: Write, onQueued?: () => void) => Effect.Effect<boolean, StoreError>

interface Entry {
  readonly write: Write
  readonly resume: (result: Effect.Effect<boolean, StoreError>) => void
}

const batchLimit = 500

/**
 * Group commit. All writes that arrive while a transaction is under way share the next one, so a lone write never
 * waits and a busy process pays for one fsync per batch.
 */
const makeLane = Effect.fnUntraced(function* (
  store: Store,
  onAccepted: (write: Write) => void
): Effect.fn.Return<Submit, never, Scope.Scope> {
  const queue: Array<Entry> = []
  const hasWork = Latch.makeUnsafe()
  let closed: Effect.Effect<never, StoreError> | undefined
  let batch: Array<Entry> = []

  const commitNext = Effect.gen(function* () {
    yield* hasWork.await
    yield* Effect.yieldNow
    batch = queue.splice(0, batchLimit)
    if (queue.length === 0) hasWork.closeUnsafe()
    const exit = yield* Effect.exit(store.commit(batch.map((entry) => entry.write)))
    for (const [index, { resume, write }] of batch.splice(0).entries()) {
      if (Exit.isSuccess(exit) && exit.value[index]) onAccepted(write)
      resume(Exit.map(exit, (accepted) => accepted[index]!))
    }
  })

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = Effect.fail(new StoreError({ message: "The engine's Layer has been closed." }))
      for (const entry of [...batch, ...queue]) entry.resume(closed)
    })
  )
  yield* Effect.forkScoped(Effect.forever(commitNext, { disableYield: true }))

  return (write, onQueued) =>
    closed ??
    Effect.callback(
      (resume) => {
        queue.push({ write, resume })
        hasWork.openUnsafe()
        onQueued?.()
      },
      { blockedOn: queue }
    )
})

/**
 * A database server can commit one batch while this process prepares the next, so writes go to it in lanes. Those of one
 * run share a lane, and keep their order.
 */
export const makeJournal = Effect.fnUntraced(function* (
  store: Store,
  onAccepted: (write: Write) => void
): Effect.fn.Return<Submit, never, Scope.Scope> {
  const lanes = yield* Effect.replicateEffect(makeLane(store, onAccepted), store.lanes)
  return (write, onQueued) => {
    const key = write._tag === "CreateRun" ? write.run.key : "key" in write ? write.key : "0"
    return lanes[Number.parseInt(key.slice(-2), 16) % lanes.length]!(write, onQueued)
  }
})
