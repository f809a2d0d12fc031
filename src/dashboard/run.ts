// The page of one run.
import * as Effect from "effect/Effect"
import { diagnoseRun } from "../diagnosis/explain.ts"
import { type Lane, laneOf, lanesOf } from "../diagnosis/timeline.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import * as Runs from "../runtime/Runs.ts"
import { eventsSection } from "./events.ts"
import { type Content, markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { address, link, runsLink, withRunLinks } from "./links.ts"
import { findingCards, note, paragraph, section } from "./parts.ts"
import { runButtons } from "./runActions.ts"
import { arrivals, runSummary, waits } from "./runParts.ts"
import { timelinePicture } from "./timelinePicture.ts"
import { block, excerpt, stackOfOutcome } from "./values.ts"

/** The lane of the step that has made a run fail. */
const fatalLane = ({ outcome }: Runs.RunDescription, lanes: ReadonlyArray<Lane>): Lane | undefined =>
  outcome && "step" in outcome ? laneOf(lanes, outcome.step) : undefined

/**
 * How a run has ended. The stack of an activity's defect says more than the stack of the error which passed the defect
 * on.
 */
const ending = (run: Runs.RunDescription, fatal: Lane | undefined, whole: string): Content => {
  const { id, outcome, status } = run
  if (outcome === undefined) return false
  if (outcome._tag === "Succeeded") return section("outcome", "Result", excerpt(outcome.value, whole))
  const cause = fatal?.attempts.at(-1)?.cause
  const stack = (cause?._tag === "Failed" && cause.stack) || stackOfOutcome(outcome)
  const isDeclared = outcome._tag === "Failed" && outcome.declared
  const problem = problemOf(id, outcome)!
  const body = [
    // The words of a declared error that has no message are its JSON.
    !(isDeclared && problem === JSON.stringify(outcome.error)) &&
      paragraph(withRunLinks(problem, fatal?.event._tag === "ChildRequested" ? [fatal.event.id] : [])),
    isDeclared && excerpt(outcome.error, whole),
    stack !== undefined && block(stack)
  ]
  return section("outcome", status === "failed" ? "Error" : "Outcome", body, status)
}

const labelLinks = ({ labels = {} }: Runs.RunDescription): Array<Content> =>
  Object.entries(labels).map(([name, value]) => paragraph(runsLink({ label: `${name}=${value}` }, `${name}=${value}`)))

/** One run: its timeline and its events, with the findings beside them. */
export const runPage = Effect.fnUntraced(function* ({ actions, query }: PageRequest): Reading<Page> {
  const id = query.get("id") ?? ""
  const [run, events] = [yield* Runs.describe(id), yield* Runs.history(id)]
  const [findings, now] = [yield* diagnoseRun(run, events), yield* engineTime]
  const [lanes, story, whole] = [
    lanesOf(run, events, now),
    eventsSection(run, events, query),
    address("values", { id })
  ]
  const timeline = timelinePicture(run, events, lanes, {
    end: run.endedAt ?? now,
    named: findings.flatMap(({ runs = [] }) => runs),
    showAll: query.has("steps") ? undefined : link(`${address("run", { steps: "all" }, query)}#timeline`, "Show all")
  })
  const states = Object.entries(run.states ?? {}).map(([name, value]) => [
    markup`<h3>${name}</h3>`,
    excerpt(value, whole)
  ])
  return {
    title: id,
    live: address("run", { from: story.from }, query),
    body: markup`${runSummary(run, now)}${actions && (yield* runButtons(run))}
      ${run.encrypted !== undefined && section("encrypted", "Encrypted", paragraph(run.encrypted), "encrypted")}
      ${ending(run, fatalLane(run, lanes), whole)}
      <div class="columns" id="columns"><aside id="aside">
        ${section("findings", "Findings", findings.length === 0 ? note("None.") : findingCards(findings))}
        ${waits(run, now)}
        ${yield* arrivals(run, events, now)}
        ${section("payload", "Payload", excerpt(run.payload, whole))}
        ${states.length > 0 && section("states", "State", states)}
        ${run.labels && section("labels", "Labels", labelLinks(run))}
      </aside><div id="story">${section("timeline", "Timeline", timeline)}${story.content}</div></div>`
  }
})
