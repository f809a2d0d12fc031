// Reads cron expressions as people write them, on top of Effect's `Cron`. Times are milliseconds since the epoch.
import * as Cron from "effect/Cron"
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import * as Result from "effect/Result"

const nicknames: Readonly<Record<string, string>> = {
  "@yearly": "0 0 1 1 *",
  "@annually": "0 0 1 1 *",
  "@monthly": "0 0 1 * *",
  "@weekly": "0 0 * * 0",
  "@daily": "0 0 * * *",
  "@midnight": "0 0 * * *",
  "@hourly": "0 * * * *"
}

const weekdays = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]

/** Rewrites a range of weekdays that passes the end of the week, such as `SAT-SUN` or `FRI-MON`, as a list. */
const unwrap = (item: string): string => {
  const [, first, last, step = "1"] = /^(\w+)-(\w+)(?:\/([1-7]))?$/.exec(item) ?? []
  const [from, to] = [first, last].map((day = "") => (/^[0-7]$/.test(day) ? Number(day) : weekdays.indexOf(day))) as [
    number,
    number
  ]
  if (to < 0 || from <= to) return item
  const days = Array.from({ length: to + 8 - from }, (_, index) => (from + index) % 7)
  return days.filter((_, index) => index % Number(step) === 0).join()
}

/** An expression that `Cron` reads. For `L` and `#`, only some of its days count. */
interface Part {
  readonly text: string
  readonly isOnDay?: ((time: DateTime.Zoned) => boolean) | undefined
}

const isLastDay = (time: DateTime.Zoned): boolean =>
  new Date(DateTime.toDate(time).getTime() + 86_400_000).getUTCDate() === 1

/** A weekday with its number in the month, such as `MON#2`. */
const nthWeekday = /^([a-z]{3}|[0-7])#([1-5])$/

/** Throws what `invalid` gives for a form that `Cron` might misread. */
const partsOf = (expression: string, invalid: (problem: string) => RangeError): Array<Part> => {
  if (/\d[LW]\b|\bL[-W]/i.test(expression))
    throw invalid('"W" is not supported, and "L" only by itself, as the last day of the month')
  const written = expression.trim().toLowerCase()
  const fields = (nicknames[written] ?? written).split(/\s+/)
  if (fields.length < 5) return [{ text: written }]
  const [days, months, weekday] = fields.splice(-3).map((field) => (field === "?" ? "*" : field)) as [
    string,
    string,
    string
  ]
  const part = (day: string, ofWeek: string, isOnDay?: Part["isOnDay"]): Part => ({
    text: [...fields, day, months, ofWeek.split(",").map(unwrap).join()].join(" "),
    isOnDay
  })
  const [allDays, allWeekdays] = [days.split(","), weekday.split(",")]
  const plainDays = allDays.filter((day) => day !== "l")
  const plainWeekdays = allWeekdays.filter((day) => !nthWeekday.test(day))
  const nths = allWeekdays.flatMap((day) => {
    const [, name, nth] = nthWeekday.exec(day) ?? []
    return name ? part("*", name, (time) => Math.ceil(DateTime.getPart(time, "day") / 7) === Number(nth)) : []
  })
  if (written.split("#").length - 1 > nths.length || (nths.length > 0 && /^\*./.test(days)))
    throw invalid('"#" follows one weekday and has a number from 1 to 5, as in MON#2, and the day then has no step')
  const special = plainDays.length < allDays.length ? [part("28-31", "*", isLastDay), ...nths] : nths
  // As in any cron, a day matches by either field if both fields are restricted.
  const [day, ofWeek] = [plainDays, plainWeekdays].map((all) => (all.length > 0 ? all.join() : "*")) as [string, string]
  return special.length > 0 && day === "*" && ofWeek === "*" ? special : [...special, part(day, ofWeek)]
}

/** Gives the first matching time after the given time, or `Infinity` if there is none. */
export type Next = (time: number) => number

