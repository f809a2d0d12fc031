// The pieces that pages are made of.
import { utc } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import type { Finding } from "../runtime/findings/Finding.ts"
import { type Content, type Html, markup } from "./html.ts"
import { withRunLinks } from "./links.ts"

/** A card with a heading. With a `tone`, such as a status, it has an edge of that colour. */
export const section = (id: string, heading: Content, body: Content, tone?: string): Html =>
  markup`<section id="${id}" class="${tone && `alert ${tone}`}">${heading !== "" && markup`<h2>${heading}</h2>`}${body}</section>`

/** A paragraph. */
export const paragraph = (text: Content): Html => markup`<p>${text}</p>`

/** A paragraph of lesser weight. */
export const note = (text: Content): Html => markup`<p class="muted">${text}</p>`

/** Text that stays on one line. */
export const short = (text: Content): Html => markup`<span class="short">${text}</span>`

/** Links or buttons in a row, unless there are none. */
export const buttons = (all: ReadonlyArray<Html | false | undefined>): Content =>
  all.some(Boolean) && markup`<div class="buttons">${all}</div>`

/** A status or a state, in its colour. */
export const badge = (status: string): Html => markup`<span class="badge ${status}">${status}</span>`

/** How long ago a time was. */
export const ago = (time: number, now: number): Html =>
  markup`<span class="short muted">(${formatMillis(Math.round(Math.max(0, now - time) / 1000) * 1000)} ago)</span>`

/** A time, and how long ago it was. */
export const timeAgo = (time: number, now: number): Html => markup`${short(utc(time))} ${ago(time, now)}`

/** A row of a table. */
export interface Row {
  readonly id: string
  readonly cells: ReadonlyArray<Content>
}

/** A table, or a sentence in its place if it has no rows. Cells beyond its head are left out. */
export const table = (head: ReadonlyArray<string>, rows: ReadonlyArray<Row>, empty = ""): Content => {
  const row = ({ cells, id }: Row): Html =>
    markup`<tr id="${id}">${head.map((name, index) => markup`<td data-label="${name}">${cells[index]}</td>`)}</tr>`
  return rows.length === 0
    ? empty !== "" && note(empty)
    : markup`<table><thead><tr>${head.map((name) => markup`<th>${name}</th>`)}</tr></thead><tbody>${rows.map(row)}</tbody></table>`
}

/** Shows the first `most` items, with the rest folded away. */
export const folded = <A>(all: ReadonlyArray<A>, most: number, show: (some: ReadonlyArray<A>) => Content): Content => [
  show(all.slice(0, most)),
  all.length > most && markup`<details><summary>${all.length - most} more</summary>${show(all.slice(most))}</details>`
]

/** Findings, each with its evidence and its fix. */
export const findingCards = (findings: ReadonlyArray<Finding>): Content =>
  findings.map(
    ({ cause, evidence, fix, runs }) =>
      markup`<article class="finding"><h3>${cause}</h3><p>${withRunLinks(evidence, runs)}</p><p><b>Fix:</b> ${fix}</p></article>`
  )

/** Explains the colours of a picture. Each key is a class. */
export const legend = (entries: Readonly<Record<string, string>>): Html =>
  markup`<p class="legend">${Object.entries(entries).map(
    ([kind, name]) =>
      markup`<span><svg width="12" height="12"><rect class="${kind}" width="12" height="12" rx="2"/></svg>${name}</span>`
  )}</p>`
