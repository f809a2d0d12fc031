// The actions on one run.
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { failedStatuses } from "../runtime/contract/failures.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action } from "./action.ts"
import { endOne } from "./endActions.ts"
import { type Content, markup } from "./html.ts"
import type { Reading } from "./layout.ts"
import { address, button, withRunLinks } from "./links.ts"
import { signal, update } from "./messageActions.ts"
import { buttons, note } from "./parts.ts"
import { doneIf } from "./report.ts"
import { whyNeverResumed } from "./resumable.ts"
import { resume } from "./resumeAction.ts"
import { onOneRun, type RunAction } from "./runAction.ts"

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

const dismiss: RunAction = {
  name: "Dismiss",
  suits: ({ dismissed, status }) => failedStatuses.includes(status) && !dismissed,
  preview: () =>
    Effect.succeed({
      effect:
        "The run leaves the front page, and a resume by filter passes it over. A line that it holds goes on without it."
    }),
  perform: ({ id }) =>
    Effect.map(Runs.dismiss(id), (isDone) =>
      doneIf(isDone, `Run "${id}" is dismissed.`, `Run "${id}" was dismissed already.`)
    )
}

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
        `Run "${id}" is not parked by a signal with that reference.`
      )
    )
}

const all = {
  "retry-now": retryNow,
  resume,
  dismiss,
  update,
  signal,
  "discard-signal": discardSignal,
  cancel: endOne("cancel"),
  terminate: endOne("terminate")
}

/**
 * The buttons of the actions that suit a run. A run that cannot be resumed shows the reason in place of the resume
 * button.
 */
export const runButtons = Effect.fnUntraced(function* (run: Runs.RunDescription): Reading<Content> {
  const refusal = resume.suits(run) ? yield* whyNeverResumed(run) : undefined
  const offered = Object.entries(all).filter(([, action]) => action.suits(run) && !(action === resume && refusal))
  return [
    buttons(offered.map(([page, { name }]) => button(address(page, { id: run.id }), name))),
    refusal && note(withRunLinks(refusal, run.parent === undefined ? [] : [run.parent]))
  ]
})

/** The actions on one run, by their pages. */
export const runActions: Readonly<Record<string, Action>> = Record.map(all, onOneRun)
