// A run whose signals are waiting before its body starts.
import { Effect, Schema } from "effect"
import { Activity, Signal, Workflow } from "effect-pulse"
import { toInboxMessage } from "../../src/runtime/engine/store/inbox.ts"

export const [Item, Close] = [Signal.make("Item", Schema.Int), Signal.make("Close")]
export const Flow = Workflow.make("Flow", { payload: Schema.Int, success: Schema.Int })
export const Work = Activity.make("Work")
export const work = Work.implement(() => Effect.sleep(10))
export const upTo = (count) => Array.from({ length: count }, (_, index) => index)

/** Starts a run with no worker, and puts items straight into its inbox. */
export const withBacklog = Effect.fnUntraced(function* (store, count, signalKeyFor = String) {
  const run = yield* Flow.start(0, { id: "run" })
  const { key, startedAt: at } = yield* store.runById("run")
  const toPost = (value) => ({
    _tag: "Post",
    key,
    at,
    ...toInboxMessage({ signal: "Item", value, key: signalKeyFor(value) }, at)
  })
  yield* store.commit(upTo(count).map(toPost))
  return run
})
