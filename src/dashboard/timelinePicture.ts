// A run's lanes as SVG.
import { describeFailure } from "../diagnosis/narrate.ts"
import type { Lane, Span } from "../diagnosis/timeline.ts"
import { formatMillis } from "../internal/duration.ts"
import { oneLine } from "../internal/text.ts"
import { factsOf, type FailedAttempt } from "../runtime/model/ActivityError.ts"
import type { Event } from "../runtime/model/history.ts"
import { type Content, type Html, link, markup } from "./html.ts"
import { legend } from "./layout.ts"

const [width, left, right, top, rowHeight] = [920, 190, 30, 24, 24]

/** A run with more lanes than this shows only its last ones. */
const maxLanes = 200

/**
 * The most heartbeats drawn for an attempt. Only their count and the last one's time are recorded, so the rest are
 * spread evenly before it.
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
  child: "child",
  signal: "signal",
  beat: "heartbeats, up to the last"
}

const kindOf = ({ attempt, state, use }: Span): keyof typeof kinds => {
  if (attempt?.cause !== undefined)
    return attempt.cause._tag !== "Failed" && factsOf(attempt.cause).category === "TIMEOUT" ? "timedOut" : "failed"
  return use === "attempt" ? state! : state === "failed" ? state : use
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

const row = ({ event, name, spans }: Lane, x: Scale, y: number): Html => {
  const full = `${"compensation" in event ? "undo: " : ""}${name}`
  const label = markup`<text x="0" y="${y + 16}">${oneLine(full, 26)}<title>${full}</title></text>`
  // Attempts are drawn last, so that a short one is not hidden.
  const ordered = spans.toSorted((a, b) => Number(a.state !== undefined) - Number(b.state !== undefined))
  return markup`<g>${event._tag === "ChildRequested" ? markup`<a href="${link("/run", { id: event.id })}">${label}</a>` : label}${ordered.map((span) => bar(span, x, y))}</g>`
}

/** The picture of a run from its start to `end`, with a mark for each signal that it has received. */
export const timelinePicture = (
  all: ReadonlyArray<Lane>,
  events: ReadonlyArray<Event>,
  startedAt: number,
  end: number
): Content => {
  const lanes = all.slice(-maxLanes)
  const begin =
    all.length > lanes.length
      ? lanes[0]!.event.at
      : (events.find(({ _tag }) => _tag === "ContinuedAsNew")?.at ?? startedAt)
  const signals = events
    .flatMap((event) => (event._tag === "SignalReceived" && event.at >= begin ? event : []))
    .slice(-maxLanes)
  if (lanes.length + signals.length === 0) return markup`<p class="muted">It has taken no step yet.</p>`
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
  return [
    all.length > lanes.length && markup`<p class="muted">The last ${lanes.length} of ${all.length} steps.</p>`,
    markup`<svg class="picture" role="img" aria-label="The run's timeline" viewBox="0 0 ${width} ${height}">${grid}
      ${lanes.map((lane, index) => row(lane, x, top + index * rowHeight))}
      ${signals.length > 0 && markup`<text x="0" y="${below + 16}">signals received</text>${marks}`}</svg>`,
    legend(Object.fromEntries(Object.entries(kinds).filter(([kind]) => used.has(kind))))
  ]
}
