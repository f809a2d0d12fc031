// Why a watch takes no file, however well the other work on its task list goes.
import * as Effect from "effect/Effect"
import { formatMillis } from "../internal/duration.ts"
import { counted } from "../internal/text.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { watchPrefix } from "../runtime/model/ownRuns.ts"
import { toRestartWatch } from "../runtime/model/watches.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { FailingWatch } from "../runtime/contract/views.ts"
import { byLikelihood, type Cause, type Finding } from "../runtime/findings/Finding.ts"
import * as Runs from "../runtime/Runs.ts"
import { type Description, describeWatches, watchNames } from "../runtime/watches/describe.ts"
import { ofHeldLine } from "./lines.ts"

/** The finding about a watch whose latest look has failed. */
const cannotLook = ({ id, message }: FailingWatch): Finding => ({
  cause: "WATCH_CANNOT_LOOK",
  evidence: message,
  fix: `Mend its login, its folder or its server. It tries again by itself, and at once after a retryNow of "${id}".`,
  runs: [id]
})

/** The finding about a watch whose own run has failed. */
const hasStopped = ({ name }: Description): Finding => ({
  cause: "WATCH_CANNOT_LOOK",
  evidence: `Watch "${name}" takes no file, because the run behind it has failed.`,
  fix: toRestartWatch,
  runs: [watchPrefix + name]
})

/**
 * The causes that lie with the workers. The other causes advise a retry policy or timeouts, which a watch's user cannot
 * set.
 */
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

/** The findings about a failing watch's own run, given the findings that any run with its history would have. */
export const ofFailingWatch = (watch: FailingWatch, found: ReadonlyArray<Finding>): Array<Finding> =>
  byLikelihood([cannotLook(watch), ...found.filter(({ cause }) => ofWorkers.includes(cause))])

/** A file that has kept other files waiting for an hour is unlikely to be still on its way. */
const isHeldLong = ({ heldBy }: Description, now: number): boolean =>
  heldBy !== undefined && now - heldBy.since >= 3_600_000

/** A watch's status in one word. */
export const statusOf = (
  watch: Description,
  now: number
): "stopped" | "paused" | "failing" | "overdue" | "held" | "watching" => {
  if (watch.stopped) return "stopped"
  if (watch.paused) return "paused"
  if (watch.lastError) return "failing"
  if (watch.overdue) return "overdue"
  return watch.heldByRun || isHeldLong(watch, now) ? "held" : "watching"
}

const reasons = {
  marker: "has no marker",
  stability: "is not stable yet",
  earlierFile: "waits for an earlier file",
  unorderedRun: "has a run that began before the watch got inOrder"
}

/** The files that a watch has left in its folder, as short phrases. */
export const waitingInWords = ({
  heldByRun,
  waiting: {
    count,
    first: [file]
  },
  wrongCase
}: Description): Array<string> => [
  ...(heldByRun ? [`${counted(heldByRun.waiting, "file")} behind the failed run ${heldByRun.id}`] : []),
  ...(file ? [`${counted(count, "file")}: ${file.name} ${reasons[file.waitsFor]}`] : []),
  ...(wrongCase ? [`${counted(wrongCase.count, "file")} in the wrong letter case: ${wrongCase.first[0]}`] : [])
]

const ofLeftFiles = (watch: Description, now: number): Array<Finding> => {
  if (watch.stopped) return [hasStopped(watch)]
  if (watch.paused) return []
  const { heldBy, name, pattern, waiting, wrongCase } = watch
  const [found, runs] = [new Array<Finding>(), [watchPrefix + name]]
  if (heldBy !== undefined && isHeldLong(watch, now))
    found.push({
      cause: "WATCH_HELD",
      evidence: `Watch "${name}" takes its files in order, and ${JSON.stringify(heldBy.name)} ${reasons[waiting.first[0]!.waitsFor]}. That has kept ${counted(waiting.count - 1, "later file")} waiting for ${formatMillis(Math.floor((now - heldBy.since) / 60_000) * 60_000)}.`,
      fix:
        waiting.first[0]!.waitsFor === "unorderedRun"
          ? "Let that run end, or cancel it."
          : "Have its sender complete that file, or take it out of the folder.",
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
  return all.flatMap((watch) => ("unreadable" in watch ? [] : ofLeftFiles(watch, now)))
})

/**
 * The findings about one watch whose looks succeed, with the finding about a failed file that holds later files back.
 */
export const ofWatch = Effect.fnUntraced(function* (name: string): Effect.fn.Return<Array<Finding>, never, Engine> {
  const now = yield* engineTime
  const [watch] = yield* Effect.orElseSucceed(describeWatches([name], now), () => [])
  if (watch === undefined || "unreadable" in watch) return []
  const held = watch.heldByRun ? [ofHeldLine({ ...watch.heldByRun, status: "failed" })] : []
  return [...held, ...ofLeftFiles(watch, now)]
})

/** The findings about the watches on a task list, where the engine can list them. */
export const ofWatchesOn = Effect.fnUntraced(function* (
  taskList: string
): Effect.fn.Return<Array<Finding>, never, Engine> {
  const failing = (yield* Effect.orElseSucceed(Runs.failures, () => [])).flatMap(({ watches = [] }) => watches)
  const left = yield* ofFilesLeftBy(yield* Effect.orElseSucceed(watchNames(taskList), () => []))
  return [...failing.filter((watch) => watch.taskList === taskList).map(cannotLook), ...left]
})
