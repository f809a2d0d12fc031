import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { type Event, positioned } from "../decider/history.ts"
import { type Message, read } from "../decider/messages.ts"
import { resumePoint } from "../decider/resume.ts"
import { WorkflowError } from "../errors/WorkflowError.ts"
import type { Backend } from "./backend.ts"
import { decoding, eventsOf, findRun } from "./lookup.ts"
import type { EngineService, ResumeRequest } from "./service.ts"

/** A child that the run failed by goes first, so that the run finds it going again, or has a reason to refuse. */
const resume = Effect.fnUntraced(function* (
  backend: Backend,
  id: string,
  request: ResumeRequest
): Effect.fn.Return<void, WorkflowError> {
  const { clock, recovery, submit } = backend
  const refuse = (message: string): WorkflowError =>
    new WorkflowError({ id, reason: { _tag: "NotResumable", message } })
  const run = yield* findRun(backend, id)
  if (run.status !== "failed") return yield* refuse(`its status is ${run.status}, and only a failed run can be.`)
  const history = yield* eventsOf(backend, run)
  const outcome = yield* decoding(id, () => read.outcome(run.detail!))
  const point = resumePoint(history, outcome, request.repeatAtMostOnce)
  if (Result.isFailure(point)) return yield* refuse(point.failure)
  const { child, from } = point.success
  if (child !== undefined) {
    const resumeChild = Effect.flatMap(findRun(backend, child), ({ endedAt, status }) =>
      endedAt === null || status === "succeeded" ? Effect.void : resume(backend, child, request)
    )
    yield* Effect.mapError(resumeChild, (error) =>
      error.reason._tag === "StoreFailed" ? error : refuse(`it failed by a child. ${error.message}`)
    )
  }
  const at = clock.currentTimeMillisUnsafe()
  const event: Event = { _tag: "Resumed", at, from, outcome, ...(request.policy && { policy: request.policy }) }
  const timeout = history[0]?._tag === "RunStarted" ? history[0].timeout : undefined
  const write = submit({
    _tag: "ReopenRun",
    key: run.key,
    at,
    position: positioned(history).at(-1)![0] + 1,
    event: JSON.stringify(event),
    deadline: timeout === undefined ? null : at + timeout
  })
  if (!(yield* recovery.requestFor(id, write))) return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
})

const retryNow = Effect.fnUntraced(function* (backend: Backend, id: string): Effect.fn.Return<boolean, WorkflowError> {
  const { clock, recovery, store, submit } = backend
  const { key } = yield* findRun(backend, id)
  const tasks = yield* recovery.requestFor(id, store.tasksOf(key))
  const at = clock.currentTimeMillisUnsafe()
  if (!tasks.some((task) => task.dueAt > at && !task.cancelled)) return false
  const message = JSON.stringify({ _tag: "RetryNow", at } satisfies Message)
  return yield* recovery.requestFor(id, submit({ _tag: "Post", key, at, message }))
})

/** Gets runs going again after an outage. */
export const repair = (backend: Backend): Pick<EngineService, "resume" | "retryNow"> => ({
  resume: (id, request) => resume(backend, id, request),
  retryNow: (id) => retryNow(backend, id)
})
