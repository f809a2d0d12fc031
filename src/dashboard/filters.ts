// The filters of a listing: in an address, as a form, and in words.
import * as Effect from "effect/Effect"
import { corrected } from "../diagnosis/spelling.ts"
import { toMillis } from "../internal/duration.ts"
import { normaliseCode } from "../policy/fields.ts"
import { defined } from "../internal/options.ts"
import { type EndFilter, toEndListing } from "../runtime/contract/bulk.ts"
import { type CountOptions, type ListOptions, type Status, statuses } from "../runtime/contract/views.ts"
import type { Labels } from "../runtime/model/labels.ts"
import { type Content, type Html, markup } from "./html.ts"
import type { Reading } from "./layout.ts"
import { address, link } from "./links.ts"

/** The parameters, in the order of the form. */
const names = {
  idContains: "Id contains",
  idPrefix: "Id starts with",
  status: "Status",
  workflow: "Workflow",
  taskList: "Task list",
  waitingOn: "Waiting on",
  activity: "Failing activity",
  code: "Error code",
  ownCode: "Own error",
  dismissed: "Dismissed",
  failedWithin: "Failed within",
  label: "Label",
  within: "Started within",
  since: "Started since",
  until: "Started before"
} as const
type Name = keyof typeof names

const all = Object.keys(names) as Array<Name>

/** The parameters of a query that filter. What is typed or pasted may have spaces around it. */
export const filtersIn = (query: URLSearchParams): URLSearchParams =>
  new URLSearchParams(
    all.flatMap((name) =>
      query
        .getAll(name)
        .slice(0, name === "label" ? Infinity : 1)
        .map((value) => [name, name === "idContains" || name === "label" ? value.trim() : value])
        .filter(([, value]) => value !== "")
    )
  )

const trim = (text: string): string => text.trim()

/** The corrections to try in turn for a filter value that no run has, such as `"Order "` or `503`. */
const spellings = {
  idPrefix: [trim],
  workflow: [trim],
  taskList: [trim],
  waitingOn: [trim],
  activity: [trim],
  ownCode: [trim],
  code: [trim, normaliseCode]
} as const

/** Corrects the spelling of the filters that an operator has typed. */
export const asMeant = Effect.fnUntraced(function* (typed: URLSearchParams): Reading<URLSearchParams> {
  const meant = new URLSearchParams(typed)
  for (const [name, corrections] of Object.entries(spellings))
    for (const correct of corrections) meant.set(name, yield* corrected(name, meant.get(name) ?? "", correct))
  return filtersIn(meant)
})

const toLabels = (texts: ReadonlyArray<string>): Labels => {
  const labels = new Map<string, string>()
  for (const text of texts) {
    const [, name, value] = /^([^=]+?)\s*=\s*(.+)$/s.exec(text) ?? []
    if (name === undefined) throw new RangeError(`A label must be NAME=VALUE, such as tenant=acme, but is "${text}".`)
    if ((labels.get(name) ?? value) !== value) throw new RangeError(`The label "${name}" is given twice.`)
    labels.set(name, value!)
  }
  return Object.fromEntries(labels)
}

const booleans = ["true", "false"]

/** The listing that some filters ask for. Throws a `RangeError` on an invalid filter. */
export const toListOptions = (filters: URLSearchParams, now: number): ListOptions => {
  const { dismissed, failedWithin, label: _, since, status, within, ...texts } = Object.fromEntries(filters)
  const ago = (name: Name, duration: string | undefined): number | undefined => {
    if (duration === undefined) return undefined
    const age = toMillis(duration)
    if (age === undefined) throw new RangeError(`${name} must be a duration, such as 2 hours, but is "${duration}".`)
    return Math.max(0, now - age)
  }
  if (since !== undefined && within !== undefined) throw new RangeError("Give since or within, and not both.")
  if (dismissed !== undefined && !booleans.includes(dismissed))
    throw new RangeError(`dismissed must be true or false, but is "${dismissed}".`)
  const isRetrying = status === "retrying"
  return {
    ...texts,
    ...(dismissed !== undefined && { dismissed: dismissed === "true" }),
    status: isRetrying ? "running" : (status as Status | undefined),
    labels: toLabels(filters.getAll("label")),
    since: since ?? ago("within", within),
    failedSince: ago("failedWithin", failedWithin) ?? (isRetrying ? 0 : undefined)
  }
}

/**
 * The listing of the runs that some filters would end. Throws a `RangeError` if the filters match every run, or ask for
 * ended runs.
 */
export const toEndOptions = (filters: URLSearchParams, now: number): CountOptions =>
  toEndListing("this action", defined(toListOptions(filters, now)) as EndFilter)

/** Some filters as a sentence. */
export const filtersInWords = (filters: URLSearchParams): string =>
  `Filter: ${Array.from(filters, ([name, value]) => `${names[name as Name].toLowerCase()} "${value}"`).join(", ") || "none"}.`

const durations = ["1 hour", "1 day", "7 days"]
const choices: Partial<Record<Name, ReadonlyArray<string>>> = {
  status: statuses.flatMap((status) => (status === "running" ? [status, "retrying"] : status)),
  dismissed: booleans,
  within: durations,
  failedWithin: durations
}

/** The fields that only links lead to. */
const rare: ReadonlyArray<Name> = ["idPrefix", "waitingOn", "ownCode", "dismissed", "failedWithin", "since", "until"]

/** Values to offer for some fields. */
export type Offers = Partial<Record<Name, ReadonlyArray<string>>>

const field = (name: Name, value: string, offered: ReadonlyArray<string> | undefined): Html => {
  const option = (text: string): Html =>
    markup`<option value="${text}" ${text === value && "selected"}>${text || "any"}</option>`
  const control = choices[name]
    ? markup`<select name="${name}">${[...new Set(["", ...choices[name], value])].map(option)}</select>`
    : markup`<input name="${name}" value="${value}" list="${name}-offers" placeholder="${name === "label" && "name=value"}">`
  const offers =
    offered &&
    markup`<datalist id="${name}-offers">${offered.map((text) => markup`<option value="${text}">`)}</datalist>`
  return markup`<label>${names[name]}${control}</label>${offers}`
}

/**
 * The form of the filters. A rare field is shown only while it is in use, and there is always an empty field for a
 * label.
 */
export const filterForm = (filters: URLSearchParams, offers: Offers): Html => {
  const fieldsOf = (name: Name): Content => {
    const given = filters.getAll(name)
    const hasFreeField = name === "label" || (given.length === 0 && !rare.includes(name))
    return [...given, ...(hasFreeField ? [""] : [])].map((value) => field(name, value, offers[name]))
  }
  return markup`<form id="filters" action="./" autocomplete="off">${all.map(fieldsOf)}
    <span><button>Filter</button> ${filters.size > 0 && link(address(""), "Clear")}</span></form>`
}
