// Why a watch takes no file, however well the other work on its task list goes.
import * as Effect from "effect/Effect"
import { formatMillis } from "../internal/duration.ts"
import { counted } from "../internal/text.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { watchPrefix } from "../runtime/model/ownRuns.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { FailingWatch } from "../runtime/contract/views.ts"
import { byLikelihood, type Cause, type Finding } from "../runtime/findings/Finding.ts"
import * as Runs from "../runtime/Runs.ts"
import { type Description, describeWatches, watchNames } from "../runtime/watches/describe.ts"

/** The finding about a watch whose latest look has failed. */
const cannotLook = ({ id, message }: FailingWatch): Finding => ({
  cause: "WATCH_CANNOT_LOOK",
  evidence: message,
  fix: `Mend its login, its folder or its server. It tries again by itself, and at once after a retryNow of "${id}".`,
  runs: [id]
})

/** The causes that lie with the workers. The others advise a retry policy or timeouts, which a watch's user cannot set. */
const ofWorkers: ReadonlyArray<Cause> = [
  "POISON_RUN",
  "RUN_PARKED",
  "PAUSED",
  "MISSING_POLLERS",
  "MISSING_HANDLER",
  "BACKLOG",
  "EVENT_LOOP_BLOCKED",
  "WORKER_DIED"
]

/** The findings about a failing watch's own run, given those that any run with its history would have. */
export const ofFailingWatch = (watch: FailingWatch, found: ReadonlyArray<Finding>): Array<Finding> =>
  byLikelihood([cannotLook(watch), ...found.filter(({ cause }) => ofWorkers.includes(cause))])

/** A watch's status in one word. */
export const statusOf = ({ lastError, overdue, paused }: Description): "paused" | "failing" | "overdue" | "watching" =>
  paused ? "paused" : lastError ? "failing" : overdue ? "overdue" : "watching"

const reasons = { marker: "has no marker", stability: "is not stable yet", earlierFile: "waits for an earlier file" }

/** The files that a watch has left in its folder, as short phrases. */
export const waitingInWords = ({
  waiting: {
    count,
    first: [file]
  },
  wrongCase
}: Description): Array<string> => [
  ...(file ? [`${counted(count, "file")}: ${file.name} ${reasons[file.waitsFor]}`] : []),
  ...(wrongCase ? [`${counted(wrongCase.count, "file")} in the wrong letter case: ${wrongCase.first[0]}`] : [])
]

/** A file that keeps others waiting for so many milliseconds is unlikely to be still on its way. */
const longHold = 3_600_000

const ofLeftFiles = ({ heldBy, name, pattern, waiting, wrongCase }: Description, now: number): Array<Finding> => {
  const [found, runs] = [new Array<Finding>(), [watchPrefix + name]]
  if (heldBy !== undefined && now - heldBy.since >= longHold)
    found.push({
      cause: "WATCH_HELD",
      evidence: `Watch "${name}" takes its files in order, and ${JSON.stringify(heldBy.name)} ${reasons[waiting.first[0]!.waitsFor]}. That has kept ${counted(waiting.count - 1, "later file")} waiting for ${formatMillis(Math.floor((now - heldBy.since) / 60_000) * 60_000)}.`,
      fix: "Have its sender complete that file, or take it out of the folder.",
      runs
    })
  if (wrongCase !== undefined)
    found.push({
      cause: "WATCH_LETTER_CASE",
      evidence: `Watch "${name}" leaves ${counted(wrongCase.count, "file")}, such as ${JSON.stringify(wrongCase.first[0])}, which would match ${JSON.stringify(pattern)} in another letter case.`,
      fix: "Give the watch ignoreCase: true, or have the files renamed.",
      runs
    })
  return found
}

/** The findings about the files that some watches leave in their folders. */
export const ofFilesLeftBy = Effect.fnUntraced(function* (
  names: ReadonlyArray<string>
): Effect.fn.Return<Array<Finding>, never, Engine> {
  const now = yield* engineTime
  const all = yield* Effect.orElseSucceed(describeWatches(names, now), () => [])
  return all.flatMap((watch) => ("unreadable" in watch || watch.paused ? [] : ofLeftFiles(watch, now)))
})

/** The findings about the watches on a task list, where the engine can list them. */
export const ofWatchesOn = Effect.fnUntraced(function* (
  taskList: string
): Effect.fn.Return<Array<Finding>, never, Engine> {
  const failing = (yield* Effect.orElseSucceed(Runs.failures, () => [])).flatMap(({ watches = [] }) => watches)
  const left = yield* ofFilesLeftBy(yield* Effect.orElseSucceed(watchNames(taskList), () => []))
  return [...failing.filter((watch) => watch.taskList === taskList).map(cannotLook), ...left]
})
