// An action is two pages at one address. A GET shows what it would touch, and that page's form posts to carry it out.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { oneLine } from "../internal/text.ts"
import { type Content, markup } from "./html.ts"
import { onBadInput, type Page, type Read } from "./layout.ts"
import { link } from "./links.ts"
import { paragraph, section } from "./parts.ts"

/** What an action would do. */
export interface Preview {
  readonly title: string
  /** Its effect, in a sentence or two. */
  readonly effect: Content
  /** What it would touch. */
  readonly touches: Content
  /** The words on its button, unless there is nothing to do. */
  readonly confirm: string | false
  /** What to ask for. */
  readonly fields?: Content
  /** Says what was shown, so that the action touches nothing else. */
  readonly shown: Readonly<Record<string, string | number>>
}

/** What an action has done or refused. */
export interface Report {
  readonly isDone: boolean
  /** Set if a part of it was refused. */
  readonly isPartial?: boolean
  readonly words: string
  readonly details?: Content
}

/** Something that changes runs or schedules. */
export interface Action {
  /** The page that it is offered on. */
  readonly back: (query: URLSearchParams) => string
  /** `form` has what was typed before, if the preview is shown again. */
  readonly preview: (query: URLSearchParams, form: URLSearchParams) => Read<Preview>
  /** It throws a `RangeError`, before it changes anything, on a field that is invalid. */
  readonly perform: (query: URLSearchParams, form: URLSearchParams) => Read<Report>
}

/** The page that asks for an action to be confirmed, perhaps again after a `problem` with a field. */
export const previewPage = (
  action: Action,
  query: URLSearchParams,
  form = new URLSearchParams(),
  problem?: string
): Read<Page> =>
  Effect.map(action.preview(query, form), ({ confirm, effect, fields, shown, title, touches }) => {
    const hidden = Object.entries(shown).map(
      ([name, value]) => markup`<input type="hidden" name="${name}" value="${value}">`
    )
    const back = link(action.back(query), "Back")
    const ask = confirm
      ? markup`<form class="confirm" method="post">${hidden}${fields}<div class="buttons"><button>${confirm}</button>${back}</div></form>`
      : paragraph(back)
    return {
      title,
      live: false,
      status: problem === undefined ? 200 : 400,
      body: [
        problem !== undefined && section("problem", "Nothing was done", paragraph(problem), "failed"),
        paragraph(effect),
        ask,
        touches
      ]
    }
  })

/** Carries an action out, to its end even if the browser goes away, and gives the page that says how it went. */
export const resultPage = (action: Action, query: URLSearchParams, form: URLSearchParams): Read<Page> => {
  const page = (title: string, status: number, words: string, details?: Content): Effect.Effect<Page> =>
    Effect.as(Effect.logInfo(`Dashboard: ${oneLine(words, 2000)}`), {
      title,
      status,
      live: false,
      body: [
        section("result", "", paragraph(words), status === 200 ? "succeeded" : "failed"),
        paragraph(link(action.back(query), "Back")),
        details
      ]
    })
  const outcome = Effect.matchEffect(
    Effect.suspend(() => action.perform(query, form)),
    {
      onSuccess: ({ details, isDone, isPartial, words }) =>
        page(isDone ? (isPartial ? "Partly done" : "Done") : "Not done", isDone ? 200 : 409, words, details),
      onFailure: (error) =>
        error._tag === "StoreError" || error.reason._tag === "StoreFailed"
          ? page(
              "Not confirmed",
              503,
              `${error.message} The action may have taken effect all the same, so look before you try again.`
            )
          : page("Refused", 409, error.message)
    }
  )
  return onBadInput(Effect.flatMap(Effect.forkDetach(outcome), Fiber.join), (message) =>
    previewPage(action, query, form, message)
  )
}
