import * as Duration from "effect/Duration"

/** A duration for messages: `250ms`, `3.2s`, `1m 30s`. */
export const formatMillis = (millis: number): string => {
  if (millis < 1000) return `${Math.round(millis)}ms`
  if (millis < 60_000) return `${Number((millis / 1000).toFixed(1))}s`
  return Duration.format(Duration.seconds(Math.round(millis / 1000)))
}

/** Whole milliseconds of an option that must be above zero. `Infinity` stays. Throws a `RangeError` naming it. */
export const positiveMillis = (option: string, input: Duration.Input): number => {
  const duration = Duration.fromInput(input)
  const millis = duration._tag === "Some" ? Math.ceil(Duration.toMillis(duration.value)) : Number.NaN
  if (millis > 0) return millis
  throw new RangeError(`${option} must be a duration above zero, such as "30 seconds", but is ${String(input)}.`)
}

/** `positiveMillis` for an option that may also be zero. */
export const millisOrZero = (option: string, input: Duration.Input): number => {
  const duration = Duration.fromInput(input)
  return duration._tag === "Some" && Duration.isZero(duration.value) ? 0 : positiveMillis(option, input)
}
