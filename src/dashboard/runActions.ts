// The actions on one run.
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { checkCount } from "../internal/checks.ts"
import { shortHash, uniqueId } from "../internal/ids.ts"
import { parseExactJson } from "../internal/numbers.ts"
import { counted, messageOf } from "../internal/text.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { namesStep } from "../runtime/decider/fatalFailure.ts"
import { describeStep } from "../runtime/decider/matching.ts"
import { resumePoint } from "../runtime/decider/resumePoint.ts"
import { isRequest } from "../runtime/model/history.ts"
import { scheduleOf } from "../runtime/model/ownRuns.ts"
import * as Runs from "../runtime/Runs.ts"
import * as Signal from "../runtime/Signal.ts"
import type { Action, Preview, Report } from "./action.ts"
import { type Content, type Html, markup } from "./html.ts"
import type { Read } from "./layout.ts"
import { address, button, runAddress, runLink } from "./links.ts"
import { buttons, section } from "./parts.ts"
import { runSummary, waits } from "./runParts.ts"

interface RunAction {
  readonly name: string
  readonly suits: (run: Runs.RunDescription) => boolean
  /** Set if it must not follow an attempt that has failed since its preview, as it would if its form were posted again. */
  readonly costsRetry?: true
  readonly preview: (run: Runs.RunDescription, form: URLSearchParams) => Read<Pick<Preview, "effect" | "fields">>
  readonly perform: (run: Runs.RunDescription, form: URLSearchParams) => Read<Report>
}

const isOpen = ({ endedAt }: Runs.RunDescription): boolean => endedAt === undefined

const answer = (isDone: boolean, done: string, otherwise: string): Report => ({
  isDone,
  words: isDone ? done : otherwise
})

const checkbox = (name: string, words: string, form: URLSearchParams): Html =>
  markup`<label><input type="checkbox" name="${name}" ${form.has(name) && "checked"}> ${words}</label>`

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
      answer(isDone, `Run "${id}" is being retried.`, `Run "${id}" has no backoff to skip.`)
    )
}

const consentFields = (form: URLSearchParams): Content => [
  checkbox(
    "repeatAtMostOnce",
    "repeatAtMostOnce: its atMostOnce step or POST has had no effect, and may run again",
    form
  ),
  checkbox("ignoreFinalizers", "ignoreFinalizers: the finalizers that ran after its failure undid nothing", form),
  checkbox(
    "keepLaterSteps",
    "keepLaterSteps: the steps that it took after its failure, such as a refund, may stand",
    form
  ),
  markup`<label>fromStep<input type="number" min="1" name="fromStep" value="${form.get("fromStep") ?? ""}"></label>`
]

