import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { dual } from "effect/Function"
import type * as Scope from "effect/Scope"
import { messageOf } from "../../internal/text.ts"
import { CurrentRun } from "../model/CurrentRun.ts"
import { CurrentPlacement, Purpose } from "./commands.ts"
import { UndoFailed } from "./outcome.ts"
import { keepKeys, logCalls, type PastCall } from "./UnfinishedCalls.ts"

/** Undoes a step, given its result and the reason why the body ends. */
export type Undo<A, R> = (value: A, cause: Cause.Cause<unknown>) => Effect.Effect<unknown, unknown, R>

/** Whether a call has the key of an earlier successful call, whose own undo is still to come. */
const repeatsSuccess = ({ repeats }: PastCall): boolean =>
  repeats !== undefined && "hasSucceeded" in repeats && (repeats.hasSucceeded || repeatsSuccess(repeats))

/**
 * Runs the undo of a step that made the calls `undone`. If a block that lost its worker made those calls twice with one
 * key, the two undos share a key as well.
 */
const compensate = (undo: Effect.Effect<unknown, unknown>, undone: ReadonlyArray<PastCall>): Effect.Effect<void> => {
  const calls: Array<PastCall> = []
  for (const call of undone) call.isUndone = true
  return logCalls(undo, calls).pipe(
    Effect.flatMap(() => (undone.some(repeatsSuccess) ? keepKeys(calls) : Effect.void)),
    Effect.catch((error) => Effect.die(new UndoFailed({ message: messageOf(error) }))),
    Effect.provideService(Purpose, "compensation"),
    // Any worker may run the undo, because the worker that `onOneWorker` chose may have been lost.
    Effect.provideService(CurrentPlacement, undefined)
  )
}

/**
 * Runs a step, and undoes it if the body later fails, is cancelled or times out. Steps are undone last first. Like the acquisition
 * in `Effect.acquireRelease`, the step is not interrupted, so it is always known whether it needs undoing. Inside
 * `Effect.scoped`, only a failure of that block undoes it.
 *
 * @example
 * ```ts
 * import { Schema } from "effect"
 * import { Activity, Workflow } from "effect-pulse"
 *
 * const Reserve = Activity.make("Reserve", { success: Schema.String })
 * const Release = Activity.make("Release", { payload: Schema.String })
 * const seat = Workflow.withCompensation(Reserve.execute(), (id) => Release.execute(id))
 * ```
 */
export const withCompensation: {
  <A, R2>(
    undo: Undo<A, R2>
  ): <E, R>(step: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R | R2 | CurrentRun | Scope.Scope>
  <A, E, R, R2>(
    step: Effect.Effect<A, E, R>,
    undo: Undo<NoInfer<A>, R2>
  ): Effect.Effect<A, E, R | R2 | CurrentRun | Scope.Scope>
} = dual(2, <A, E, R>(step: Effect.Effect<A, E, R>, undo: Undo<A, never>) =>
  CurrentRun.use((run) => {
    const calls: Array<PastCall> = []
    return Effect.acquireRelease(logCalls(step, calls), (value, exit) =>
      Exit.isSuccess(exit) || run.isContinuing() ? Effect.void : compensate(undo(value, exit.cause), calls)
    )
  })
)
