// Refuses a new schedule that its author may have meant another way. A stored schedule keeps the meaning that it has.
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"

/** What people usually mean by an abbreviation. */
const places: Readonly<Record<string, string>> = {
  BST: "Europe/London",
  CET: "Europe/Berlin",
  CEST: "Europe/Berlin",
  EST: "America/New_York",
  EDT: "America/New_York",
  CST: "America/Chicago",
  CDT: "America/Chicago",
  MST: "America/Denver",
  MDT: "America/Denver",
  PST: "America/Los_Angeles",
  PDT: "America/Los_Angeles",
  IST: "Asia/Kolkata",
  JST: "Asia/Tokyo",
  AEST: "Australia/Sydney"
}

/** What is wrong with a time zone's name, if it is unknown or an abbreviation. `BST` would be read as Bangladesh. */
export const timeZoneProblem = (timeZone: string): string | undefined => {
  if (!/^([a-z]{3}|[a-z]{3}t)$/i.test(timeZone) || /^(utc|gmt|uct)$/i.test(timeZone))
    return Option.isSome(DateTime.zoneFromString(timeZone))
      ? undefined
      : `Invalid time zone "${timeZone}". Name the zone by its place, as in "Europe/Berlin".`
  const place = places[timeZone.toUpperCase()] ?? "Europe/London"
  return `timeZone "${timeZone}" is an abbreviation, which may stand for several zones or miss daylight saving time. Name the zone by its place, as in "${place}".`
}

/** AWS and Quartz count the weekdays from 1, and Unix from 0. */
const weekdaysFromOne = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]

const byName = (weekday: string): string =>
  weekday.replace(/(?<![/#\d])[1-7](?!\d)/g, (day) => weekdaysFromOne[Number(day) - 1]!)

/** Rewrites the fields of an AWS or Quartz expression, up to the weekday, in our dialect. */
const inOurDialect = (fields: ReadonlyArray<string>): string =>
  JSON.stringify([...fields.slice(0, -1), byName(fields.at(-1)!)].join(" ").replaceAll("?", "*"))

/** The same time with seconds first, in a form that cannot be read as having a year. */
const withSeconds = (fields: ReadonlyArray<string>): string =>
  JSON.stringify((fields[0] === "0" ? fields.slice(1) : fields.with(5, "?")).join(" "))

const dialectProblem = (written: string): string | undefined => {
  const inAws = /^cron\((.*)\)$/i.exec(written)?.[1]
  const fields = (inAws ?? written).split(/\s+/)
  const [first = "", second = "", third, , fifth] = fields
  const last = fields.at(-1)!
  const noYear = last === "*" || last === "?" ? "" : " A schedule has no year, but takes from and until."
  if (fields.length === 7) {
    const ours = first === "0" ? fields.slice(1, 6) : fields.slice(0, 6)
    return `has seven fields, as in Quartz, whose last is a year. Write ${inOurDialect(ours)}.${noYear}`
  }
  if (fields.length === 6 && (inAws !== undefined || third === "?" || fifth === "?" || /^\d{4}/.test(last)))
    return `ends with a year, as in AWS, but here six fields begin with seconds. Write ${inOurDialect(fields.slice(0, 5))}.${noYear}`
  if (fields.includes("?") && byName(last) !== last)
    return `has a weekday by its number, and 1 is Sunday in AWS and Quartz but Monday here. Write its name, as in ${inOurDialect(fields)}.`
  const isTimeOfDay = /^[\d,]+$/.test(first) && /^\d/.test(second) && Number.parseInt(second) < 24
  if (fields.length === 6 && isTimeOfDay && third === "*" && last === "*")
    return `can be read two ways. If it begins with seconds, write ${withSeconds(fields)}. If it ends with a year, write ${JSON.stringify(fields.slice(0, 5).join(" "))}.`
  return undefined
}

/** What is wrong with a cron expression, if it is in the dialect of AWS or Quartz and could be misread here. */
export const cronProblem = (cron: string): string | undefined => {
  const problem = dialectProblem(cron.trim())
  return problem && `cron ${JSON.stringify(cron)} ${problem}`
}
