// Counts the times of a cron expression without visiting each, since an outage may have passed millions.
import * as DateTime from "effect/DateTime"
import type { Next } from "./expression.ts"

const [minute, hour, day] = [60_000, 3_600_000, 86_400_000]

/** A change of the clocks moves or drops only the times within this margin of the change. */
const margin = 3 * hour

/**
 * How many times of a cron expression are at or after `first`, and at or before `last`. All days that match have
 * equally many times, and so have all hours and all minutes. So only one day, hour or minute is counted, besides those
 * at either end and near a change of the clocks.
 */
export const countTimes = (next: Next, timeZone: string, first: number, last: number): number => {
  const offsetAt = (time: number): number => DateTime.zonedOffset(DateTime.makeZonedUnsafe(time, { timeZone }))
  const sizes = new Map<number, number>()
  const within = (from: number, before: number, [length, ...shorter]: ReadonlyArray<number>): number => {
    let count = 0
    for (let time = next(from - 1); time < before; time = next(from - 1)) {
      if (length === undefined) {
        count++
        from = time + 1
        continue
      }
      const offset = offsetAt(time)
      const start = Math.floor((time + offset) / length) * length - offset
      const end = start + length
      const isSteady = length === minute || (offsetAt(start - margin) === offset && offsetAt(end + margin) === offset)
      const isWhole = start >= from && end <= before && isSteady
      const size = (isWhole ? sizes.get(length) : undefined) ?? within(time, Math.min(end, before), shorter)
      if (isWhole) sizes.set(length, size)
      count += size
      from = end
    }
    return count
  }
  return within(first, last + 1, [day, hour, minute])
}
