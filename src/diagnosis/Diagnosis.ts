/** Answers "why is this stuck?". Each finding has a cause, evidence and a fix, and the likeliest root cause comes first. */
import * as Effect from "effect/Effect"
import { NamedPolicies } from "../policy/resources.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { byLikelihood, type Finding, onePerCause } from "../runtime/findings/Finding.ts"
import { ofRegistry } from "../runtime/findings/settings.ts"
import { buildRegistry, type ErrorOf, type Handlers, type ServicesOf } from "../runtime/model/handler.ts"
import { type StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import * as Runs from "../runtime/Runs.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { type DiagnosisContext, readContext } from "./DiagnosisContext.ts"
import { explainRun } from "./run.ts"
import { explainTaskList } from "./taskList.ts"

export { type Cause, causes, type Finding } from "../runtime/findings/Finding.ts"

/** How many children of a run are looked into, and how many generations. */
const [maxChildren, maxGenerations] = [5, 3]

const explain = Effect.fnUntraced(function* (
  id: string,
  around: DiagnosisContext,
  generation: number
): Effect.fn.Return<Record<"decisive" | "others", Array<Finding>>, WorkflowError | StoreError, Engine> {
  const [run, events] = [yield* Runs.describe(id), yield* Runs.history(id)]
  const used = new Set([
    run.taskList,
    ...events.flatMap((event) => (event._tag === "ActivityScheduled" ? event.taskList : []))
  ])
  const lists = yield* Effect.forEach(used, TaskList.describe)
  const { children, decisive, others } = explainRun({
    ...around,
    run,
    events,
    lists,
    now: yield* engineTime
  })
  const inherited: Array<Finding> = []
  for (const child of generation < maxGenerations ? children.slice(0, maxChildren) : []) {
    // It may not have started yet, or have been purged.
    const found = yield* Effect.catchReason(
      explain(child, around, generation + 1),
      "WorkflowError",
      "NotFound",
      () => Effect.undefined
    )
    inherited.push(
      ...(found?.decisive ?? []).map((finding) => ({
        ...finding,
        evidence: `In child "${child}": ${finding.evidence}`
      }))
    )
  }
  return { decisive: byLikelihood([...decisive, ...onePerCause(inherited)]), others }
})

/**
 * Why a run, finished or not, has timed out, waits or keeps failing. It looks into the children that hold it up.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Diagnosis } from "effect-pulse"
 *
 * const explain = Effect.gen(function* () {
 *   for (const { cause, evidence, fix } of yield* Diagnosis.ofRun("order:17")) yield* Effect.log(cause, evidence, fix)
 * })
 * ```
 */
export const ofRun = (id: string): Effect.Effect<ReadonlyArray<Finding>, WorkflowError, Engine> =>
  Effect.gen(function* () {
    const { decisive, others } = yield* explain(id, yield* readContext, 0)
    return [...decisive, ...others]
  }).pipe(
    Effect.catchTag("StoreError", ({ message }) => new WorkflowError({ id, reason: { _tag: "StoreFailed", message } }))
  )

/** Why work waits on a task list, or keeps failing there. */
export const ofTaskList = Effect.fnUntraced(function* (
  name: string
): Effect.fn.Return<ReadonlyArray<Finding>, StoreError, Engine> {
  return explainTaskList(yield* TaskList.describe(name), yield* readContext, yield* engineTime)
})

/** The settings of activities that cannot work as they were meant to. A worker logs these when it starts. */
export const ofHandlers = <const H extends Handlers>(
  handlers: H
): Effect.Effect<ReadonlyArray<Finding>, ErrorOf<H>, ServicesOf<H>> =>
  Effect.scoped(Effect.zipWith(buildRegistry(handlers), NamedPolicies, ofRegistry)) as Effect.Effect<
    ReadonlyArray<Finding>,
    ErrorOf<H>,
    ServicesOf<H>
  >
