// The runs that are failing or have failed, by their cause, as the front page and Retries show them.
import * as Effect from "effect/Effect"
import { field } from "../internal/errors.ts"
import { counted, oneLine } from "../internal/text.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { FailingActivity, FailingWorkflow } from "../runtime/contract/views.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import { factsOf, type FailedAttempt } from "../runtime/model/ActivityError.ts"
import * as Runs from "../runtime/Runs.ts"
import { type Content, markup } from "./html.ts"
import { address, button, idFor, runLink, runsLink } from "./links.ts"
import { folded, type Row, short, table, timeAgo } from "./parts.ts"
import { mayResumeSome } from "./resumable.ts"

/** The most failures that are shown at once. Each failure costs a read of some of its runs. */
const shown = 10

type Failure = FailingActivity | FailingWorkflow

/** Runs with one cause, with the error message of the newest run, and whether any of the runs may be resumed. */
export type Failing = Failure & { readonly example?: string | undefined; readonly mayResume?: boolean }

const causeOf = (failure: Failure): Readonly<Record<string, string>> =>
  "activity" in failure
    ? { activity: failure.activity, code: failure.code }
    : { workflow: failure.workflow, ownCode: failure.ownCode }

/** The name of the activity or the workflow that has failed. */
export const nameOf = (failure: Failure): string => ("activity" in failure ? failure.activity : failure.workflow)

const wordsOf = (attempts: ReadonlyArray<FailedAttempt>, code: string): string | undefined => {
  const cause = attempts.findLast((attempt) => factsOf(attempt.cause).code === code)?.cause
  return cause?._tag === "Failed" ? cause.message : undefined
}

const exampleOf = Effect.fnUntraced(
  function* (failure: Failure) {
    const [newest] = yield* Runs.list({ ...causeOf(failure), dismissed: false, limit: 1 })
    if (newest === undefined) return undefined
    const { activities, id, outcome } = yield* Runs.describe(newest.id)
    if (!("activity" in failure)) return outcome && problemOf(id, outcome)
    const open = activities.flatMap(({ activity, attempts }) => (activity === failure.activity ? attempts : []))
    if (outcome === undefined) return wordsOf(open, failure.code)
    // An `ActivityError` has the attempt's own message in its reason, without the words about retries.
    const own = field(field(field(outcome, "error"), "reason"), "message")
    if (typeof own === "string") return own
    // The outcome of a run that has timed out does not say what it was retrying.
    const retried = (yield* Runs.history(id)).flatMap((event) => (event._tag === "AttemptFailed" ? event.attempt : []))
    return wordsOf(retried, failure.code) ?? problemOf(id, outcome)
  },
  Effect.orElseSucceed(() => undefined)
)

/** Reads an example error for each of the first failures. */
export const lookInto = (all: ReadonlyArray<Failure>, actions: boolean): Effect.Effect<Array<Failing>, never, Engine> =>
  Effect.forEach(
    all,
    Effect.fnUntraced(function* (failure, index) {
      if (index >= shown) return failure
      const mayResume =
        actions && failure.failed > 0 && (yield* mayResumeSome({ ...causeOf(failure), dismissed: false }))
      return { ...failure, mayResume, example: yield* exampleOf(failure) }
    }),
    { concurrency: shown }
  )

const toRow = (failure: Failing, now: number): Row => {
  const { example, failed, mayResume = true, since, timedOut } = failure
  const cause = causeOf(failure)
  const { retrying, watches = [] } = "activity" in failure ? failure : { retrying: undefined }
  const undismissed = { ...cause, dismissed: "false" }
  const count = (size: number, status: Runs.Status): Content =>
    size > 0 && short(runsLink({ ...(status === "running" ? cause : undismissed), status }, counted(size, "run")))
  return {
    id: idFor("failing", ...Object.entries(cause).flat()),
    cells: [
      [
        runsLink(cause, nameOf(failure)),
        watches.map(
          (watch) => markup`<div>${runLink(watch.id, watch.name)} <span class="muted">${watch.folder}</span></div>`
        )
      ],
      markup`<b>${cause.code ?? cause.ownCode}</b> <span class="muted">${example && oneLine(example, 160)}</span>`,
      timeAgo(since, now),
      ...(retrying === undefined ? [] : [count(retrying, "running")]),
      count(failed, "failed"),
      count(timedOut, "timedOut"),
      [
        Boolean(retrying) && button(address("retry-all", cause), "Retry now"),
        failed > 0 && mayResume && button(address("resume-all", undismissed), "Resume"),
        failed + timedOut > 0 && button(address("dismiss-all", undismissed), "Dismiss")
      ]
    ]
  }
}

/** Failures of one kind, each with its error, since when it has lasted, and links to its runs. */
export const failuresTable = (all: ReadonlyArray<Failing>, now: number, actions: boolean): Content => {
  const first = all.some((each) => "activity" in each)
    ? ["Activity", "Error", "Since", "Retrying"]
    : ["Workflow", "Error", "Since"]
  const head = [...first, "Failed", "Timed out", ...(actions ? ["Repair"] : [])]
  const rows = all.map((each) => toRow(each, now))
  return folded(rows, shown, (some) => table(head, some))
}
