// Two runs that each wait for a child in the other's line wait for ever, and neither shows a failure.
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import { quoted } from "../internal/text.ts"
import { Engine } from "../runtime/contract/service.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { StoreError, type WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"

type Read<A> = Effect.Effect<A, WorkflowError, Engine>

/** The most runs that a search for a deadlock reads. */
const mostRuns = 100

/** The ids of the runs that a run waits for: the first run of its line, or else its children that are not detached. */
export const awaitedBy = (id: string): Read<ReadonlyArray<string>> =>
  Effect.gen(function* () {
    const { children, inOrder } = yield* Runs.describe(id)
    if (inOrder?.behind) return [inOrder.behind.id]
    const events = children.length === 0 ? [] : yield* Runs.history(id)
    const detached = new Set(
      events.flatMap((event) => (event._tag === "ChildRequested" && event.detached ? event.id : []))
    )
    return children.flatMap((child) => (detached.has(child.id) ? [] : child.id))
  }).pipe(Effect.catchReason("WorkflowError", "NotFound", () => Effect.succeed([])))

/** The cycle of runs through which a run waits for itself, in order, if there is such a cycle. */
const cycleOf = Effect.fnUntraced(function* (
  id: string,
  awaited: typeof awaitedBy
): Effect.fn.Return<Array<string> | undefined, WorkflowError, Engine> {
  const paths = new Map([[id, new Array<string>()]])
  for (const [last, runs] of paths) {
    const next = yield* awaited(last)
    if (next.includes(id)) return runs
    for (const other of next) if (paths.size < mostRuns && !paths.has(other)) paths.set(other, [...runs, other])
  }
  return undefined
})

const deadlock = (evidence: string, runs: ReadonlyArray<string>): Finding => ({
  cause: "LINE_DEADLOCK",
  evidence: `${evidence}: ${quoted(runs)}.`,
  fix: "Cancel one of them. Have all runs take their keys in the same order, or start such a child with detached: true.",
  runs
})

/**
 * Finds that a run waits in a line for runs that in turn wait for it. `awaited` is `awaitedBy`, or a cached form of it.
 */
export const ofDeadlock = Effect.fnUntraced(function* (
  { id, inOrder }: RunDescription,
  awaited: typeof awaitedBy
): Effect.fn.Return<Array<Finding>, WorkflowError, Engine> {
  const runs = inOrder?.behind && (yield* cycleOf(id, awaited))
  const evidence = "The run waits in its line, and each of these waits for the next, and the last for this run"
  return runs ? [deadlock(evidence, runs)] : []
})

/** A finding for each deadlock among the lines that the engine suspects. */
export const ofDeadlocks: Effect.Effect<ReadonlyArray<Finding>, StoreError, Engine> = Effect.gen(function* () {
  const firsts = yield* Engine.use((engine) => engine.firstsAheadOfChildren ?? Effect.succeed([]))
  const [cache, found] = [yield* Cache.make({ capacity: 1000, lookup: awaitedBy }), new Array<Finding>()]
  const evidence =
    "Each of these runs waits for the next, as its child or as the first of its line, and the last for the first"
  // A deadlock takes two lines, because a child is refused the key of a run above it.
  for (const id of firsts.length > 1 ? firsts : []) {
    if (found.some(({ runs }) => runs!.includes(id))) continue
    const cycle = yield* cycleOf(id, (other) => Cache.get(cache, other)).pipe(
      // A run that this process cannot decrypt does not hide the other runs.
      Effect.catchReason("WorkflowError", "Invalid", () => Effect.undefined),
      Effect.mapError(({ message }) => new StoreError({ message }))
    )
    if (cycle) found.push(deadlock(evidence, [id, ...cycle]))
  }
  return found
})
