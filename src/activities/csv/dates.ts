// Dates as people and spreadsheets write them. `new Date` would guess the order, roll February 30 over and use the worker's zone.
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import { Problem } from "./errors.ts"
import type { ParseOptions } from "./options.ts"

const months = "january february march april may june july august september october november december".split(" ")
const monthOf = (name: string): number => months.findIndex((month) => month.startsWith(name.toLowerCase())) + 1

type Day = readonly [year: number, month: number, day: number]

const readDay = (text: string, order: ParseOptions["dateOrder"]): Day | Problem => {
  let match = /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$/.exec(text) ?? /^((?:19|20)\d\d)(\d\d)(\d\d)$/.exec(text)
  // Eight digits may also be a day and a month before a year, but then the year's first two digits would be no month.
  if (match) return [Number(match[1]), Number(match[2]), Number(match[3])]
  if ((match = /^(\d\d?)\.?[- ]?([a-z]{3,9})\.?,?[- ]?(\d{4})$/i.exec(text)))
    return [Number(match[3]), monthOf(match[2]!), Number(match[1])]
  if ((match = /^([a-z]{3,9})\.? (\d\d?),? (\d{4})$/i.exec(text)))
    return [Number(match[3]), monthOf(match[1]!), Number(match[2])]
  if ((match = /^(\d\d?)[-/.](\d\d?)[-/.](\d{4})$/.exec(text))) {
    const [first, second, year] = [Number(match[1]), Number(match[2]), Number(match[3])]
    if (order === undefined && first !== second && first <= 12 && second <= 12)
      return new Problem('is ambiguous: the day or the month may come first. Set dateOrder to "DMY" or "MDY".')
    return (order === undefined ? first > 12 : order === "DMY") ? [year, second, first] : [year, first, second]
  }
  return new Problem(
    /^\d{5}([.,]\d+)?$/.test(text)
      ? "is not a date, and may be a spreadsheet's serial number. Export the column as dates."
      : "is not a date with a year of four digits, such as 2026-01-31."
  )
}

const withTime =
  /^(.+?)(?:T|,? +)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)? ?([ap]m)? ?(Z|UTC|GMT|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)?$/i

const midnightOf = (text: string, order: ParseOptions["dateOrder"]): number | Problem => {
  const parts = readDay(text, order)
  if (parts instanceof Problem) return parts
  const [year, month, day] = parts
  const date = new Date(0)
  date.setUTCFullYear(year, month - 1, day)
  if (date.getUTCMonth() === month - 1 && date.getUTCDate() === day) return date.getTime()
  return new Problem(`is not a day of the calendar${order === undefined ? "" : ` with dateOrder set to "${order}"`}.`)
}

const offsetMillis = (zone: string): number => {
  const [, sign, hours = 0, minutes = 0] = /^([+-])(\d\d):?(\d\d)?$/.exec(zone) ?? []
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000
}

/** Gives the milliseconds since 1970 of a date, which may have a time. */
export const readDate = (cell: string, { dateOrder, timeZone }: ParseOptions): number | Problem => {
  const time = cell.includes(":") ? withTime.exec(cell.replace(/\s/g, " ")) : null
  if (time === null) return midnightOf(cell, dateOrder)
  const [, day, hour, minute, second = 0, fraction = "", half, zone] = time
  const midnight = midnightOf(day!, dateOrder)
  if (midnight instanceof Problem) return midnight
  if (Number(hour) > (half === undefined ? 23 : 12)) return new Problem("is not a time of day.")
  const hours = half === undefined ? Number(hour) : (Number(hour) % 12) + (half.toLowerCase() === "pm" ? 12 : 0)
  const millis = Number(fraction.padEnd(3, "0").slice(0, 3))
  const onClock = midnight + ((hours * 60 + Number(minute)) * 60 + Number(second)) * 1000 + millis
  if (zone !== undefined) return onClock - offsetMillis(zone)
  if (timeZone === undefined) return new Problem('states no time zone. Set timeZone, as to "UTC" or "Europe/Berlin".')
  return Option.match(DateTime.makeZoned(onClock, { timeZone, adjustForTimeZone: true, disambiguation: "reject" }), {
    onSome: DateTime.toEpochMillis,
    onNone: () => new Problem(`comes twice or never in ${timeZone}, whose clocks change then. It needs an offset.`)
  })
}
