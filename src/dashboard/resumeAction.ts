// The action that resumes one run.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { checkCount } from "../internal/checks.ts"
import { counted } from "../internal/text.ts"
import { namesStep } from "../runtime/decider/fatalFailure.ts"
import { describeStep } from "../runtime/decider/matching.ts"
import { resumePoint } from "../runtime/decider/resumePoint.ts"
import { isRequest } from "../runtime/model/history.ts"
import * as Runs from "../runtime/Runs.ts"
import { checkbox } from "./action.ts"
import { type Content, markup } from "./html.ts"
import { runLink } from "./links.ts"
import type { RunAction } from "./runAction.ts"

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

/** Resumes a failed run, with the risks that the operator has ruled out. */
export const resume: RunAction = {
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
    return { effect: markup`As it stands, this will be refused: ${point.failure.message}${hint}`, fields: consentFields(form) }
  }),
  perform({ id }, { form }) {
    const consent = {
      repeatAtMostOnce: form.has("repeatAtMostOnce"),
      ignoreFinalizers: form.has("ignoreFinalizers"),
      keepLaterSteps: form.has("keepLaterSteps"),
      fromStep: form.get("fromStep") ? checkCount("fromStep", Number(form.get("fromStep"))) : undefined
    }
    return Effect.as(Runs.resume(id, consent), { verdict: "done", words: `Run "${id}" is resumed.` })
  }
}
