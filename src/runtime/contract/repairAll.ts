import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { isOwnRun } from "../model/ownRuns.ts"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import { Engine } from "./service.ts"
import type { CountOptions, RunSummary } from "./views.ts"

/** What a bulk repair has done. */
export interface Repaired {
  /** The runs that it has changed. */
  readonly ids: ReadonlyArray<string>
  /** An error for each run that could not be. */
  readonly refused: ReadonlyArray<WorkflowError>
}

type Ref = Pick<RunSummary, "id" | "key">

/** Says whether there was anything to do to a run. */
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

/** Repairs each run of a listing. */
export const repairAll = Effect.fnUntraced(function* (
  filter: CountOptions,
  repair: Change<RunSummary>
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const [engine, { each, ids, refused }] = [yield* Engine, record(repair)]
  yield* forEachPage(filter, (page) => Effect.forEach(page, each, { concurrency: atOnce, discard: true }))
  if (filter.status !== "failed") return { ids, refused }
  // A child that was refused on its own may have been resumed with its parent.
  const isStillFailed = ({ id }: WorkflowError): Effect.Effect<boolean> =>
    Effect.match(engine.describe(id), { onSuccess: ({ status }) => status === "failed", onFailure: () => true })
  return { ids, refused: yield* Effect.filter(refused, isStillFailed) }
})

/**
 * Ends or dismisses each run of a listing, but ends none of ours. The oldest go first, so that a parent does not take the end
 * of its child for a failure, and run a fallback.
 */
export const settleAll = Effect.fnUntraced(function* (
  filter: CountOptions,
  settle: Change<Ref>
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const [{ changesAtOnce }, runs] = [yield* Engine, new Array<Ref>()]
  const { each, ids, refused } = record((run: Ref) =>
    Effect.catchReason(settle(run), "WorkflowError", "NotFound", () => Effect.succeed(false))
  )
  yield* forEachPage(filter, (page) =>
    Effect.sync(() => {
      for (const run of page) if (run.endedAt !== undefined || !isOwnRun(run)) runs.push({ id: run.id, key: run.key })
    })
  )
  for (const some of Arr.chunksOf(runs.reverse(), changesAtOnce))
    yield* Effect.forEach(some, each, { concurrency: "unbounded", discard: true })
  return { ids, refused }
})
