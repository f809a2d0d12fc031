// The page about the rates at which activities fail.
import * as Effect from "effect/Effect"
import { utc } from "../diagnosis/narrate.ts"
import { attemptsIn, failuresIn, leadingCode } from "../diagnosis/rates.ts"
import { formatMillis } from "../internal/duration.ts"
import { counted } from "../internal/text.ts"
import { Engine } from "../runtime/contract/service.ts"
import { engineTime } from "../runtime/contract/time.ts"
import { type Tally, tallyWindow } from "../runtime/contract/views.ts"
import * as Runs from "../runtime/Runs.ts"
import * as TaskList from "../runtime/TaskList.ts"
import { failuresTable, lookInto, nameOf } from "./failures.ts"
import { type Html, markup } from "./html.ts"
import type { Page, PageRequest, Reading } from "./layout.ts"
import { idFor } from "./links.ts"
import { legend, note, paragraph, section } from "./parts.ts"

const [top, bottom] = [18, 90]

/** A chart with a bar for each minute, as wide as its page. It starts at `first`, or half an hour ago if that is earlier. */
const rateChart = (tallies: ReadonlyArray<Tally>, first: number, now: number): Html => {
  const minutes = [...Map.groupBy(tallies, ({ minute }) => minute)]
  const begin = Math.min(first, now - 30 * 60_000)
  const percent = 100 / ((now - begin) / 60_000 + 1)
  const most = Math.max(...minutes.map(([, own]) => attemptsIn(own)))
  const bars = minutes.map(([minute, own]) => {
    const block = (kind: string, count: number): Html => {
      const [x, size] = [((minute - begin) / 60_000) * percent, (count / most) * (bottom - top)]
      return markup`<rect class="${kind}" x="${x}%" y="${bottom - size}" width="${0.8 * percent}%" height="${size}"/>`
    }
    return markup`<g>${block("succeeded", attemptsIn(own))}${block("failed", failuresIn(own))}<title>${utc(minute)}: ${failuresIn(own)} of ${attemptsIn(own)} failed</title></g>`
  })
  return markup`<svg role="img" aria-label="Attempts per minute" width="100%" height="${bottom + 18}">
    ${[top, bottom].map((y) => markup`<line x2="100%" y1="${y}" y2="${y}"/>`)}${bars}
    <text class="muted" y="${top - 5}">${most} a minute</text><text class="muted" y="${bottom + 15}">${utc(begin)}</text>
    <text class="muted" x="100%" y="${bottom + 15}" text-anchor="end">now</text></svg>`
}

const rateInWords = (tallies: ReadonlyArray<Tally>): string => {
  const [attempts, failures, leading] = [attemptsIn(tallies), failuresIn(tallies), leadingCode(tallies)]
  const mostly = leading === undefined ? "" : `, ${leading[1]} with ${leading[0]}`
  return `${failures} of ${counted(attempts, "attempt")} failed (${Math.round((100 * failures) / attempts)}%)${mostly}.`
}

/**
 * For each activity, the runs that are failing by it and its attempts per minute. The activities with the most failures
 * come first.
 */
export const retriesPage = Effect.fnUntraced(function* ({ actions }: PageRequest): Reading<Page> {
  const [keepsTallies, now] = [(yield* Engine).tallies !== undefined, yield* engineTime]
  const tallies = keepsTallies ? yield* TaskList.tallies() : []
  const rates = Map.groupBy(tallies, ({ activity }) => activity)
  const failing = Map.groupBy(yield* lookInto(yield* Runs.failures, actions), nameOf)
  const byFailures = [...rates].sort((a, b) => failuresIn(b[1]) - failuresIn(a[1])).map(([activity]) => activity)
  const sections = Array.from(new Set([...failing.keys(), ...byFailures]), (activity) => {
    const own = rates.get(activity)
    return section(idFor(activity), activity, [
      own && paragraph(rateInWords(own)),
      failuresTable(failing.get(activity) ?? [], now, actions),
      own && rateChart(own, tallies[0]!.minute, now)
    ])
  })
  const intro = keepsTallies
    ? `${rates.size > 0 ? "Attempts per minute, for up to" : "No attempt has ended in"} the last ${formatMillis(tallyWindow)}.`
    : `${failing.size > 0 ? "" : "No activity is failing. "}This engine keeps no counts of attempts. The metrics have them.`
  return {
    title: "Retries",
    body: [note(intro), sections, rates.size > 0 && legend({ succeeded: "succeeded", failed: "failed" })]
  }
})
