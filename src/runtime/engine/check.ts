// Checks the live runs of a store against the code of a deploy, a batch at a time. The check writes nothing.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { messageOf } from "../../internal/text.ts"
import {
  type CheckedRun,
  type Deploy,
  missingHandler,
  problemIn,
  type RehearsalOptions,
  rehearsalOptions
} from "../contract/check.ts"
import { encrypts } from "../contract/requests.ts"
import { toWorkerSettings } from "../contract/workerOptions.ts"
import { Execution } from "../decider/Execution.ts"
import { type Rehearsal, rehearse, workWithoutBody } from "../decider/rehearsal.ts"
import { inEffect, stepsAfter } from "../decider/resume.ts"
import { bodyKills } from "../findings/poison.ts"
import { isOpeningEvent, positioned } from "../model/history.ts"
import { handlerOf } from "../model/job.ts"
import { type Message, read } from "../model/messages.ts"
import type { StoreError } from "../model/WorkflowError.ts"
import { briefly, storeNow, syncClock } from "./client/calls.ts"
import { readOutline } from "./client/outline.ts"
import type { Services } from "./client/services.ts"
import { checkpointsOf, messagesOf } from "./client/waiting.ts"
import type { RunSnapshot } from "./store/snapshots.ts"
import { pageBytes, type RunRow } from "./store/Store.ts"
import { loadRun } from "./worker/loadRun.ts"
import { Spinning } from "./worker/Spinning.ts"
import { quarantineAt } from "./worker/Trials.ts"

/** How many runs one read lists, and how many of them are in memory with their histories at a time. */
const [listedAtOnce, loadedAtOnce] = [4000, 200]

/** What the checks of all runs share. */
interface Checker extends Deploy {
  readonly options: RehearsalOptions
  readonly spinning: Spinning
}

type Checking<A> = Effect.Effect<A, StoreError, Services>

const pagesOf =
  ({ events, key }: RunSnapshot) =>
  (from: number): Checking<ReadonlyArray<string>> =>
    briefly((store) => store.history(key, from, events, pageBytes))

const rehearseOwn = Effect.fnUntraced(function* (
  { options: shared, registry, spinning, taskList }: Checker,
  row: RunRow,
  snapshot: RunSnapshot,
  inbox: ReadonlyArray<Message>
): Effect.fn.Return<Rehearsal, StoreError, Services> {
  const options = {
    ...shared,
    code: registry.workflows.get(row.workflow),
    runId: row.id,
    seed: row.key,
    taskList,
    maxBlock: () => spinning.budgetOf({ row, takeovers: 0 })
  }
  const events = snapshot.history?.map(read.event)
  const replay = events ? () => new Execution(options, events) : undefined
  const execution = replay?.() ?? (yield* loadRun(options, snapshot.events, pagesOf(snapshot))).execution
  const rehearsal = rehearse(execution, inbox, yield* storeNow, replay)
  if (rehearsal.hasSpun) spinning.add(row, "")
  return rehearsal
})

/** An outline leaves out large payloads, so the events of the open steps are read whole. */
const historyWithOpenSteps = Effect.fnUntraced(function* (snapshot: RunSnapshot) {
  const { events, omitted } = yield* readOutline(pagesOf(snapshot), snapshot.events)
  const steps = stepsAfter(inEffect(events).events)
  return yield* Effect.forEach(positioned(events), ([position, event]) =>
    omitted.has(position) && isOpeningEvent(event) && steps.isOpen(event.step)
      ? Effect.map(
          briefly((store) => store.history(snapshot.key, position, position + 1)),
          ([text]) => read.event(text!)
        )
      : Effect.succeed(event)
  )
})

/**
 * Checks one run. Returns `undefined` for a run of another task list that has no work on this task list. It dies if the
 * stored data cannot be read.
 */
