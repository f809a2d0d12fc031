// The part of a deploy's check that all engines share: whether the new handlers can continue a run.
import * as Console from "effect/Console"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Metric from "effect/Metric"
import * as References from "effect/References"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { oneLine } from "../../internal/text.ts"
import { waitAfter } from "../../policy/backoff.ts"
import { NamedPolicies, resolvePolicy } from "../../policy/resources.ts"
import type { ExecutionOptions } from "../decider/Execution.ts"
import type { Rehearsal, Work } from "../decider/rehearsal.ts"
import { cannotRead } from "../decider/unreadable.ts"
import { isBuiltIn } from "../model/builtIn.ts"
import type { Registry } from "../model/handler.ts"
import { isLongHistory } from "../model/history.ts"
import { codecProblem } from "../supervisor/failure.ts"
import { readTask } from "../supervisor/readTask.ts"

/** The code that is to serve a task list. */
export interface Deploy {
  readonly registry: Registry
  readonly taskList: string
}

/** A run that has been checked, with the reason why it could not continue, if there is such a reason. */
export interface CheckedRun {
  readonly id: string
  readonly problem: string | undefined
}

/** The options that all rehearsals share. */
export type RehearsalOptions = Omit<ExecutionOptions, "code" | "runId" | "seed" | "taskList">

const silentConsole = new Proxy({} as Console.Console, { get: () => constVoid })

/** The options that a worker gives its runs, with logs and metrics discarded. */
export const rehearsalOptions = (isEncrypted: boolean): Effect.Effect<RehearsalOptions> =>
  Effect.map(NamedPolicies, (policies) => ({
    isEncrypted,
    telemetry: Context.make(References.CurrentLoggers, new Set()).pipe(
      Context.add(Console.Console, silentConsole),
      Context.add(Metric.MetricRegistry, new Map())
    ),
    drawWait: (policy, number) => Effect.runSync(waitAfter(policy, number)),
    policyOf: (retry) => resolvePolicy(retry, policies),
    isLong: (events) => isLongHistory(events, 0),
    newId: () => "child",
    onHalt: constVoid
  }))

/** Why no worker with this code would take a run or an attempt, or `undefined` if a worker would. */
export const missingHandler = (
  { activities, workflows }: Registry,
  { kind, name }: Pick<Work, "kind" | "name">
): string | undefined =>
  (kind === "activity" ? activities : workflows).has(name) || isBuiltIn(name)
    ? undefined
    : `${kind === "activity" ? "Activity" : "Workflow"} "${name}" is not among the handlers.`

/** Why this code could not do a piece of work, or `undefined` if it could. */
const workProblem = (registry: Registry, work: Work): string | undefined => {
  const { kind, name, payload } = work
  const definition = (kind === "activity" ? registry.activities : registry.workflows).get(name)?.definition
  if (definition === undefined || work.isForeseen) return missingHandler(registry, work)
  if (definition._tag === "Activity" && work.step !== undefined) {
    const task = readTask(definition, work)
    return Result.isFailure(task) ? cannotRead(name, task.failure) : undefined
  }
  const decoded = definition.payload.decode(payload)
  return Result.isFailure(decoded)
    ? `It is to start "${name}" with a payload that ${codecProblem(decoded.failure)}`
    : undefined
}

/** The first problem of a rehearsed run on a task list. A running attempt may have a later checkpoint than history has. */
export const problemIn = (
  { registry, taskList }: Deploy,
  { problem, work }: Rehearsal,
  latestCheckpoint: (attempt: Work) => Schema.Json | undefined
): string | undefined => {
  for (const each of work) {
    if (each.taskList !== taskList) continue
    const checkpoint = latestCheckpoint(each)
    problem ??= workProblem(registry, checkpoint === undefined ? each : { ...each, checkpoint })
  }
  return problem && oneLine(problem, 4000)
}
