// Describes lines for a client, and keeps many starts of one line in order.
import * as Effect from "effect/Effect"
import { type HeldLine, mostHeldLines, wouldLeaveLine } from "../../contract/lines.ts"
import type { LiveState } from "../../contract/description.ts"
import { type InLines, lineOf } from "../../model/line.ts"
import type { StoreError, WorkflowError } from "../../model/WorkflowError.ts"
import { holdsLine } from "../store/lines.ts"
import type { RunRow } from "../store/Store.ts"
import type { CreateRun } from "../store/writes.ts"
import { briefly, brieflyFor } from "./calls.ts"
import { summary } from "./inspect.ts"
import type { Services } from "./services.ts"

/** Where a run stands in its line. */
export const placeInLine = Effect.fnUntraced(function* (
  run: RunRow
): Effect.fn.Return<LiveState["place"], WorkflowError, Services> {
  if (run.inLine === undefined) return undefined
  const { dueAt, isWaiting, line: name, place } = run.inLine
  const line = place === null ? undefined : yield* brieflyFor(run.id, (store) => store.line(name, place))
  const own = isWaiting ? {} : { dueAt }
  if (line?.first === run.key) return { ...own, waiting: line.size - 1, ...(holdsLine(run) && { holds: true }) }
  // The line may have moved on since the run was read.
  const [first] = line?.ahead ? yield* brieflyFor(run.id, (store) => store.runsByKey([line.first])) : []
  return first ? { behind: { id: first.id, status: first.status, holds: holdsLine(first), ahead: line!.ahead } } : own
})

/** The failed runs that hold up a line. */
export const heldLines: Effect.Effect<Array<HeldLine>, StoreError, Services> = Effect.gen(function* () {
  const held = yield* briefly((store) => store.heldLines(mostHeldLines))
  const runs = held.length === 0 ? [] : yield* briefly((store) => store.runsByKey(held.map(({ key }) => key)))
  const holders = new Map(runs.filter(holdsLine).map((run) => [run.key, summary(run)]))
  return held.flatMap(({ key, waiting }) => (holders.has(key) ? { ...holders.get(key)!, waiting } : []))
})

/** Refuses to replace a run that holds a line with a run that is not in that line. */
export const checkTakesPlace = (replaced: RunRow | null, { inOrder }: InLines): Effect.Effect<void, WorkflowError> =>
  replaced && holdsLine(replaced) && replaced.inLine!.line !== (inOrder && lineOf(inOrder))
    ? wouldLeaveLine(replaced.id)
    : Effect.void

/**
 * Makes each start in a line depend on the start before it, so that none overtakes a start that failed or was refused.
 */
export const inSequence = (writes: ReadonlyArray<CreateRun>): Array<CreateRun> => {
  const latest = new Map<string, string>()
  return writes.map((write) => {
    const { key, inLine } = write.run
    if (inLine === undefined) return write
    const after = latest.get(inLine.line)
    latest.set(inLine.line, key)
    return after === undefined ? write : { ...write, after }
  })
}
