import * as Effect from "effect/Effect"
import type { StoreError, WorkflowError } from "../model/WorkflowError.ts"
import { Engine } from "./service.ts"
import type { ListOptions, RunSummary } from "./views.ts"

/** What a bulk repair has done. */
export interface Repaired {
  /** The runs that were resumed or retried. */
  readonly ids: ReadonlyArray<string>
  /** An error for each run that could not be. */
  readonly refused: ReadonlyArray<WorkflowError>
}

const pageSize = 200

/** Repairs each run of a listing. `repair` says whether there was anything to do. */
export const repairAll = Effect.fnUntraced(function* (
  filter: ListOptions,
  repair: (run: RunSummary) => Effect.Effect<boolean, WorkflowError, Engine>
): Effect.fn.Return<Repaired, StoreError, Engine> {
  const engine = yield* Engine
  const [ids, refused] = [new Array<string>(), new Array<WorkflowError>()]
  const each = (run: RunSummary): Effect.Effect<unknown, never, Engine> =>
    Effect.match(repair(run), {
      onSuccess: (done) => done && ids.push(run.id),
      onFailure: (error) => refused.push(error)
    })
  for (let after: string | undefined, isFull = true; isFull;) {
    const page = yield* engine.list({ ...filter, after, limit: pageSize })
    yield* Effect.forEach(page, each, { concurrency: 10, discard: true })
    isFull = page.length === pageSize
    after = page.at(-1)?.key
  }
  if (filter.status !== "failed") return { ids, refused }
  // A child that was refused on its own may have been resumed with its parent.
  const isStillFailed = ({ id }: WorkflowError): Effect.Effect<boolean> =>
    Effect.match(engine.describe(id), { onSuccess: ({ status }) => status === "failed", onFailure: () => true })
  return { ids, refused: yield* Effect.filter(refused, isStillFailed) }
})
