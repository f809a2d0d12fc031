// The filters of a listing: in an address, as a form, and in words.
import { toMillis } from "../internal/duration.ts"
import { type ListOptions, type Status, statuses } from "../runtime/contract/views.ts"
import type { Labels } from "../runtime/model/labels.ts"
import { type Content, type Html, markup } from "./html.ts"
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
  label: "Label",
  within: "Started within"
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

/** The listing that some filters ask for. Throws a `RangeError` on one that is invalid. */
export const toListOptions = (
  filters: URLSearchParams,
  now: number
): ListOptions & { readonly status: Status | undefined } => {
  const { label: _, status, within, ...texts } = Object.fromEntries(filters)
  const age = toMillis(within)
  if (within !== undefined && age === undefined)
    throw new RangeError(`within must be a duration, such as 2 hours, but is "${within}".`)
  return {
    ...texts,
    status: status as Status | undefined,
    labels: toLabels(filters.getAll("label")),
    since: age === undefined ? undefined : Math.max(0, now - age)
  }
}

/** Some filters in words. */
export const filtersInWords = (filters: URLSearchParams): string =>
  Array.from(filters, ([name, value]) => `${names[name as Name].toLowerCase()} "${value}"`).join(", ") || "no filter"

const choices: Partial<Record<Name, ReadonlyArray<string>>> = {
  status: statuses,
  within: ["1 hour", "1 day", "7 days"]
}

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

/** The form. A field that only links lead to is there while it is in use, and there is always a free one for a label. */
export const filterForm = (filters: URLSearchParams, offers: Offers): Html => {
  const fieldsOf = (name: Name): Content => {
    const given = filters.getAll(name)
    const hasFreeField = name === "label" || (given.length === 0 && name !== "idPrefix" && name !== "waitingOn")
    return [...given, ...(hasFreeField ? [""] : [])].map((value) => field(name, value, offers[name]))
  }
  return markup`<form id="filters" action="./" autocomplete="off">${all.map(fieldsOf)}
    <span><button>Filter</button> ${filters.size > 0 && link(address(""), "Clear")}</span></form>`
}
