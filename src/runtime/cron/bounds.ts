// Reads the bounds that people give a schedule and a backfill.
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"

const isParts = (input: DateTime.DateTime.Input): input is Partial<DateTime.DateTime.Parts> =>
  Predicate.isObject(input) &&
  !Predicate.isDate(input) &&
  !DateTime.isDateTime(input) &&
  !("epochMilliseconds" in input)

/**
 * A bound in milliseconds. A time with no offset is read in the time zone, and a date as an upper bound includes that
 * day. Throws a `RangeError` if the input is not a time.
 */
export const toBound = (option: "from" | "until" | "to", input: DateTime.DateTime.Input, timeZone: string): number => {
  const [, date, time, offset] =
    (typeof input === "string" && /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+)(Z|[+-][\d:]+)?)?$/.exec(input)) || []
  // JavaScript would read 30 February as a day in March, and other forms of text in the zone of the machine.
  const exists = date !== undefined && Option.exists(DateTime.make(date), (day) => DateTime.formatIsoDate(day) === date)
  const isLocal = isParts(input) || (exists && offset === undefined)
  const zoned = Predicate.isNullish(input)
    ? Option.none()
    : DateTime.makeZoned(input, { timeZone, adjustForTimeZone: isLocal })
  if (Option.isNone(zoned) || (typeof input === "string" && !exists))
    throw new RangeError(`${option} must be a point in time, such as "2026-03-02T09:00", but is ${String(input)}.`)
  const isDate = isParts(input) ? input.hour === undefined : exists && time === undefined
  return DateTime.toEpochMillis(option !== "from" && isDate ? DateTime.endOf(zoned.value, "day") : zoned.value)
}
