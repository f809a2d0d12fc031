import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"

/** A duration for messages: `250ms`, `3.2s`, `1m 30s`. */
export const formatMillis = (millis: number): string => {
  if (millis < 1000) return `${Math.round(millis)}ms`
  if (millis < 60_000) return `${Number((millis / 1000).toFixed(1))}s`
  return Duration.format(Duration.seconds(Math.round(millis / 1000)))
}

const unitNames = ["weeks", "days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"]

/** Effect passes over a field that is no unit, so `{ day: 30 }` would be a duration of zero. */
const fromOption = (option: string, input: Duration.Input): Option.Option<Duration.Duration> => {
  const fields = Predicate.isObject(input) && !Duration.isDuration(input) ? Object.entries(input) : []
  const [unknown] = fields.find(([name, amount]) => amount && !unitNames.includes(name)) ?? []
  if (unknown === undefined) return Duration.fromInput(input)
  throw new RangeError(`${option} has "${unknown}", which is no unit of a duration. Use ${unitNames.join(", ")}.`)
}

/**
 * Whole milliseconds of an option that must be above zero. `Infinity` stays. Throws a `RangeError` that names the
 * option.
 */
export const positiveMillis = (option: string, input: Duration.Input): number => {
  const duration = fromOption(option, input)
  const millis = duration._tag === "Some" ? Math.ceil(Duration.toMillis(duration.value)) : Number.NaN
  if (millis > 0) return millis
  throw new RangeError(`${option} must be a duration above zero, such as "30 seconds", but is ${String(input)}.`)
}

/** `positiveMillis` for an option that may also be zero. */
export const millisOrZero = (option: string, input: Duration.Input): number => {
  const duration = fromOption(option, input)
  return duration._tag === "Some" && Duration.isZero(duration.value) ? 0 : positiveMillis(option, input)
}

const units = new Map(
  Object.entries({
    millis: ["", "ms", "milli", "millis", "millisecond", "milliseconds"],
    seconds: ["s", "sec", "secs", "second", "seconds"],
    minutes: ["m", "min", "mins", "minute", "minutes"],
    hours: ["h", "hr", "hrs", "hour", "hours"],
    days: ["d", "day", "days"],
    weeks: ["w", "week", "weeks"]
  }).flatMap(([unit, spellings]) => spellings.map((spelling) => [spelling, unit]))
)

const isInUnits = (written: object): boolean =>
  Object.keys(written).length > 0 && Object.keys(written).every((key) => unitNames.includes(key))

/** The milliseconds of a duration as people write it, such as `"5s"`, or `undefined` if the value is not a duration. */
export const toMillis = (written: unknown): number | undefined => {
  if (Predicate.isNumber(written)) return written
  // Effect would read any other object as a duration of zero.
  if (Predicate.isObject(written) && !Duration.isDuration(written) && !isInUnits(written)) return undefined
  const [, amount, unit = ""] = /^\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*$/.exec(String(written).toLowerCase()) ?? []
  const input = Predicate.isString(written) ? `${amount} ${units.get(unit)}` : written
  return Option.getOrUndefined(Option.map(Duration.fromInput(input as Duration.Input), Duration.toMillis))
}

/** Milliseconds on a clock that never jumps. */
export const monotonicMillis = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

/** Whether a clock moves only when it is told to, and so stands still while the machine's own time moves on. */
export const standsStill = (clock: Clock.Clock): boolean => {
  const [first, began] = [clock.monotonicTimeNanosUnsafe(), performance.now()]
  for (let looks = 0; looks < 1_000_000 && performance.now() === began;) looks++
  return clock.monotonicTimeNanosUnsafe() === first
}
