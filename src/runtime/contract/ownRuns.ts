// Finds and moves the runs that a worker starts by itself, as those of schedules and watches are.
import * as Effect from "effect/Effect"
import { alreadyExists } from "./requests.ts"
import { Engine } from "./service.ts"
import type { RunDescription, RunSummary } from "./views.ts"
import { describeRunOf } from "../model/job.ts"
import { moveNote } from "../model/moves.ts"
import type { WorkflowError } from "../model/WorkflowError.ts"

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

/** Ends a run that is active on another task list, so that it can start again on this one. It says whether it did. */
export const endIfElsewhere = (
  run: RunSummary | undefined,
  taskList: string
): Effect.Effect<boolean, WorkflowError, Engine> =>
  run === undefined || run.endedAt !== undefined || run.taskList === taskList
    ? Effect.succeed(false)
    : Effect.as(
        Engine.use((engine) => engine.terminate(run.id, moveNote(taskList))),
        true
      )
