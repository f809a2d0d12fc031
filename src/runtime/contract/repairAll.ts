import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { isOwnRun } from "../model/ownRuns.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import { Engine } from "./service.ts"
import type { CountOptions, RunSummary } from "./views.ts"

/** The result of a change to many runs. */
export interface Repaired {
  /** The ids of the runs that were changed. */
  readonly ids: ReadonlyArray<string>
  /** An error for each run that could not be changed. */
  readonly refused: ReadonlyArray<WorkflowError>
}

type Ref = Pick<RunSummary, "id" | "key" | "line" | "startedAt">

/** Changes one run, and says whether there was anything to do. */
type Change<Run> = (run: Run) => Effect.Effect<boolean, WorkflowError, Engine>

const pageSize = 1000

/** How many runs are repaired at a time. */
const atOnce = 10

const forEachPage = Effect.fnUntraced(function* (
  filter: CountOptions,
  use: (page: ReadonlyArray<RunSummary>) => Effect.Effect<unknown, never, Engine>
): Effect.fn.Return<void, StoreError, Engine> {
  const engine = yield* Engine
  if (engine.awaitListings) yield* engine.awaitListings
  for (let after: string | undefined, isFull = true; isFull;) {
    const page = yield* engine.list({ ...filter, after, limit: pageSize })
    yield* use(page)
    isFull = page.length === pageSize
    after = page.at(-1)?.key
  }
})

/** A `Repaired`, with the function that changes a run and notes the result there. */
const record = <Run extends Ref>(change: Change<Run>) => {
  const [ids, refused] = [new Array<string>(), new Array<WorkflowError>()]
  const each = (run: Run): Effect.Effect<unknown, never, Engine> =>
    Effect.match(change(run), {
      onSuccess: (done) => done && ids.push(run.id),
      onFailure: (error) => refused.push(error)
    })
  return { ids, refused, each }
}

/** Whether a run has its own place in a line, and no parent that is changed with it. */
const standsInLine = ({ line }: Ref): boolean => line?.isChild === false

/** The runs of a listing for each line, in the order of their starts. */
const byLine = <Run extends Ref>(listed: ReadonlyArray<Run>): Array<Array<Run>> => {
  const oldestFirst = listed.toReversed().sort((a, b) => a.startedAt - b.startedAt)
  return [...Map.groupBy(oldestFirst, ({ line }) => line!.name).values()]
}

/**
 * Repairs each run of a listing. The runs of one line go one after another, because a resumed run may join its line
 * anew.
 */
export const repairAll = Effect.fnUntraced(function* (
  filter: CountOptions,
  repair: Change<RunSummary>
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const [engine, { each, ids, refused }] = [yield* Engine, record(repair)]
  const [inLines, together] = [new Array<RunSummary>(), { concurrency: atOnce, discard: true } as const]
  yield* forEachPage(filter, (page) => {
    inLines.push(...page.filter(({ line }) => line !== undefined))
    return Effect.forEach(
      page.filter(({ line }) => line === undefined),
      each,
      together
    )
  })
  yield* Effect.forEach(byLine(inLines), (line) => Effect.forEach(line, each, { discard: true }), together)
  if (filter.status !== "failed") return { ids, refused }
  // A child that was refused on its own may have been resumed with its parent.
  const isStillFailed = ({ id }: WorkflowError): Effect.Effect<boolean> =>
    Effect.match(engine.describe(id), { onSuccess: ({ status }) => status === "failed", onFailure: () => true })
  return { ids, refused: yield* Effect.filter(refused, isStillFailed) }
})

/**
 * Ends or dismisses each run of a listing, but never ends the own run of a schedule or a watch. The oldest go first, so
 * that a parent does not take the end of its child for a failure, and run a fallback. But follow-ups and the runs that
 * wait in a line go first, since the end of another run would let them begin.
 */
export const settleAll = Effect.fnUntraced(function* (
  filter: CountOptions,
  settle: Change<Ref>
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const [{ changesAtOnce, openFollowUps }, runs] = [yield* Engine, new Array<Ref>()]
  const { each, ids, refused } = record((run: Ref) =>
    Effect.catchReason(settle(run), "WorkflowError", "NotFound", () => Effect.succeed(false))
  )
  yield* forEachPage(filter, (page) =>
    Effect.sync(() => {
      for (const run of page)
        if (run.endedAt !== undefined || !isOwnRun(run)) runs.push(Struct.pick(run, ["id", "key", "line", "startedAt"]))
    })
  )
  const { found = [], unreadable = [] } = openFollowUps ? yield* openFollowUps(filter) : {}
  refused.push(...unreadable)
  const waiting = new Set(byLine(runs.filter(standsInLine)).flatMap((line) => line.slice(1)))
  const others = runs.filter((run) => !waiting.has(run)).reverse()
  for (const some of [found, waiting, others].flatMap((part: Iterable<Ref>) => Arr.chunksOf(part, changesAtOnce)))
    yield* Effect.forEach(some, each, { concurrency: "unbounded", discard: true })
  return { ids, refused }
})
