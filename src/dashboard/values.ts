// Stored values and errors, cut short on a run's page and whole on pages of their own.
import * as Effect from "effect/Effect"
import { utc } from "../diagnosis/narrate.ts"
import { type Event, type Outcome, positioned } from "../runtime/model/history.ts"
import * as Runs from "../runtime/Runs.ts"
import { type Content, type Html, markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { link, runLink } from "./links.ts"
import { note, paragraph, section } from "./parts.ts"

/** Indenting a deep value can make it a thousand times as long, so a large value is left as it is. */
const asText = (value: unknown): string => {
  const text = JSON.stringify(value)
  return text.length > 80 && text.length < 20_000 ? JSON.stringify(value, undefined, 2) : text
}

/** A text with its lines as they are. */
export const block = (text: string): Html => markup`<pre>${text}</pre>`

/** A value as JSON, with nothing cut short. */
export const wholeValue = (value: unknown): Html => block(asText(value))

const longest = 1000

/** A value as JSON. If it is long, a link leads to the whole of it. */
export const excerpt = (value: unknown, whole: string): Content => {
  const text = asText(value)
  return text.length > longest
    ? [block(`${text.slice(0, longest).toWellFormed()}…`), paragraph(link(whole, "Show all"))]
    : block(text)
}

/** The stack of the defect that has ended a run, if a defect has ended it. */
export const stackOfOutcome = (outcome: Outcome): string | undefined =>
  outcome._tag === "Aborted" && outcome.reason._tag === "Failed" ? outcome.reason.stack : undefined

const stackOfEvent = (event: Event): string | undefined => {
  if ("outcome" in event) return stackOfOutcome(event.outcome)
  return "attempt" in event && "cause" in event.attempt && event.attempt.cause._tag === "Failed"
    ? event.attempt.cause.stack
    : undefined
}

const notLive = (id: string, title: string, body: Content): Page => ({
  title,
  live: false,
  body: [paragraph(markup`Of run ${runLink(id)}`), body]
})

/** One event, with nothing cut short. */
export const eventPage = Effect.fnUntraced(function* ({ query }: PageRequest): Reading<Page> {
  const [id, position] = [query.get("id") ?? "", query.get("position")]
  const [, event] = positioned(yield* Runs.history(id)).find(([at]) => String(at) === position) ?? []
  if (event === undefined)
    return {
      ...notLive(id, "Not found", note("It has no such event. Those before a continueAsNew are dropped.")),
      status: 404
    }
  const stack = stackOfEvent(event)
  return notLive(id, `Event ${position}: ${event._tag}`, [
    stack !== undefined && section("stack", "Stack", block(stack)),
    section("event", utc(event.at), wholeValue(event))
  ])
})

/** A run's payload, outcome, states and checkpoints, with nothing cut short. */
export const valuesPage = Effect.fnUntraced(function* ({ query }: PageRequest): Reading<Page> {
  const { activities, id, outcome, payload, states = {} } = yield* Runs.describe(query.get("id") ?? "")
  const values = [
    ["Payload", payload],
    ["Outcome", outcome],
    ...Object.entries(states).map(([name, value]) => [`State ${name}`, value] as const),
    ...activities.map(({ activity, checkpoint, step }) => [`Checkpoint of ${activity} #${step}`, checkpoint] as const)
  ] as const
  return notLive(
    id,
    "Values",
    values.map(([name, value], index) => value !== undefined && section(`value-${index}`, name, wholeValue(value)))
  )
})
