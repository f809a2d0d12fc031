// What an action has done or refused. A report is data, so that a repeated post of the form can get the same report.
import * as Schema from "effect/Schema"
import type { Content } from "./html.ts"
import { runLink, withRunLinks } from "./links.ts"
import { folded, paragraph, section } from "./parts.ts"
import { wholeValue } from "./values.ts"

/** The title, the HTTP status and the colour of the page for each way that an action can go. */
export const verdicts = {
  done: ["Done", 200, "succeeded"],
  partial: ["Partly done", 200, "parked"],
  waiting: ["No result yet", 202, "parked"],
  invalid: ["Nothing was done", 400, "failed"],
  notDone: ["Not done", 409, "failed"],
  refused: ["Refused", 409, "failed"],
  unsure: ["Not confirmed", 503, "failed"]
} as const

/** Some runs under a heading. Each run that was not changed has a `reason`. */
const RunList = Schema.Struct({
  id: Schema.String,
  heading: Schema.String,
  runs: Schema.Array(Schema.Struct({ id: Schema.String, reason: Schema.optionalKey(Schema.String) }))
})
export type RunList = typeof RunList.Type

/** How an action has gone. */
export const Report = Schema.Struct({
  verdict: Schema.Literals(Object.keys(verdicts) as Array<keyof typeof verdicts>),
  words: Schema.String,
  lists: Schema.optionalKey(Schema.Array(RunList)),
  /** What a run has answered. */
  answer: Schema.optionalKey(Schema.Json)
})
export type Report = typeof Report.Type

/** The report of an action that may have found nothing to do. */
export const doneIf = (isDone: boolean, done: string, otherwise: string): Report =>
  isDone ? { verdict: "done", words: done } : { verdict: "notDone", words: otherwise }

/** How many runs of a list are shown unfolded. */
export const shownRuns = 50

/** Some runs as a card, unless there are none. */
export const runList = ({ heading, id, runs }: RunList): Content => {
  const line = ({ id: run, reason }: RunList["runs"][number]): Content =>
    paragraph(reason === undefined ? runLink(run) : withRunLinks(reason, [run]))
  const lines = folded(runs, shownRuns, (some) => some.map(line))
  return runs.length > 0 && section(id, heading, lines, runs[0]!.reason && "failed")
}

/** The parts of a report other than its message. */
export const detailsOf = ({ answer, lists = [] }: Report): Content => [
  answer !== undefined && section("answer", "Answer", wholeValue(answer)),
  lists.map(runList)
]
