// Replays a stored history in pages, so that a run need not fit into memory.
import * as Effect from "effect/Effect"
import { Execution, type ExecutionOptions } from "../../decider/Execution.ts"
import { replaying } from "../../decider/Replay.ts"
import { inEffect } from "../../decider/resume.ts"
import { type Event, positioned, type PositionedEvent } from "../../model/history.ts"
import { read } from "../../model/messages.ts"
import { type Outline, readOutline } from "../client/outline.ts"

/** Reads a page of a run's events from a position on. */
export type ReadEvents<E = never, R = never> = (from: number) => Effect.Effect<ReadonlyArray<string>, E, R>

/** Returns a function that reads the whole event at a position. It is fast if positions are asked for in order. */
const wholeEvents = <E, R>(readEvents: ReadEvents<E, R>): ((position: number) => Effect.Effect<Event, E, R>) => {
  let page = { from: 0, texts: [] as ReadonlyArray<string> }
  return Effect.fnUntraced(function* (position) {
    if (page.texts[position - page.from] === undefined) page = { from: position, texts: yield* readEvents(position) }
    return read.event(page.texts[position - page.from]!)
  })
}

const replayOutline = Effect.fnUntraced(function* <E, R>(
  options: ExecutionOptions,
  { events, omitted }: Outline,
  readEvents: ReadEvents<E, R>
): Effect.fn.Return<Execution, E, R> {
  const wholeAt = wholeEvents(readEvents)
  const { events: effective, voided } = inEffect(events)
  const steps = replaying(options, effective)
  let step = steps.next()
  while (!step.done) {
    const [position, event]: PositionedEvent = step.value
    step = steps.next(omitted.has(position) ? yield* wholeAt(position) : event)
  }
  const isVoided = new Set(voided.flat().map(([position]) => position))
  const history = yield* Effect.forEach(positioned(events), ([position, event]) =>
    isVoided.has(position) && omitted.has(position) ? wholeAt(position) : Effect.succeed(event)
  )
  return new Execution(options, history, step.value)
})

/**
 * Replays the events before position `end`, and counts their bytes. It dies if an event cannot be read. A long history
 * is read twice: first as an outline without its large values, which shows what a resume has voided, and then page by
 * page for the body.
 */
export const loadRun = Effect.fnUntraced(function* <E, R>(
  options: ExecutionOptions,
  end: number,
  readEvents: ReadEvents<E, R>
): Effect.fn.Return<{ readonly execution: Execution; readonly bytes: number }, E, R> {
  const outline = yield* readOutline(readEvents, end)
  const execution =
    outline.omitted.size === 0
      ? new Execution(options, outline.events)
      : yield* replayOutline(options, outline, readEvents)
  return { execution, bytes: outline.bytes }
})