const checkRun = Effect.fnUntraced(function* (
  checker: Checker,
  row: RunRow,
  snapshot: RunSnapshot
): Effect.fn.Return<CheckedRun | undefined, StoreError, Services> {
  const [{ id, key }, isOwn] = [row, row.taskList === checker.taskList]
  const missing = isOwn ? missingHandler(checker.registry, handlerOf(row)) : undefined
  if (missing !== undefined) return { id, problem: missing }
  const inbox = snapshot.hasMessages ? yield* messagesOf(key) : []
  // A body that kills its workers could end this process too, so it is not run.
  if (isOwn && snapshot.takeovers >= quarantineAt) return { id, problem: bodyKills(snapshot.takeovers) }
  const rehearsal = isOwn
    ? yield* rehearseOwn(checker, row, snapshot, inbox)
    : {
        work: workWithoutBody(
          snapshot.history?.map(read.event) ?? (yield* historyWithOpenSteps(snapshot)),
          inbox,
          checker.options
        )
      }
  if (!isOwn && !rehearsal.work.some(({ taskList }) => taskList === checker.taskList)) return undefined
  const latest = snapshot.hasProgress ? yield* checkpointsOf(key) : []
  return {
    id,
    problem: problemIn(checker, rehearsal, (work) => latest.find(({ task }) => task === work.task)?.checkpoint)
  }
})

/** Reports a run that cannot be read as a problem, because a worker would park it. */
const checkOrExplain = (checker: Checker, row: RunRow, snapshot: RunSnapshot): Checking<CheckedRun | undefined> =>
  Effect.catchDefect(checkRun(checker, row, snapshot), (defect) =>
    Effect.succeed(
      row.taskList === checker.taskList || snapshot.hasTask ? { id: row.id, problem: messageOf(defect) } : undefined
    )
  )

/** How often a run is checked again if it shows a problem but has moved on during the check. */
const mostRechecks = 5

const checkBatch = Effect.fnUntraced(function* (
  checker: Checker,
  rows: ReadonlyArray<RunRow>,
  rechecks = 0
): Effect.fn.Return<Array<CheckedRun>, StoreError, Services> {
  const byKey = new Map(rows.map((row) => [row.key, row]))
  const snapshots = yield* briefly((store) => store.snapshots([...byKey.keys()], checker.taskList))
  const checked = new Map<RunSnapshot, CheckedRun>()
  for (const snapshot of snapshots) {
    const run = yield* checkOrExplain(checker, byKey.get(snapshot.key)!, snapshot)
    if (run !== undefined) checked.set(snapshot, run)
  }
  // Workers go on during the check, so a history that was read in pages, or an inbox, may not match its snapshot.
  const doubtful = rechecks < mostRechecks ? snapshots.filter((snapshot) => checked.get(snapshot)?.problem) : []
  if (doubtful.length === 0) return [...checked.values()]
  const now = yield* briefly((store) => store.progressions(doubtful.map(({ key }) => key)))
  const moved = doubtful.filter(({ events, key }) => now.get(key)?.events !== events)
  for (const snapshot of moved) checked.delete(snapshot)
  const again = moved.map(({ key }) => byKey.get(key)!)
  return [...checked.values(), ...(again.length > 0 ? yield* checkBatch(checker, again, rechecks + 1) : [])]
})

const liveRuns: Stream.Stream<Array<RunRow>, StoreError, Services> = Stream.paginate(
  undefined as string | undefined,
  (keyBelow) =>
    Effect.map(
      briefly((store) => store.listRuns({ statuses: ["running", "parked"], keyBelow, limit: listedAtOnce })),
      (rows) =>
        [
          Arr.chunksOf(rows, loadedAtOnce),
          rows.length < listedAtOnce ? Option.none() : Option.some(rows.at(-1)!.key)
        ] as const
    )
)

/** Checks each live run that is on a task list or has work there, newest first. */
export const check = (deploy: Deploy): Stream.Stream<CheckedRun, StoreError, Services> =>
  Stream.unwrap(
    Effect.gen(function* () {
      yield* syncClock
      const options = yield* rehearsalOptions(encrypts(yield* Effect.context<never>()))
      const checker = { ...deploy, options, spinning: new Spinning(toWorkerSettings({}).lease) }
      // Yield after each batch, because this process may have a worker too.
      return Stream.flattenIterable(
        Stream.mapEffect(Stream.rechunk(liveRuns, 1), (rows) => Effect.tap(checkBatch(checker, rows), Effect.yieldNow))
      )
    })
  )