const search = (cron: Cron.Cron, time: number): number =>
  Result.getOrElse(
    Result.try(() => Cron.next(cron, time).getTime()),
    () => Infinity
  )

const hours = 3_600_000

/**
 * When clocks go back, a daily time ticks once and an hourly time goes on ticking. When clocks go forward, each time in
 * the gap ticks.
 */
const nextOf = ({ isOnDay, text }: Part, parsed: Cron.Cron): Next => {
  const timeZone = Option.getOrThrow(parsed.tz)
  const cron = parsed.hours.size % 24 === 0 ? Cron.parseUnsafe(text, timeZone, { onDstOverlap: "both" }) : parsed
  const zoned = (time: number): DateTime.Zoned => DateTime.makeZonedUnsafe(time, { timeZone })
  const offsetAt = (time: number): number => DateTime.zonedOffset(zoned(time))
  /** Once the gap has begun, `Cron` no longer finds the times in it, so the UTC offset from before the gap is used. */
  const inGap = (time: number): number => {
    const before = offsetAt(time - 3 * hours)
    const gap = offsetAt(time) - before
    const found = gap > 0 ? search(Cron.parseUnsafe(text, DateTime.zoneMakeOffset(before)), time) : Infinity
    return found - time < gap && offsetAt(found - gap) === before ? found : Infinity
  }
  /**
   * The UTC offset from before a gap, if a time may have been moved out of that gap, and so perhaps to the next day.
   */
  const clockBefore = (time: number): DateTime.TimeZone | undefined => {
    const before = offsetAt(time - 3 * hours)
    const gap = offsetAt(time) - before
    return gap > 0 && offsetAt(time - gap) === before ? DateTime.zoneMakeOffset(before) : undefined
  }
  /** The end of a time's day, or a little earlier if the clocks go forward by then. */
  const endOfDay = (time: number): number => {
    const end = (Math.floor((time + offsetAt(time)) / (24 * hours)) + 1) * 24 * hours - offsetAt(time) - 1
    return Math.max(time, end - Math.max(0, offsetAt(end) - offsetAt(time)))
  }
  return (after) => {
    for (let time = after; ;) {
      const found = Math.min(search(cron, time), inGap(time))
      if (!isOnDay || found === Infinity) return found
      const before = clockBefore(found)
      const countsIn = (zone: DateTime.TimeZone): boolean =>
        isOnDay(DateTime.makeZonedUnsafe(found, { timeZone: zone })) && Cron.match(Cron.parseUnsafe(text, zone), found)
      if (before ? [before, timeZone].some(countsIn) : isOnDay(zoned(found))) return found
      time = before ? found : endOfDay(found)
    }
  }
}

/**
 * Parses an expression for a time zone. Throws a `RangeError` if either is invalid, or if the expression never matches.
 */
export const parse = (expression: string, timeZone: string): Next => {
  const invalid = (problem: string): RangeError =>
    new RangeError(`${problem}: cron is ${JSON.stringify(expression)}, and timeZone is ${JSON.stringify(timeZone)}.`)
  const parts = partsOf(expression, invalid).map((part) =>
    nextOf(
      part,
      Result.getOrThrowWith(Cron.parse(part.text, timeZone), ({ message }) =>
        invalid(`${message}. The fields are minute, hour, day, month and weekday, as in "0 9 * * MON-FRI"`)
      )
    )
  )
  return (time) => {
    const found = Math.min(...parts.map((next) => next(time)))
    if (found === Infinity) throw invalid("The expression never matches, since no such day exists")
    return found
  }
}

/** The last matching time up to `now`. `first` must be a matching time. */
export const latest = (next: Next, first: number, now: number): number => {
  let time = first
  for (let back = 1000; now - back > first && time === first; back *= 2) {
    const found = next(now - back)
    if (found <= now) time = found
  }
  for (let following = next(time); following <= now; following = next(time)) time = following
  return time
}
