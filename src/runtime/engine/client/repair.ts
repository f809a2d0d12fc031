import * as Effect from "effect/Effect"
import type { Message } from "../../model/messages.ts"
import type { WorkflowError } from "../../model/WorkflowError.ts"
import { brieflyFor, storeNow, submitFor } from "./calls.ts"
import type { Services } from "./services.ts"
import { findRun } from "./inspect.ts"

/** Makes a run skip its current backoffs, and gives a parked run another try. */
export const retryNow = Effect.fnUntraced(function* (id: string): Effect.fn.Return<boolean, WorkflowError, Services> {
  const { key, status } = yield* findRun(id)
  const tasks = yield* brieflyFor(id, (store) => store.tasksOf(key))
  const at = yield* storeNow
  if (status !== "parked" && !tasks.some((task) => task.dueAt > at && !task.cancelled)) return false
  const message = JSON.stringify({ _tag: "RetryNow", at } satisfies Message)
  return yield* submitFor(id, { _tag: "Post", kind: "operator", key, at, message })
})

/** Lets a parked run go on without a signal that does not fit its Schema. */
export const discardSignal = Effect.fnUntraced(function* (
  id: string,
  reference: string
): Effect.fn.Return<boolean, WorkflowError, Services> {
  const { key, status } = yield* findRun(id)
  if (status !== "parked") return false
  const at = yield* storeNow
  const message = JSON.stringify({ _tag: "DiscardSignal", at, reference } satisfies Message)
  return yield* submitFor(id, { _tag: "Post", key, at, message })
})
