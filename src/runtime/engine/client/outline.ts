// Reads a history of any size. Past the first few megabytes, large values are left out.
import * as Effect from "effect/Effect"
import { type Event, positioned } from "../../model/history.ts"
import { read } from "../../model/messages.ts"
import { pageBytes } from "../store/Store.ts"

/** A history in which the events at the positions `omitted` have `null` in place of their value. */
export interface Outline {
  readonly events: Array<Event>
  readonly omitted: Set<number>
  /** The size of the whole history. */
  bytes: number
}

/** An event of up to this many bytes is always kept whole. */
const small = 512

const withoutValue = (event: Event): Event => {
  if ("value" in event) return { ...event, value: null }
  if ("payload" in event && "step" in event) return { ...event, payload: null }
  if (event._tag === "ChildEnded" && event.outcome._tag === "Succeeded")
    return { ...event, outcome: { _tag: "Succeeded", value: null } }
  return event
}

/** Reads the events before position `end`, or all events. It dies if an event cannot be read. */
export const readOutline = Effect.fnUntraced(function* <E, R>(
  readPage: (from: number) => Effect.Effect<ReadonlyArray<string>, E, R>,
  end = Infinity,
  readers = read
): Effect.fn.Return<Outline, E, R> {
  const outline: Outline = { events: [], omitted: new Set(), bytes: 0 }
  for (let from = 0; from < end;) {
    const page = yield* readPage(from)
    if (page.length === 0) break
    for (const [index, [position, event]] of positioned(page.map(readers.event), from).entries()) {
      const { length } = page[index]!
      // If the run has continued as new since the last page, the events read so far have been dropped, except the
      // first.
      if (event._tag === "ContinuedAsNew") outline.events.length = 1
      const kept = (outline.bytes += length) > pageBytes && length > small ? withoutValue(event) : event
      if (kept !== event) outline.omitted.add(position)
      outline.events.push(kept)
      from = position + 1
    }
  }
  return outline
})