const resume: RunAction = {
  name: "Resume",
  suits: ({ status }) => status === "failed",
  preview: Effect.fnUntraced(function* ({ id, outcome, parent }, form) {
    const history = yield* Runs.history(id)
    const point = resumePoint(history.slice(0, -1), outcome!, { isChild: false, takesFromStep: true })
    const failedStep = namesStep(outcome!) ? (outcome.step ?? undefined) : undefined
    const hint =
      parent !== undefined &&
      markup` Unless it is detached, look at its parent, ${runLink(parent)}. If that has failed, resume it instead. If it has gone on, set fromStep${failedStep !== undefined && ` to ${failedStep}`} to confirm that nothing has taken this child's place.`
    if (Result.isSuccess(point)) {
      const {
        children,
        from: [, failure]
      } = point.success
      const request = history.findLast((event) => isRequest(event) && "step" in failure && event.step === failure.step)!
      const others =
        children.length > 0 &&
        `, and so ${children.length === 1 ? "does" : "do"} ${counted(children.length, "child", "children")}`
      return {
        effect: markup`The run goes on from ${describeStep(request)}, with fresh retries${others}. Steps that had succeeded before do not run again.${hint}`,
        // A refusal may also come from a child's history, or from the parent.
        fields: (children.length > 0 || parent !== undefined) && consentFields(form)
      }
    }
    return {
      effect: markup`As it stands, this will be refused: ${point.failure.message}${hint}`,
      fields: consentFields(form)
    }
  }),
  perform({ id }, form) {
    const consent = {
      repeatAtMostOnce: form.has("repeatAtMostOnce"),
      ignoreFinalizers: form.has("ignoreFinalizers"),
      keepLaterSteps: form.has("keepLaterSteps"),
      fromStep: form.get("fromStep") ? checkCount("fromStep", Number(form.get("fromStep"))) : undefined
    }
    return Effect.as(Runs.resume(id, consent), { isDone: true, words: `Run "${id}" is resumed.` })
  }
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
  perform: ({ id }, form) =>
    Effect.map(end(id, { note: form.get("note") || undefined }), (isDone) =>
      answer(isDone, `Run "${id}" ${done}.`, `Run "${id}" had ended already.`)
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

/** Throws a `RangeError` on text that is no JSON, or that has a number which would be rounded. */
const parseValue = (text: string): Schema.Json =>
  Result.getOrThrowWith(
    Result.try(() => parseExactJson(text.trim() || "null")),
    (error) => new RangeError(`The value must be JSON, such as {"by":"sales"} or "text": ${messageOf(error)}.`)
  )

const signal: RunAction = {
  name: "Signal",
  suits: isOpen,
  preview: ({ awaitedSignals }, form) =>
    Effect.succeed({
      effect: "The run gets one signal. A value that does not fit the signal's Schema parks the run.",
      fields: markup`<label>Signal<input name="signal" list="awaited" required value="${form.get("signal") ?? (awaitedSignals.length === 1 && awaitedSignals[0])}"></label>
        <datalist id="awaited">${awaitedSignals.map((name) => markup`<option value="${name}">`)}</datalist>
        <label>Value, as JSON; empty for none<textarea name="value" rows="5">${form.get("value") ?? ""}</textarea></label>`
    }),
  perform({ id }, form) {
    const [name, value] = [form.get("signal") ?? "", parseValue(form.get("value") ?? "")]
    // A form that is posted twice sends one signal, unless it was changed in between.
    const key = `${form.get("nonce")}/${shortHash(JSON.stringify([name, value]))}`
    return Effect.as(Signal.make(name, Schema.Json).send(id, value, { key }), {
      isDone: true,
      words: `Signal "${name}" is sent to run "${id}".`
    })
  }
}

const discardSignal: RunAction = {
  name: "Discard a signal",
  suits: ({ quarantined, status }) => status === "parked" && !quarantined,
  preview: ({ parked }) =>
    Effect.succeed({
      effect: markup`A signal or request that does not fit its Schema is dropped for good, and the run goes on. This helps only if the reason gives a reference: <b>${parked}</b>`,
      fields: markup`<label>Reference<input name="reference" required></label>`
    }),
  perform: ({ id }, form) =>
    Effect.map(Runs.discardSignal(id, form.get("reference")?.trim() ?? ""), (isDone) =>
      answer(
        isDone,
        `Run "${id}" drops the signal of that reference. Its events then say so.`,
        `Run "${id}" is not parked.`
      )
    )
}

const all = { "retry-now": retryNow, resume, signal, "discard-signal": discardSignal, cancel, terminate }

/** The buttons of the actions that suit a run. */
export const runButtons = (run: Runs.RunDescription): Content =>
  buttons(
    Object.entries(all).map(([page, { name, suits }]) => suits(run) && button(address(page, { id: run.id }), name))
  )

const toAction = ({ costsRetry, name, perform, preview, suits }: RunAction): Action => ({
  back: (query) => runAddress(query.get("id") ?? ""),
  preview: Effect.fnUntraced(function* (query, form) {
    const [run, now] = [yield* Runs.describe(query.get("id") ?? ""), yield* engineTime]
    return {
      title: `${name}: ${run.id}`,
      ...(suits(run) ? yield* preview(run, form) : { effect: "There is nothing to do for this run as it is now." }),
      confirm: suits(run) && name,
      touches: [section("run", runLink(run.id), runSummary(run, now)), waits(run, now)],
      shown: {
        startedAt: run.startedAt,
        endedAt: run.endedAt ?? "",
        failedAt: run.lastFailure?.at ?? "",
        nonce: uniqueId(yield* Effect.context<never>())
      }
    }
  }),
  perform: Effect.fnUntraced(function* (query, form) {
    const run = yield* Runs.describe(query.get("id") ?? "")
    const refusal = (why: string): Report => ({ isDone: false, words: `Run "${run.id}" ${why}, so nothing was done.` })
    if (String(run.startedAt) !== form.get("startedAt"))
      return refusal("is a new run with the id of the one that was shown")
    if (String(run.endedAt ?? "") !== form.get("endedAt"))
      return refusal(`has ${run.endedAt === undefined ? "been resumed" : "ended"} since it was shown`)
    if (costsRetry && String(run.lastFailure?.at ?? "") !== form.get("failedAt"))
      return refusal("has been tried again since it was shown")
    return yield* perform(run, form)
  })
})

/** The actions on one run, by their pages. */
export const runActions: Readonly<Record<string, Action>> = Record.map(all, toAction)
