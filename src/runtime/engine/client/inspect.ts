import * as Effect from "effect/Effect"
import { nameProblem } from "../../../internal/checks.ts"
import { storable } from "../../../internal/text.ts"
import { withLastFailure } from "../../contract/failures.ts"
import type { RunSummary } from "../../contract/views.ts"
import type { Event, EventOf } from "../../model/history.ts"
import { decoding, read, readToShow, unreadable } from "../../model/messages.ts"
import { WorkflowError } from "../../model/WorkflowError.ts"
import { fromFailureRow } from "../store/failures.ts"
import { pageBytes, type RunRow } from "../store/Store.ts"
import { brieflyFor, persistently } from "./calls.ts"
import { forRun } from "./Recovery.ts"
import type { Services } from "./services.ts"
import { readOutline } from "./outline.ts"
import { checkpointsOf, messagesOf } from "./waiting.ts"

/** The run that has this id now. */
export const findRun = Effect.fnUntraced(function* (id: string): Effect.fn.Return<RunRow, WorkflowError, Services> {
  // The id of a replaced run has a suffix, which may take it past the limit on names.
  const isPossible = nameProblem(id.slice(0, 1000)) === undefined && storable(id) === id
  const run = isPossible ? yield* brieflyFor(id, (store) => store.runById(id)) : undefined
  return run ?? (yield* new WorkflowError({ id, reason: { _tag: "NotFound" } }))
})

/** Reads a run's row again, retrying through any outage. It fails if the run has been purged. */
export const reread = ({ id, key }: Pick<RunRow, "id" | "key">): Effect.Effect<RunRow, WorkflowError, Services> =>
  Effect.flatMap(
    persistently((store) => store.runsByKey([key])),
    ([run]) => (run ? Effect.succeed(run) : new WorkflowError({ id, reason: { _tag: "NotFound" } }))
  )

/** A run's stored events from position `from` up to `before`. With `readToShow` they need no encryption key. */
export const eventsOf = (
  { id, key }: RunRow,
  from = 0,
  before?: number,
  { event } = read
): Effect.Effect<Array<Event>, WorkflowError, Services> =>
  Effect.flatMap(
    brieflyFor(id, (store) => store.history(key, from, before)),
    (stored) => decoding(id, () => stored.map(event))
  )

/**
 * A run's stored events. A large history lacks the values of its steps, and without the encryption key all values are
 * missing.
 */
export const outlineOf = ({ id, key }: RunRow): Effect.Effect<Array<Event>, WorkflowError, Services> =>
  readOutline(
    (from) => brieflyFor(id, (store) => store.history(key, from, Infinity, pageBytes)),
    Infinity,
    readToShow
  ).pipe(
    Effect.map(({ events }) => events),
    Effect.catchDefect((defect) => unreadable(id, defect))
  )

/** A run's first event, unless it has been purged. */
export const startOf = (
  run: RunRow,
  readers = read
): Effect.Effect<EventOf<"RunStarted"> | undefined, WorkflowError, Services> =>
  Effect.map(eventsOf(run, 0, 1, readers), ([first]) => (first?._tag === "RunStarted" ? first : undefined))

/** Fails with `NotFound` if a read of a whole history is empty, which means that the run has just been purged. */
export const unlessPurged = (
  { id }: RunRow,
  read: Effect.Effect<Array<Event>, WorkflowError, Services>
): Effect.Effect<Array<Event>, WorkflowError, Services> =>
  Effect.filterOrFail(
    read,
    ({ length }) => length > 0,
    () => new WorkflowError({ id, reason: { _tag: "NotFound" } })
  )

/**
 * Appends a run's end to its events. Read the row before the events: if the row says "ended", the history is complete.
 */
export const withEnd = (
  run: RunRow,
  events: Array<Event>,
  { outcome } = readToShow
): Effect.Effect<Array<Event>, WorkflowError> =>
  run.endedAt === null
    ? Effect.succeed(events)
    : decoding(run.id, () => [...events, { _tag: "RunEnded", at: run.endedAt!, outcome: outcome(run.detail!) }])

/** A run as a listing shows it. */
export const summary = ({
  endedAt,
  failure,
  id,
  inLine,
  isDismissed,
  job,
  key,
  parent,
  startedAt,
  status,
  taskList,
  workflow
}: RunRow): RunSummary => ({
  id,
  key,
  workflow,
  ...(job && { job }),
  taskList,
  status,
  startedAt,
  endedAt: endedAt ?? undefined,
  ...(failure && withLastFailure(status, fromFailureRow(failure))),
  ...(isDismissed && { dismissed: true }),
  ...(inLine && !inLine.debounced && { line: { name: inLine.line, isChild: parent !== null } })
})

/** A run's whole history. */
const historyOf = (run: RunRow, readers: typeof read): Effect.Effect<Array<Event>, WorkflowError, Services> =>
  Effect.flatMap(unlessPurged(run, eventsOf(run, 0, undefined, readers)), (events) => withEnd(run, events, readers))

/** A run's history. It needs neither the run's code nor its encryption key. */
export const history = (id: string): Effect.Effect<Array<Event>, WorkflowError, Services> =>
  Effect.flatMap(findRun(id), (run) => historyOf(run, readToShow))

/** A run's history with its values, its inbox and its checkpoints, for a replay. */
export const exportHistory = Effect.fnUntraced(function* (id: string) {
  const run = yield* findRun(id)
  const { key, taskList, workflow } = run
  // A message moves from the inbox to the history, so the inbox is read first. A message that is in both is ignored
  // once.
  const waiting = Effect.all([messagesOf(key), checkpointsOf(key)])
  const [inbox, checkpoints] =
    run.endedAt === null ? yield* Effect.catchDefect(forRun(id, waiting), (defect) => unreadable(id, defect)) : [[], []]
  return {
    format: 1 as const,
    id,
    key,
    workflow,
    taskList,
    events: yield* historyOf(run, read),
    ...(inbox.length > 0 && { inbox }),
    ...(checkpoints.length > 0 && { checkpoints })
  }
})
