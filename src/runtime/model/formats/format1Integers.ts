// Format 1 rounded the large integers of a REST reply. History does not say whether a body has read such an integer
// rounded or exact.
import type { Event, PositionedEvent } from "../history.ts"

/** How to replay one history. */
export interface Replayer<Replay> {
  /** The body asks `roundsIntegers` when it reads a reply of format 1 that has such an integer. */
  readonly replay: (roundsIntegers: () => boolean) => Generator<PositionedEvent, Replay, Event>
  readonly hasMatched: (replay: Replay) => boolean
  /** Set on an engine that drives the replay itself, and so allows one try. That try rounds the integers. */
  readonly hasOneTry: boolean
}

/** Replays with exact integers, and again with rounded integers if the history has such a reply and did not match. */
export function* orWithRoundedIntegers<Replay>({
  hasMatched,
  hasOneTry,
  replay
}: Replayer<Replay>): Generator<PositionedEvent, Replay, Event> {
  let wasAsked = false
  const first = yield* replay(() => {
    wasAsked = true
    return hasOneTry
  })
  return !wasAsked || hasMatched(first) ? first : yield* replay(() => true)
}
