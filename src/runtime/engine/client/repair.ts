import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { ResumeRequest } from "../../contract/service.ts"
import { resumePoint } from "../../decider/resumePoint.ts"
import { type Event, positioned } from "../../model/history.ts"
import { decoding, type Message, read } from "../../model/messages.ts"
import { fileRunOf } from "../../model/ownRuns.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import type { RunRow } from "../store/Store.ts"
import type { Reopening } from "../store/writes.ts"
import { brieflyFor, storeNow, submitFor } from "./calls.ts"
import type { Services } from "./services.ts"
import { eventsOf, findRun } from "./inspect.ts"
import { whyNotAlone } from "./loneChild.ts"
import { isChildOf } from "./starting.ts"

const refuse = (id: string, message: string): WorkflowError =>
  new WorkflowError({ id, reason: { _tag: "NotResumable", message } })

/** The reopening of a run, before those of the descendants that go on with it. The operator has asked for `askedId`. */
const plan = Effect.fnUntraced(function* (
  run: RunRow,
  request: ResumeRequest,
  askedId: string,
  isChild: boolean
): Effect.fn.Return<Array<Reopening>, WorkflowError, Services> {
  const { id, key, status } = run
  if (status !== "failed" && !(isChild && status === "cancelled"))
    return yield* refuse(id, `its status is ${status}, and only a failed run can be.`)
  const history = yield* eventsOf(run)
  if (history.length === 0) return yield* refuse(id, "it has been purged.")
  const outcome = yield* decoding(id, () => read.outcome(run.detail!))
  const started = history.find((event) => event._tag === "RunStarted")
  const link = run.parent
  if (link?.attached && !isChild) {
    const [parent] = yield* brieflyFor(id, (store) => store.runsByKey([link.key]))
    const refusal = whyNotAlone(id, parent, outcome, request.fromStep)
    if (refusal !== undefined) return yield* refuse(id, refusal)
  }
  const point = resumePoint(history, outcome, isChild, request, id === askedId)
  if (Result.isFailure(point)) return yield* refuse(id, point.failure)
  const {
    children,
    from: [from, failure]
  } = point.success

  const writes: Array<Reopening> = []
  for (const { requested, task } of children) {
    const child = yield* brieflyFor(id, (store) => store.runById(requested.id))
    if (child === undefined)
      return yield* refuse(
        id,
        `its child "${requested.id}" has been purged, so nothing says which of its steps have run.`
      )
    if (child.endedAt === null || child.status === "succeeded" || !isChildOf(child, { key, task })) continue
    const own = Effect.catchReason(
      plan(child, request, askedId, true),
      "WorkflowError",
      "NotResumable",
      ({ message }) => refuse(id, `its child "${child.id}" cannot be: ${message}`)
    )
    writes.push(...(yield* own))
  }
  const at = yield* storeNow
  const event: Event = {
    _tag: "Resumed",
    at,
    from,
    paused: Math.max(0, at - failure.at),
    outcome,
    ...(request.policy && { policy: request.policy })
  }
  const deadline = started?.timeout === undefined ? null : at + started.timeout
  return [
    {
      key,
      id,
      outcome: run.detail!,
      position: positioned(history).at(-1)![0] + 1,
      event: JSON.stringify(event),
      deadline
    },
    ...writes
  ]
})

/** The store checks that all is still as it was read. If it is not, the run is read again. */
export const resume = Effect.fnUntraced(function* (
  id: string,
  request: ResumeRequest
): Effect.fn.Return<void, WorkflowError, Services> {
  let run: RunRow | undefined = yield* findRun(id)
  // The parent of a watched file's run only puts the file away, so whoever resumes the one means both.
  const link = run.parent
  const [parent] = link?.attached ? yield* brieflyFor(id, (store) => store.runsByKey([link.key])) : []
  if (parent?.status === "failed" && fileRunOf(parent) === id) run = parent
  const { key } = run
  while (run !== undefined) {
    if (run.id.endsWith(`~${key}`)) return yield* refuse(id, "a new run has taken its place.")
    const [root, ...descendants] = yield* plan(run, request, id, false)
    if (yield* submitFor(id, { _tag: "ReopenRun", ...root!, at: yield* storeNow, descendants })) return
    run = (yield* brieflyFor(id, (store) => store.runsByKey([key])))[0]
  }
  return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
})

/** Has a run skip the backoffs that it waits in, and gives a parked run another try. */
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
