// What has become of each call in a run's whole history, voided events included.
import type * as Schema from "effect/Schema"
import {
  type Event,
  type EventOf,
  isOpeningEvent,
  type OpeningEvent,
  positioned,
  type PositionedEvent
} from "../model/history.ts"

const ends = [
  "ActivitySucceeded",
  "ActivityFailed",
  "ActivityCancelled",
  "ChildEnded",
  "ChildRefused",
  "SignalSent"
] as const

/** An event that ends an activity, a child or the sending of a signal. */
export type End = EventOf<(typeof ends)[number]>

/** Whether an event ends an activity, a child or the sending of a signal. */
export const isEnd = (event: Event): event is End => ends.includes(event._tag as End["_tag"])

/** Whether an event ends a step with an error. */
export const isFailure = (event: Event): boolean =>
  event._tag === "ActivityFailed" ||
  event._tag === "ChildRefused" ||
  (event._tag === "ChildEnded" && event.outcome._tag !== "Succeeded") ||
  (event._tag === "SignalSent" && event.refusal !== undefined)

/** Whether an event asks an activity or a child to stop. */
export const isCancelRequest = (event: Event): event is EventOf<"ActivityCancelRequested" | "ChildCancelRequested"> =>
  event._tag === "ActivityCancelRequested" || event._tag === "ChildCancelRequested"

/** Whether a step has ended with a result. */
export const isSuccess = (end: End): boolean => !isFailure(end) && end._tag !== "ActivityCancelled"

/** An activity, a child or the sending of a signal. It stays the same call when a resumed body asks for it again. */
export interface Call {
  /** The position of the event at which it was first asked for. */
  readonly id: number
  opening: OpeningEvent
  /** For a child, the key of its run. */
  key?: string
  /** The event of the call's success, or else its latest end. */
  end?: readonly [position: number, event: End]
  /** The latest checkpoint that one of its attempts has left. */
  checkpoint?: Schema.Json
  firstFailedAt?: number
  cancelledAt?: number | undefined
}

/** The calls of a run. */
export class Calls {
  readonly byId = new Map<number, Call>()
  /**
   * The id of the latest call that has not failed. That call may have been a fallback for any call that failed before
   * it.
   */
  readonly #latestStanding: number

  constructor(history: ReadonlyArray<Event>) {
    const byStep = new Map<number, Call>()
    for (const each of positioned(history)) {
      const [position, event] = each
      if (isOpeningEvent(event)) {
        const id = event.call ?? position
        const call = Object.assign(this.byId.get(id) ?? { id }, { opening: event, cancelledAt: undefined })
        this.byId.set(id, call)
        byStep.set(event.step, call)
      } else if ("step" in event && byStep.has(event.step)) this.#note(byStep.get(event.step)!, each)
    }
    this.#latestStanding = [...this.byId.values()].findLast(({ end }) => !(end && isFailure(end[1])))?.id ?? -1
  }

  /**
   * The end that a call keeps when the events from position `from` on are voided. It is undefined if the call must run
   * again. A call keeps a success, a cancellation that the body asked for before `from`, and a failure after which the
   * body has done other work.
   */
  keptEnd({ cancelledAt, end, firstFailedAt = Infinity }: Call, from: number): Call["end"] {
    if (end === undefined || end[0] === from) return undefined
    if (isSuccess(end[1])) return end
    const isKept = cancelledAt === undefined ? firstFailedAt < this.#latestStanding : cancelledAt < from
    return isKept ? end : undefined
  }

  #note(call: Call, [position, event]: PositionedEvent): void {
    if ("checkpoint" in event) call.checkpoint = event.checkpoint!
    if (event._tag === "ChildStarted") call.key = event.key
    if (event._tag === "ActivityReopened" || event._tag === "ChildReopened") call.cancelledAt = undefined
    if (isCancelRequest(event)) call.cancelledAt = position
    if (!isEnd(event) || (call.end && isSuccess(call.end[1]))) return
    call.end = [position, event]
    if (isFailure(event) && call.cancelledAt === undefined) call.firstFailedAt ??= position
  }
}
