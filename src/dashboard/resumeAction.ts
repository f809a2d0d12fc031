// The action that resumes one run. Its preview asks for just those confirmations that the engine would ask for.
import * as Effect from "effect/Effect"
import { checkCount } from "../internal/checks.ts"
import { Engine } from "../runtime/contract/service.ts"
import { describeStep } from "../runtime/decider/matching.ts"
import type { Consent } from "../runtime/decider/resumePoint.ts"
import { isOpeningEvent } from "../runtime/model/history.ts"
import * as Runs from "../runtime/Runs.ts"
import { checkbox } from "./action.ts"
import { type Content, markup } from "./html.ts"
import { withRunLinks } from "./links.ts"
import { note } from "./parts.ts"
import { type Prospect, prospectOf } from "./resumable.ts"
import type { RunAction } from "./runAction.ts"

/** What the operator confirms with each option. */
const confirmations: Readonly<Record<keyof Consent, string>> = {
  repeatAtMostOnce: "its atMostOnce step or POST has had no effect, and may run again",
  ignoreFinalizers: "the finalizers that ran after its failure undid nothing",
  keepLaterSteps: "the steps that it took after its failure, such as a refund, may stand",
  fromStep: "nothing has taken the place of its failed step, such as a fallback",
  withoutParent: "nothing has taken the place of this child in its parent, such as a fallback"
}

const failedStepOf = ({ outcome }: Runs.RunDescription): number | undefined =>
  (outcome && "step" in outcome && outcome.step) || undefined

/**
 * The refusals that a resume meets one after another as each is lifted, and the prospect of the resume after the last
 * refusal.
 */
const hurdlesOf = Effect.fnUntraced(function* (run: Runs.RunDescription) {
  const hurdles = new Map<keyof Consent, string>()
  for (let consent: Consent = {}; ;) {
    const prospect: Prospect = yield* prospectOf(run, consent)
    if (typeof prospect === "string" || !prospect.needs || hurdles.has(prospect.needs)) return { hurdles, prospect }
    hurdles.set(prospect.needs, prospect.message)
    const value = prospect.needs === "fromStep" ? failedStepOf(run) : true
    if (value === undefined) return { hurdles, prospect: "unknown" as const }
    consent = { ...consent, [prospect.needs]: value }
  }
})

const fieldFor = (option: keyof Consent, step: number | undefined, form: URLSearchParams): Content =>
  option === "fromStep" && step === undefined
    ? markup`<label>fromStep: the number of the failed step to go on from<input type="number" min="1" name="fromStep" value="${form.get("fromStep") ?? ""}"></label>`
    : checkbox(option, `${option}: ${confirmations[option]}`, form, option === "fromStep" ? step : undefined)

/** Resumes a failed run, with the risks that the operator has ruled out. */
export const resume: RunAction = {
  name: "Resume",
  suits: ({ status }) => status === "failed",
  preview: Effect.fnUntraced(function* (run, form) {
    const [{ hurdles, prospect }, step] = [yield* hurdlesOf(run), failedStepOf(run)]
    const linked = (message: string): Content => withRunLinks(message, run.parent === undefined ? [] : [run.parent])
    if (typeof prospect === "object") return { effect: linked(prospect.message), confirm: false }
    const opening = (yield* Runs.history(run.id)).findLast((event) => isOpeningEvent(event) && event.step === step)
    const options = prospect === "unknown" ? (Object.keys(confirmations) as Array<keyof Consent>) : [...hurdles.keys()]
    return {
      effect: [
        `The run goes on from ${opening ? describeStep(opening) : "its failed step"}, with fresh retries. Steps that had succeeded before do not run again.`,
        hurdles.size > 0
          ? markup` <b>It will be refused unless you confirm what follows.</b>`
          : prospect === "unknown" && " The engine cannot tell now whether it would refuse that."
      ],
      fields: options.map((option) => [
        hurdles.has(option) && note(linked(hurdles.get(option)!)),
        fieldFor(option, step, form)
      ])
    }
  }),
  perform: Effect.fnUntraced(function* ({ id, key }, { form }) {
    yield* (yield* Engine).resume(id, {
      key,
      repeatAtMostOnce: form.has("repeatAtMostOnce"),
      ignoreFinalizers: form.has("ignoreFinalizers"),
      keepLaterSteps: form.has("keepLaterSteps"),
      withoutParent: form.has("withoutParent"),
      fromStep: form.get("fromStep") ? checkCount("fromStep", Number(form.get("fromStep"))) : undefined
    })
    return { verdict: "done", words: `Run "${id}" is resumed.` }
  })
}
