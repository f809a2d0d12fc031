import type { Event } from "../model/history.ts"

/** Whether a history shows that its body has begun. Waiting out the `delay` of its start does not count, nor does a cancellation alone. */
export const hasBegun = ([first, ...rest]: ReadonlyArray<Event>): boolean => {
  const startAt = (first?._tag === "RunStarted" && first.startAt) || -Infinity
  return rest.some(
    ({ _tag, at }) => _tag !== "Resumed" && _tag !== "CancelRequested" && !(_tag === "TimerStarted" && at < startAt)
  )
}
