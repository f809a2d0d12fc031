// Resumes a failed run and its descendants, in one write.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { notResumable, planResume, replaced, type ResumePlan, type ResumeReader } from "../../contract/resumePlan.ts"
import type { ResumeRequest } from "../../contract/service.ts"
import { resumePoint } from "../../decider/resumePoint.ts"
import { type Event, type Outcome, positioned, type PositionedEvent } from "../../model/history.ts"
import { decoding, read, unreadable } from "../../model/messages.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { isReplaced } from "../../model/replaced.ts"
import type { RunRow } from "../store/Store.ts"
import type { Reopening } from "../store/writes.ts"
import { brieflyFor, storeNow, submitFor } from "./calls.ts"
import { eventsOf, findRun, startOf } from "./inspect.ts"
import { forRun } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { isChildOf } from "./starting.ts"
import { messagesOf } from "./waiting.ts"
import { unrecordedCancellation } from "./waitingRuns.ts"

interface Point {
  readonly from: PositionedEvent
  readonly children: ReadonlyArray<{ readonly id: string; readonly task: number }>
  readonly outcome: Outcome
  /** The position of the run's next event. */
  readonly position: number
  readonly timeout: number | undefined
}

const runByKey = (id: string, key: string): Effect.Effect<RunRow | undefined, WorkflowError, Services> =>
  Effect.map(
    brieflyFor(id, (store) => store.runsByKey([key])),
    ([run]) => run
  )

const historyOf = Effect.fnUntraced(function* (run: RunRow) {
  const events = yield* eventsOf(run)
  if (events.length === 0) return yield* notResumable(run.id, { message: "it has been purged." })
  return { events, outcome: yield* decoding(run.id, () => read.outcome(run.detail!)) }
})

/** Refuses to resume a child whose parent has not read its failure yet, because the parent may still run a fallback. */
const checkHasHeard = Effect.fnUntraced(function* (parent: RunRow, { id, key }: RunRow) {
  const unread = yield* Effect.catchDefect(forRun(id, messagesOf(parent.key)), (defect) =>
    unreadable(parent.id, defect)
  )
  if (!unread.some((message) => message._tag === "ChildEnded" && message.key === key)) return
  const why = `its parent "${parent.id}" has yet to learn of its failure, and may then do something in its place.`
  return yield* notResumable(id, { message: `${why} Try again once a worker has carried the parent on.` })
})

const reader: ResumeReader<RunRow, Point, Services> = {
  parentOf: Effect.fnUntraced(function* (run) {
    if (run.parent === null || !(run.parent.attached || (yield* startOf(run))?.executed)) return undefined
    const parent = yield* runByKey(run.id, run.parent.key)
    if (parent?.endedAt === null && run.status === "failed") yield* checkHasHeard(parent, run)
    return parent ?? "purged"
  }),
  childOf: ({ id, key }, { id: childId, task }) =>
    Effect.map(
      brieflyFor(id, (store) => store.runById(childId)),
      (child) => (child === undefined ? "purged" : isChildOf(child, { key, task }) ? child : undefined)
    ),
  historyOf,
  pointOf: Effect.fnUntraced(function* (run, question) {
    if (isReplaced(run)) return yield* notResumable(run.id, replaced)
    const { events, outcome } = yield* historyOf(run)
    const from = unrecordedCancellation(run, events)
    const point = from ? Result.succeed({ from, children: [] }) : resumePoint(events, outcome, question)
    if (Result.isFailure(point)) return yield* notResumable(run.id, point.failure)
    return {
      from: point.success.from,
      children: point.success.children.map(({ requested, task }) => ({ id: requested.id, task })),
      outcome,
      position: positioned(events).at(-1)![0] + 1,
      timeout: events.find((event) => event._tag === "RunStarted")?.timeout
    }
  })
}

const toReopening = (
  { point, run }: ResumePlan<RunRow, Point>[number],
  { policy }: ResumeRequest,
  at: number
): Reopening => {
  const [{ outcome, position, timeout }, [from, failure]] = [point, point.from]
  const paused = Math.max(0, at - failure.at)
  const event: Event = { _tag: "Resumed", at, from, paused, outcome, ...(policy && { policy }) }
  const deadline = timeout === undefined ? null : at + timeout
  return { key: run.key, id: run.id, outcome: run.detail!, position, event: JSON.stringify(event), deadline }
}

const plan = Effect.fnUntraced(function* (id: string, request: ResumeRequest) {
  const run = yield* request.key === undefined ? findRun(id) : runByKey(id, request.key)
  if (run === undefined) return yield* new WorkflowError({ id, reason: { _tag: "NotFound" } })
  if (isReplaced(run)) return yield* notResumable(id, replaced)
  return { key: run.key, runs: yield* planResume(reader, run, request) }
})

/** Fails as `resume` would. */
export const checkResume = (id: string, request: ResumeRequest): Effect.Effect<void, WorkflowError, Services> =>
  Effect.asVoid(plan(id, request))

/**
 * Resumes a run. The store checks that no run has changed since it was read. If one has, the resume is planned again.
 */
export const resume = Effect.fnUntraced(function* (
  id: string,
  request: ResumeRequest
): Effect.fn.Return<void, WorkflowError, Services> {
  const { key, runs } = yield* plan(id, request)
  const at = yield* storeNow
  const [root, ...descendants] = runs.map((each) => toReopening(each, request, at))
  if (!(yield* submitFor(id, { _tag: "ReopenRun", ...root!, at, descendants }))) yield* resume(id, { ...request, key })
})
