// A run's lanes as SVG.
import { describeFailure } from "../diagnosis/narrate.ts"
import type { Lane, Span } from "../diagnosis/timeline.ts"
import { formatMillis } from "../internal/duration.ts"
import { oneLine } from "../internal/text.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import { factsOf, type FailedAttempt } from "../runtime/model/ActivityError.ts"
import type { Event } from "../runtime/model/history.ts"
import { eventAddress } from "./events.ts"
import { type Content, type Html, markup } from "./html.ts"
import { link, runAddress } from "./links.ts"
import { legend, note } from "./parts.ts"

const [width, left, right, top, rowHeight] = [920, 190, 30, 24, 24]

const labelLength = 24

/** A run with more lanes than this shows only some lanes, unless all are asked for. */
const maxLanes = 200

/**
 * The most heartbeats drawn for an attempt. Only their count and the time of the last heartbeat are recorded, so the
 * rest are spread evenly before it.
 */
const maxBeats = 30

const kinds = {
  queue: "queue",
  succeeded: "succeeded",
  open: "running",
  failed: "failed",
  timedOut: "timed out",
  cancelled: "interrupted",
  backoff: "backoff",
  timer: "timer",

  signal: "signal",
  beat: "heartbeats, up to the last"
}

const kindOf = ({ attempt, state, use }: Span): keyof typeof kinds => {
  if (attempt?.cause !== undefined)
    return attempt.cause._tag !== "Failed" && factsOf(attempt.cause).category === "TIMEOUT" ? "timedOut" : "failed"
  return use === "attempt" || use === "child" ? state! : state === "failed" ? state : use
}

type Scale = (time: number) => number

const bar = (span: Span, x: Scale, y: number): Html => {
  const { attempt, from, to } = span
  const kind = kindOf(span)
  const title = attempt?.verdict
    ? describeFailure(attempt as FailedAttempt)
    : `${kinds[kind]}: ${formatMillis(to - from)}${attempt?.worker ? ` on ${attempt.worker}` : ""}`
  const last = attempt?.lastBeatAt ?? from
  const count =
    attempt?.lastBeatAt === undefined
      ? 0
      : Math.min(attempt.beats ?? 1, maxBeats, Math.ceil((x(last) - x(from) + 1) / 5))
  const beats = Array.from(
    { length: count },
    (_, n) =>
      markup`<rect class="beat" x="${x(last - (n * (last - from)) / count) - 0.5}" y="${y + 2}" width="1" height="7"/>`
  )
  const inset = span.state === undefined || span.use === "timer" ? 8 : 5
  return markup`<rect class="${kind}" x="${x(from)}" y="${y + inset}" width="${Math.max(3, x(to) - x(from))}" height="${rowHeight - 2 * inset}" rx="2"><title>${title}</title></rect>${beats}`
}

/** Ids often begin alike, so a long id keeps its end. */
const lastPart = (id: string): string => (id.length > labelLength ? `…${id.slice(1 - labelLength).toWellFormed()}` : id)

/** A child is named by its id, and a step that shares its name with other steps also shows its number. */
const labelOf = (
  id: string,
  { event, name, position }: Lane,
  isShared: boolean
): Record<"text" | "title" | "href", string> => {
  const undo = "compensation" in event ? "undo: " : ""
  if (event._tag === "ChildRequested")
    return { text: lastPart(event.id), title: `${undo}${name} ${event.id}`, href: runAddress(event.id) }
  const number = isShared && "step" in event ? ` #${event.step}` : ""
  return {
    text: oneLine(undo + name, labelLength - number.length) + number,
    title: undo + name + number,
    href: eventAddress(id, position)
  }
}

/** Which steps a picture has, and until when. */
export interface TimelineOptions {
  readonly end: number
  /** The children that findings name. */
  readonly named: ReadonlyArray<string>
  /** A link to the picture with every step, unless this picture has every step. */
  readonly showAll: Content
}

/**
 * The lanes to draw, in order. The lanes that findings name are chosen first, and then the open, the failed and the
 * latest lanes.
 */
const chosen = (all: ReadonlyArray<Lane>, named: ReadonlyArray<string>): Array<Lane> => {
  const rank = ({ event, state }: Lane): number =>
    event._tag === "ChildRequested" && named.includes(event.id) ? 3 : ["failed", "open"].indexOf(state) + 1
  return all
    .toSorted((a, b) => rank(b) - rank(a) || b.position - a.position)
    .slice(0, maxLanes)
    .sort((a, b) => a.position - b.position)
}

/** The picture of a run, with a mark for each signal that it has received. */
export const timelinePicture = (
  { id, startedAt }: RunDescription,
  events: ReadonlyArray<Event>,
  all: ReadonlyArray<Lane>,
  { end, named, showAll }: TimelineOptions
): Content => {
  const lanes = showAll ? chosen(all, named) : all
  const isCut = all.length > lanes.length
  const begin = isCut ? lanes[0]!.event.at : (events.find(({ _tag }) => _tag === "ContinuedAsNew")?.at ?? startedAt)
  const signals = events
    .flatMap((event) => (event._tag === "SignalReceived" && event.at >= begin ? event : []))
    .slice(-maxLanes)
  if (lanes.length + signals.length === 0) return note("It has taken no step yet.")
  const length = Math.max(1, end - begin)
  const x: Scale = (time) =>
    Math.round(10 * (left + (Math.min(Math.max(time - begin, 0), length) / length) * (width - left - right))) / 10
  const below = top + rowHeight * lanes.length
  const height = below + (signals.length > 0 ? rowHeight : 0)
  const grid = [0, 0.25, 0.5, 0.75, 1].map((share) => {
    const time = begin + share * length
    return markup`<line x1="${x(time)}" x2="${x(time)}" y1="${top - 6}" y2="${height}"/>
      <text class="muted" x="${x(time)}" y="12" text-anchor="${share === 1 ? "end" : "middle"}">${formatMillis(time - startedAt)}</text>`
  })
  const marks = signals.map(
    ({ at, signal }) =>
      markup`<path class="signal" d="M${x(at)} ${below + 5} l7 7 l-7 7 l-7 -7z"><title>${signal}</title></path>`
  )
  const used = new Set<string>(
    lanes.flatMap(({ spans }) => spans.flatMap((span) => [kindOf(span), span.attempt?.lastBeatAt ? "beat" : ""]))
  )
  const byName = Map.groupBy(all, ({ name }) => name)
  const rows = lanes.map((lane, index) => {
    const [y, { href, text, title }] = [top + index * rowHeight, labelOf(id, lane, byName.get(lane.name)!.length > 1)]
    // Attempts are drawn last, so that a short attempt is not hidden.
    const ordered = lane.spans.toSorted((a, b) => Number(a.state !== undefined) - Number(b.state !== undefined))
    const label = markup`<text x="0" y="${y + 16}">${text}<title>${title}</title></text>`
    return markup`<g id="lane-${lane.position}">${link(href, label)}${ordered.map((span) => bar(span, x, y))}</g>`
  })
  const received = signals.length > 0 && markup`<text x="0" y="${below + 16}">signals received</text>${marks}`
  return [
    isCut && note(markup`${lanes.length} of ${all.length} steps: the open, the failed and the latest. ${showAll}`),
    markup`<div class="wide"><svg class="picture" role="group" aria-label="The run's timeline" viewBox="0 0 ${width} ${height}">
      <g id="grid">${grid}</g>${rows}${received}</svg></div>`,
    legend(Object.fromEntries(Object.entries(kinds).filter(([kind]) => used.has(kind))))
  ]
}
