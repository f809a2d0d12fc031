// For a run that a worker starts by itself, as those of schedules and watches are.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { alreadyExists } from "../contract/requests.ts"
import { Engine } from "../contract/service.ts"
import type { RunDescription, RunSummary } from "../contract/views.ts"
import type { Handler } from "../model/handler.ts"
import { describeRunOf } from "../model/job.ts"
import type { Precedence } from "../model/precedence.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"
import * as Runs from "../Runs.ts"

/** A handler that does something once its worker is running, and waits for a store that is down. */
export const atStartup = (install: (taskList: string) => Effect.Effect<void, WorkflowError, Engine>): Handler => {
  const onStart = (taskList: string): Effect.Effect<void, never, Engine> =>
    Effect.orDie(
      Effect.retry(install(taskList), {
        while: ({ reason }) => reason._tag === "StoreFailed",
        schedule: Schedule.spaced("100 millis")
      })
    )
  return { build: Effect.succeed([{ onStart }]) }
}

/** Gives `undefined` if there is no such run. */
export const unlessMissing = <A>(
  read: Effect.Effect<A, WorkflowError, Engine>
): Effect.Effect<A | undefined, WorkflowError, Engine> =>
  Effect.catchReason(read, "WorkflowError", "NotFound", () => Effect.undefined)

/** The run that has an id, if there is one. Its secrets are not hidden, so its payload can be passed on. */
export const findRun = (id: string): Effect.Effect<RunDescription | undefined, WorkflowError, Engine> =>
  unlessMissing(Engine.use((engine) => engine.describe(id)))

/** `findRun` without a read of the run's history. */
export const findSummary = (id: string): Effect.Effect<RunSummary | undefined, WorkflowError, Engine> =>
  unlessMissing(Engine.use((engine) => engine.summary(id)))

/** The error for a user's run that has the id of one of ours. It keeps that id even once it has ended, as any run does. */
export const idTaken = (run: RunSummary, owner: "schedule" | "watch"): WorkflowError =>
  alreadyExists(run.id, `It is ${describeRunOf(run)}. Choose another name for the ${owner}.`)

/** Gets a call the next free slot. With a fairness key of its own, it also takes turns with a backlog of priority 1. */
export const aheadOfBacklog = (fairness: string): Precedence => ({ priority: 1, fairness })

/** It is stored, and tells a move from a removal. */
const moveNote = (taskList: string): string => `it moves to task list "${taskList}".`

/** Ends a run that is active on another task list, so that it can start again on this one. It says whether it did. */
export const endIfElsewhere = (
  run: RunSummary | undefined,
  taskList: string
): Effect.Effect<boolean, WorkflowError, Engine> =>
  run === undefined || run.endedAt !== undefined || run.taskList === taskList
    ? Effect.succeed(false)
    : Effect.as(Runs.terminate(run.id, { note: moveNote(taskList) }), true)

/** Whether `endIfElsewhere` has ended a run for this task list, in a process that has yet to start the next, or has died. */
export const wasMoved = (run: RunDescription | undefined, taskList: string): boolean =>
  run?.outcome?._tag === "Aborted" &&
  run.outcome.reason._tag === "Terminated" &&
  run.outcome.reason.note === moveNote(taskList)
