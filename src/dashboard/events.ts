// A run's events in words, a page at a time.
import { narrator } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import { type Event, positioned } from "../runtime/model/history.ts"
import { type Content, markup } from "./html.ts"
import { address, link, runLink, withRunLinks } from "./links.ts"
import { buttons, section, short, table } from "./parts.ts"

/**
 * How many of the last lines a page opens with. The page may then grow to twice that number, so that no line moves
 * while it is read.
 */
const pageSize = 300

/** The address of the page that shows a whole event. */
export const eventAddress = (id: string, position: number): string => address("event", { id, position })

/**
 * The events from the position that a query gives as `from`, or else the latest events. It also gives the `from` that
 * it has used.
 */
export const eventsSection = (
  run: RunDescription,
  events: ReadonlyArray<Event>,
  query: URLSearchParams
): { readonly from: number; readonly content: Content } => {
  const narrate = narrator(run)
  const all = positioned(events).flatMap(([position, event]) => narrate(event).map((line) => ({ ...line, position })))
  const asked = query.has("from") ? all.findIndex(({ position }) => position >= Number(query.get("from"))) : -1
  const latest = Math.max(0, all.length - pageSize)
  const first = asked === -1 ? latest : asked
  const lines = all.slice(first, first + 2 * pageSize)
  const last = first + lines.length
  const rows = lines.map(({ at, position, run: other, what, who }) => ({
    id: `event-${position}`,
    cells: [
      short(`+${formatMillis(Math.max(0, at - run.startedAt))}`),
      other === undefined ? who : runLink(other, who),
      markup`${withRunLinks(what, other === undefined ? [] : [other])} ${short(link(eventAddress(run.id, position), "details"))}`
    ]
  }))
  const to = (index: number, text: string) =>
    link(`${address("run", { from: all[index]!.position }, query)}#events`, text)
  const earlier = buttons(
    first === 0 ? [] : [to(0, "First events"), to(Math.max(0, first - 2 * pageSize), "Earlier events")]
  )
  const later = buttons(last === all.length ? [] : [to(last, "Later events"), to(latest, "Latest events")])
  const heading = lines.length === all.length ? "Events" : `Events ${first + 1} to ${last} of ${all.length}`
  return {
    from: lines[0]!.position,
    content: section("events", heading, [earlier, table(["Time", "Step", "What happened"], rows), later])
  }
}
