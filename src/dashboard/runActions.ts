// The actions on one run.
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { scheduleOf } from "../runtime/model/ownRuns.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action } from "./action.ts"
import { type Content, markup } from "./html.ts"
import { address, button } from "./links.ts"
import { signal, update } from "./messageActions.ts"
import { buttons } from "./parts.ts"
import { doneIf } from "./report.ts"
import { resume } from "./resumeAction.ts"
import { isOpen, onOneRun, type RunAction } from "./runAction.ts"

const retryNow: RunAction = {
  name: "Retry now",
  costsRetry: true,
  suits: ({ activities, status }) => status === "parked" || activities.some(({ state }) => state === "backoff"),
  preview: ({ status }) =>
    Effect.succeed({
      effect: `${status === "parked" ? "The run is given another try. " : ""}Each activity that waits out a backoff is tried at once, which uses up one of its retries.`
    }),
  perform: ({ id }) =>
    Effect.map(Runs.retryNow(id), (isDone) =>
      doneIf(isDone, `Run "${id}" is being retried.`, `Run "${id}" has no backoff to skip.`)
    )
}

const ending = (
  name: string,
  end: typeof Runs.cancel,
  effect: (run: Runs.RunDescription) => string,
  done: string
): RunAction => ({
  name,
  suits: isOpen,
  preview: (run) =>
    Effect.succeed({
      effect: [
        effect(run),
        scheduleOf(run) !== undefined &&
          markup` <b>This is a schedule's own run, so ending it removes the schedule.</b>`
      ],
      fields: markup`<label>A note for its history, if you like<input name="note" size="36"></label>`
    }),
  perform: ({ id }, { form }) =>
    Effect.map(end(id, { note: form.get("note") || undefined }), (isDone) =>
      doneIf(isDone, `Run "${id}" ${done}.`, `Run "${id}" had ended already.`)
    )
})

const cancel = ending(
  "Cancel",
  Runs.cancel,
  ({ status }) =>
    "The body is interrupted, with its activities and children. Its finalizers and its compensation run." +
    (status === "parked"
      ? " It is parked, so this may wait for code that can carry it on. Terminate ends it now, and undoes nothing."
      : ""),
  "is being cancelled"
)

const terminate = ending(
  "Terminate",
  Runs.terminate,
  () =>
    "The run ends at once, with its activities and the children that are not detached. No finalizer or compensation runs, and it cannot be resumed.",
  "is terminated"
)

const discardSignal: RunAction = {
  name: "Discard a signal",
  suits: ({ quarantined, status }) => status === "parked" && !quarantined,
  preview: ({ parked }) =>
    Effect.succeed({
      effect: markup`A signal or request that does not fit its Schema is dropped for good, and the run goes on. This helps only if the reason gives a reference: <b>${parked}</b>`,
      fields: markup`<label>Reference<input name="reference" required></label>`
    }),
  perform: ({ id }, { form }) =>
    Effect.map(Runs.discardSignal(id, form.get("reference")?.trim() ?? ""), (isDone) =>
      doneIf(
        isDone,
        `Run "${id}" drops the signal of that reference. Its events then say so.`,
        `Run "${id}" is not parked.`
      )
    )
}

const all = { "retry-now": retryNow, resume, update, signal, "discard-signal": discardSignal, cancel, terminate }

/** The buttons of the actions that suit a run. */
export const runButtons = (run: Runs.RunDescription): Content =>
  buttons(
    Object.entries(all).map(([page, { name, suits }]) => suits(run) && button(address(page, { id: run.id }), name))
  )

/** The actions on one run, by their pages. */
export const runActions: Readonly<Record<string, Action>> = Record.map(all, onOneRun)
