// An action is two pages at one address. A GET shows what the action would touch, and that page's form posts to carry
// the action out.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { oneLine } from "../internal/text.ts"
import type { Engine } from "../runtime/contract/service.ts"
import { type Content, type Html, markup } from "./html.ts"
import { onBadInput, type Page, type Read, type Reading } from "./layout.ts"
import { address, link } from "./links.ts"
import { claim, firstReport, isRecent, formKeyOf, newNonce, nonceAfter, saveReport } from "./once.ts"
import { note, paragraph, section } from "./parts.ts"
import { detailsOf, type Report, verdicts } from "./report.ts"

/** What an action would do. */
export interface Preview {
  readonly title: string
  /** The action's effect, in a sentence or two. */
  readonly effect: Content
  /** What the action would touch. */
  readonly touches: Content
  /** The words on the action's button, or `false` if there is nothing to do. */
  readonly confirm: string | false
  /** The fields that the operator fills in. */
  readonly fields?: Content
  /** Records what the preview showed, so that the action touches nothing else. */
  readonly shown: Readonly<Record<string, string | number>>
}

/** A form that has been posted. */
export interface Posted {
  /** What the operator has filled in. */
  readonly form: URLSearchParams
  /** The `shown` of the form's preview. */
  readonly shown: URLSearchParams
  /** A key that is the same for each post of one form with the same fields. */
  readonly key: string
}

/** Something that changes runs, schedules or task lists. */
export interface Action {
  /** The page on which the action is offered. */
  readonly back: (query: URLSearchParams) => string
  /** `form` has what was typed before, if the preview is shown again. */
  readonly preview: (query: URLSearchParams, form: URLSearchParams) => Read<Preview>
  /** Carries the action out. It throws a `RangeError`, before it changes anything, on a field that is invalid. */
  readonly perform: (query: URLSearchParams, posted: Posted) => Read<Report>
  /** Set if the engine gives a repeat with the same `key` the first answer, which may come only after the first post. */
  readonly engineAnswersRepeats?: boolean | undefined
}

/** The page of an action, and the parameters of its address apart from the nonce. */
export interface Place {
  readonly page: string
  readonly query: URLSearchParams
}

/** A checkbox. If the form is shown again, the box is as the operator left it. */
export const checkbox = (name: string, words: string, form: URLSearchParams, value: string | number = "on"): Html =>
  markup`<label><input type="checkbox" name="${name}" value="${value}" ${form.has(name) && "checked"}> ${words}</label>`

/** The page that asks for an action to be confirmed, perhaps again after a `problem` with a field. */
export const previewPage = (
  action: Action,
  { page, query }: Place,
  nonce: string,
  form = new URLSearchParams(),
  problem?: string
): Read<Page> =>
  Effect.map(action.preview(query, form), ({ confirm, effect, fields, shown, title, touches }) => {
    const facts = new URLSearchParams(Object.entries(shown).map(([name, value]) => [name, String(value)]))
    const back = link(action.back(query), "Back")
    const ask = confirm
      ? markup`<form class="confirm" method="post" action="${address(page, { nonce }, query)}">
          <input type="hidden" name="nonce" value="${nonce}"><input type="hidden" name="shown" value="${String(facts)}">
          ${fields}<div class="buttons"><button>${confirm}</button>${back}</div></form>`
      : paragraph(back)
    return {
      title,
      status: problem === undefined ? 200 : 400,
      body: [
        problem !== undefined && section("problem", verdicts.invalid[0], paragraph(problem), "failed"),
        paragraph(effect),
        ask,
        touches
      ]
    }
  })

const reportOf = (perform: () => Read<Report>): Effect.Effect<Report, never, Engine> =>
  Effect.catch(
    onBadInput(Effect.suspend(perform), (words) => Effect.succeed<Report>({ verdict: "invalid", words })),
    (error) =>
      Effect.succeed<Report>(
        error._tag === "StoreError" || error.reason._tag === "StoreFailed"
          ? {
              verdict: "unsure",
              words: `${error.message} The action may have taken effect all the same, so look before you try again.`
            }
          : { verdict: "refused", words: error.message }
      )
  )

const carryOut = Effect.fnUntraced(function* (action: Action, query: URLSearchParams, posted: Posted) {
  const perform = reportOf(() => action.perform(query, posted))
  if (!(yield* claim(posted.key)))
    return { isRepeat: true, report: yield* action.engineAnswersRepeats ? perform : firstReport(posted.key) }
  const report = yield* perform
  if (report.verdict !== "invalid") yield* Effect.logInfo(`Dashboard: ${oneLine(report.words, 2000)}`)
  if (!action.engineAnswersRepeats) yield* Effect.ignore(saveReport(posted.key, report))
  return { isRepeat: false, report }
})

/** Carries an action out, to its end even if the browser goes away, and gives the page that says how it went. */
export const resultPage = Effect.fnUntraced(function* (
  action: Action,
  place: Place,
  body: URLSearchParams
): Reading<Page> {
  const [{ page, query }, nonce] = [place, body.get("nonce") ?? ""]
  const form = new URLSearchParams([...body].filter(([name]) => name !== "nonce" && name !== "shown"))
  if (!(yield* isRecent(nonce)))
    return yield* previewPage(action, place, yield* newNonce, form, "That preview was too old. Here is a new one.")
  // After the browser's Back button a preview is made anew under its old nonce, so the preview's content is no part of
  // the key.
  const key = formKeyOf(nonce, `${page}?${query} ${form}`)
  const posted = { form, shown: new URLSearchParams(body.get("shown") ?? ""), key }
  const { isRepeat, report } = yield* Effect.flatMap(Effect.forkDetach(carryOut(action, query, posted)), Fiber.join)
  if (report.verdict === "invalid") return yield* previewPage(action, place, nonceAfter(nonce, key), form, report.words)
  const [title, status, tone] = verdicts[report.verdict]
  const again = link(address(page, {}, query), "open a new form")
  return {
    title,
    status,
    body: [
      section("result", "", paragraph(report.words), tone),
      isRepeat && note(markup`This form was sent before, and has not acted a second time. To act again, ${again}.`),
      paragraph(link(action.back(query), "Back")),
      detailsOf(report)
    ]
  }
})
