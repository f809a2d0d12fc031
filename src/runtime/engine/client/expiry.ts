// Decides what happens to a run whose deadline has passed, and records what the run was waiting for.
import * as Effect from "effect/Effect"
import { changedAt, graceLeft, type GraceReader } from "../../contract/grace.ts"
import { orphaned } from "../../decider/outcome.ts"
import { rulesOf } from "../../model/formats/rules.ts"
import type { Event, Outcome } from "../../model/history.ts"
import { handlerOf } from "../../model/job.ts"
import { type Message, readToShow } from "../../model/messages.ts"
import { lastResumedAt, terminatedAfterGrace, timeoutGrace } from "../../model/runTimeout.ts"
import { withoutSecrets } from "../../model/sealed.ts"
import { isInForce } from "../store/pauses.ts"
import { pageBytes, type RunRow, type TaskRow } from "../store/Store.ts"
import type { EndRun, Post } from "../store/writes.ts"
import { persistently, storeNow } from "./calls.ts"
import type { Services } from "./services.ts"
import { StoreTime } from "./StoreTime.ts"
import { describe } from "./describe.ts"
import { abort } from "./endings.ts"
import { findRun } from "./inspect.ts"
import { readOutline } from "./outline.ts"
import { queueOf, type QueueSnapshot } from "./queueSnapshot.ts"

type Aborted = Extract<Outcome, { _tag: "Aborted" }>
type Waiting = NonNullable<Aborted["waiting"]>[number]

/** How many of a run's open attempts are recorded when it times out. */
const mostWaiting = 100

const stateOf = (task: TaskRow, snapshot: QueueSnapshot): Effect.Effect<Waiting, never, Services> => {
  if (task.claim === null) return Effect.map(queueOf(task, snapshot), (queue) => ({ task: task.id, queue }))
  const beats = Effect.try(() => {
    const { at, beats } = readToShow.progress(task.progress ?? "")
    return { beats, lastBeatAt: at }
  })
  return Effect.map(
    Effect.orElseSucceed(beats, () => ({})),
    (heard) => ({ task: task.id, startedAt: task.startedAt!, ...heard })
  )
}

/** What a run is waiting for. */
const factsOf = Effect.fnUntraced(function* (
  run: RunRow,
  snapshot: QueueSnapshot,
  hasBegun: boolean
): Effect.fn.Return<Pick<Aborted, "waiting" | "parked">, never, Services> {
  const now = yield* storeNow
  const tasks = (yield* persistently((store) => store.tasksOf(run.key))).filter(
    (task) => task.dueAt <= now && !task.cancelled
  )
  const attempts = yield* Effect.forEach(tasks.slice(0, mostWaiting), (task) => stateOf(task, snapshot))
  const { kind, name } = handlerOf(run)
  const queue = yield* snapshot(run.taskList, kind, name, { deadline: run.deadline })
  return {
    waiting: queue.capable === 0 || (!hasBegun && run.status !== "parked") ? [{ queue }, ...attempts] : attempts,
    ...(run.status === "parked" && { parked: withoutSecrets(run.detail!) })
  }
})

/** A run's events, or none if they cannot be read. */
const eventsOf = ({ key }: RunRow): Effect.Effect<ReadonlyArray<Event>, never, Services> =>
  readOutline(
    (from) => persistently((store) => store.history(key, from, Infinity, pageBytes)),
    Infinity,
    readToShow
  ).pipe(
    Effect.map(({ events }) => events),
    Effect.catchDefect(() => Effect.succeed([]))
  )

/**
 * How much of a run's grace is left, allowing for pauses. It reads no run unless a pause is in force or has just ended.
 */
const graceAfterPauses = Effect.fnUntraced(function* ({ id }: RunRow, now: number) {
  const all = yield* persistently((store) => store.pauses())
  const recent = all.filter((pause) => isInForce(pause) || changedAt(pause) > now - timeoutGrace)
  if (recent.length === 0) return 0
  const reader: GraceReader<Services> = {
    describe,
    history: (member) => Effect.flatMap(findRun(member), eventsOf),
    pauses: (list) => Effect.succeed(recent.filter(({ taskList }) => taskList === list))
  }
  return yield* graceLeft(reader, id, now)
})

/**
 * The write for a run whose deadline has passed. The first deadline cancels the body, and moves the deadline to the end
 * of the grace. The second deadline ends the run, unless pauses move it again. A run whose body has not begun has
 * nothing to undo, and ends at the first deadline.
 */
export const expire = Effect.fnUntraced(function* (
  run: RunRow,
  snapshot: QueueSnapshot
): Effect.fn.Return<EndRun | Post, never, Services> {
  const [deadline, time] = [run.deadline!, yield* StoreTime]
  const endWith = (outcome: Outcome, checks?: Pick<EndRun, "events">): Effect.Effect<EndRun, never, Services> =>
    Effect.map(
      persistently((store) => abort(store, time, run, outcome)),
      (write) => ({ ...write, deadline, ...checks })
    )
  if (run.isOrphaned) return yield* endWith(orphaned)

  const events = yield* eventsOf(run)
  const started = events.find((event) => event._tag === "RunStarted")
  const timeout = started?.timeout ?? deadline - run.startedAt
  const facts = yield* factsOf(run, snapshot, events.length !== 1)
  const timedOut: Outcome = { _tag: "Aborted", reason: { _tag: "TimedOut", timeout }, ...facts }
  if (started === undefined || !rulesOf(started).cancelsOnTimeout) return yield* endWith(timedOut)
  const countedFrom = Math.max(lastResumedAt(events) ?? started.startAt ?? started.at, run.inLine?.dueAt ?? 0)
  const [at, hasHadGrace] = [yield* storeNow, deadline > countedFrom + timeout + timeoutGrace / 2]
  const grace = hasHadGrace ? yield* graceAfterPauses(run, at) : timeoutGrace
  if (grace === 0) return yield* endWith({ ...terminatedAfterGrace(timeout), ...facts })
  if (events.length === 1) return yield* endWith(timedOut, { events: 1 })

  // The message is dated at the deadline, so that it goes before any timer that was due later. A body ignores a repeat.
  const message = JSON.stringify({ _tag: "Cancel", at: deadline, timedOut } satisfies Message)
  return {
    _tag: "Post",
    kind: hasHadGrace ? undefined : "operator",
    key: run.key,
    at,
    message,
    deadline: { from: deadline, to: at + grace }
  }
})
