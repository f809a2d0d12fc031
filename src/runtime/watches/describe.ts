// What an operator sees of a watch.
import * as Effect from "effect/Effect"
import { asSentence } from "../../internal/text.ts"
import type { HeldLine } from "../contract/lines.ts"
import { findRun, type Unreadable } from "../contract/ownRuns.ts"
import { describeEnding } from "../contract/reporting.ts"
import type { Engine } from "../contract/service.ts"
import { toFailingWatch } from "../contract/watches.ts"
import { movesTo } from "../model/moves.ts"
import { hasStopped, watchOf, watchPrefix } from "../model/ownRuns.ts"
import { isReplaced } from "../model/replaced.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"
import { expectedAt } from "./expected.ts"
import { fileNameIn } from "./ids.ts"
import type { WaitingFile } from "./model.ts"
import { readWatch, type Stored } from "./stored.ts"

/** A watch that has not been removed, with every order that is stored. Times are in milliseconds since the epoch. */
export interface Description {
  readonly name: string
  readonly path: string
  readonly pattern: string
  readonly taskList: string
  /** Set if the watch was made by `Watches.create`, and is not among a worker's handlers. */
  readonly created?: true
  readonly paused?: true
  /**
   * Set if the watch's own run has failed. The watch takes no file until it is created again, or a worker that has it
   * starts.
   */
  readonly stopped?: true
  /** When the watch last listed its folder, if it ever has. */
  readonly lastLookAt: number | undefined
  /** The latest error. It is present while the watch cannot list its folder, and once the watch has `stopped`. */
  readonly lastError?: { readonly at: number; readonly message: string }
  /**
   * Set if the next look at the folder is over a minute late, and has not failed. Perhaps no worker serves the watch.
   */
  readonly overdue?: true
  /** The files that were not ready at the last successful look: how many, and the first ten. */
  readonly waiting: { readonly count: number; readonly first: ReadonlyArray<WaitingFile> }
  /** Present if a file that is not ready keeps ready files waiting, because of `inOrder`. */
  readonly heldBy?: { readonly name: string; readonly since: number }
  /**
   * Present if a failed file keeps later files waiting, because of `inOrder`: the run to resume or dismiss, and how
   * many wait.
   */
  readonly heldByRun?: { readonly id: string; readonly waiting: number }
  /** Present if files miss `pattern` only by their letter case: how many, and the first ten. */
  readonly wrongCase?: { readonly count: number; readonly first: ReadonlyArray<string> }
  /** With `expect`, the next time by which a file has to come. */
  readonly expectedAt?: number
}

const overdueAfter = 60_000

const lastErrorOf = ({ run }: Stored): Description["lastError"] => {
  const [failing, target] = [toFailingWatch(run), movesTo(run.outcome)]
  if (failing !== undefined) return { at: run.activities[0]!.attempts.at(-1)!.endedAt, message: failing.message }
  if (run.outcome !== undefined && run.outcome._tag !== "Succeeded" && hasStopped(run))
    return {
      at: run.endedAt!,
      message: `${asSentence(describeEnding(run.id, run.outcome))} The watch takes no file. Create it again, or start a worker that has it.`
    }
  if (target === undefined) return undefined
  return { at: run.endedAt!, message: `Its move to task list "${target}" was cut short. Unpause it to complete that.` }
}

const toDescription = (name: string, stored: Stored, lines: ReadonlyArray<HeldLine>, now: number): Description => {
  const holder = lines.find((run) => fileNameIn(name, run) !== undefined)
  const [{ run, state }, lastError] = [stored, lastErrorOf(stored)]
  const { at, heldSince = at, left = {}, nextScanAt, paused, plan } = state
  const dueAt = run.activities[0]?.dueAt ?? Math.max(nextScanAt, run.startedAt)
  return {
    name,
    path: plan.path,
    pattern: plan.pattern,
    taskList: run.taskList,
    ...(plan.created && { created: true as const }),
    ...(paused && { paused: true as const }),
    ...(hasStopped(run) && { stopped: true as const }),
    lastLookAt: at > 0 ? at : undefined,
    ...(lastError && { lastError }),
    ...(!paused && !lastError && dueAt < now - overdueAfter && { overdue: true as const }),
    waiting: left.waiting ?? { count: 0, first: [] },
    ...(left.heldBy !== undefined && { heldBy: { name: left.heldBy, since: heldSince } }),
    ...(holder && { heldByRun: { id: holder.id, waiting: holder.waiting } }),
    ...(left.wrongCase && { wrongCase: left.wrongCase }),
    ...(plan.expect && { expectedAt: expectedAt(state) })
  }
}

/** The watches that have these names, without the removed watches. */
export const describeWatches = Effect.fnUntraced(function* (
  names: ReadonlyArray<string>,
  now: number
): Effect.fn.Return<Array<Description | Unreadable>, StoreError | WorkflowError, Engine> {
  const lines = names.length === 0 ? [] : yield* Runs.heldLines
  const describe = (name: string): Effect.Effect<Array<Description | Unreadable>, WorkflowError, Engine> =>
    readWatch(name).pipe(
      Effect.map((found) =>
        found && "state" in found && (found.isActive || hasStopped(found.run))
          ? [toDescription(name, found, lines, now)]
          : []
      ),
      Effect.catchReason("WorkflowError", "Invalid", ({ message }) => Effect.succeed([{ name, unreadable: message }]))
    )
  return (yield* Effect.forEach(names, describe, { concurrency: 10 })).flat()
})

/** The runs of every page of a listing. */
const listAll = Effect.fnUntraced(function* (
  filter: Runs.CountOptions
): Effect.fn.Return<Array<Runs.RunSummary>, StoreError, Engine> {
  const [runs, limit] = [new Array<Runs.RunSummary>(), 10_000]
  for (let after: string | undefined; ;) {
    const page = yield* Runs.list({ ...filter, limit, after })
    runs.push(...page)
    if (page.length < limit) return runs
    after = page.at(-1)!.key
  }
})

/**
 * The names of the active and the stopped watches, sorted. A listing shows a watch that is between two task lists as
 * removed, so the newest removed watches are read.
 */
export const watchNames = Effect.fnUntraced(function* (
  taskList?: string
): Effect.fn.Return<Array<string>, StoreError, Engine> {
  const own = { taskList, idPrefix: watchPrefix }
  const isMoving = (run: Runs.RunSummary) =>
    Effect.match(findRun(run.id), { onSuccess: (run) => movesTo(run?.outcome) !== undefined, onFailure: () => false })
  const ended = (yield* Runs.list({ ...own, status: "terminated", limit: 100 })).filter((run) => !isReplaced(run))
  const runs = [
    ...(yield* Effect.filter(ended, isMoving, { concurrency: 10 })),
    ...(yield* listAll({ ...own, status: ["running", "parked"] })),
    ...(yield* listAll({ ...own, status: "failed", dismissed: false }))
  ]
  return [...new Set(runs.flatMap((run) => watchOf(run) ?? []))].sort()
})
