// Finds and moves the runs that a worker starts by itself: the own runs of schedules and watches.
import * as Effect from "effect/Effect"
import { quoted } from "../../internal/text.ts"
import { alreadyExists } from "./requests.ts"
import { Engine } from "./service.ts"
import type { RunDescription, RunSummary } from "./views.ts"
import { describeRunOf } from "../model/job.ts"
import { moveNote } from "../model/moves.ts"
import { StoreError, type WorkflowError } from "../model/WorkflowError.ts"

/** Gives `undefined` if there is no such run. */
export const unlessMissing = <A>(
  read: Effect.Effect<A, WorkflowError, Engine>
): Effect.Effect<A | undefined, WorkflowError, Engine> =>
  Effect.catchReason(read, "WorkflowError", "NotFound", () => Effect.undefined)

/** The run with this id, if there is such a run. Its secrets are not hidden, so its payload can be passed on. */
export const findRun = (id: string): Effect.Effect<RunDescription | undefined, WorkflowError, Engine> =>
  unlessMissing(Engine.use((engine) => engine.describe(id)))

/** `findRun` without a read of the run's history. */
export const findSummary = (id: string): Effect.Effect<RunSummary | undefined, WorkflowError, Engine> =>
  unlessMissing(Engine.use((engine) => engine.summary(id)))

/**
 * The error for a user's run that has the id of a schedule's or a watch's own run. Like any run, it keeps that id after
 * it has ended.
 */
export const idTaken = (run: RunSummary, owner: "schedule" | "watch"): WorkflowError =>
  alreadyExists(run.id, `It is ${describeRunOf(run)}. Choose another name for the ${owner}.`)

/** A schedule or a watch whose state this process cannot read, as when it lacks the key. */
export interface Unreadable {
  readonly name: string
  /** Why the state cannot be read, and the fix. */
  readonly unreadable: string
}

const isUnreadable = (item: object): item is Unreadable => "unreadable" in item

/**
 * Fails unless every item of a list could be read. A list without the unreadable items would pass for a complete list.
 */
export const allReadable = <A extends object>(
  plural: "schedules" | "watches",
  items: ReadonlyArray<A | Unreadable>
): Effect.Effect<ReadonlyArray<A>, StoreError> => {
  const unreadable = items.filter(isUnreadable)
  if (unreadable.length === 0) return Effect.succeed(items as ReadonlyArray<A>)
  const names = quoted(unreadable.map(({ name }) => name))
  const message = `This process cannot read ${unreadable.length} of the ${items.length} ${plural}: ${names}. ${unreadable[0]!.unreadable}`
  return new StoreError({ message, permanent: true })
}

/**
 * Ends a run that is active on another task list, so that it can start again on this task list. Says whether a run was
 * ended.
 */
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
