// Two runs that each wait for a child in the other's line wait for ever, and neither shows a failure.
import * as Effect from "effect/Effect"
import { quoted } from "../internal/text.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"

type Read<A> = Effect.Effect<A, WorkflowError, Engine>

/** So many runs are looked into. */
const mostRuns = 100

/** The ids of the runs that a run waits for: the first of its line, or else its children that are not detached. */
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

/** Finds that a run waits in a line for runs that in turn wait for it. `awaited` is `awaitedBy`, or a cache of that. */
export const ofDeadlock = Effect.fnUntraced(function* (
  { id, inOrder }: RunDescription,
  awaited: typeof awaitedBy
): Effect.fn.Return<Array<Finding>, WorkflowError, Engine> {
  if (inOrder?.behind === undefined) return []
  const paths = new Map([[inOrder.behind.id, [inOrder.behind.id]]])
  for (const [last, runs] of paths) {
    const next = yield* awaited(last)
    if (next.includes(id)) {
      const evidence = `The run waits in its line, and each of these waits for the next, and the last for this run: ${quoted(runs)}.`
      const fix =
        "Cancel one of them. Have all runs take their keys in the same order, or start such a child with detached: true."
      return [{ cause: "LINE_DEADLOCK", evidence, fix, runs }]
    }
    for (const other of next) if (paths.size < mostRuns && !paths.has(other)) paths.set(other, [...runs, other])
  }
  return []
})
