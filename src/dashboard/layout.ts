// What all pages share.
import type { Finding } from "../runtime/findings/Finding.ts"
import { type Content, type Html, markup } from "./html.ts"

/** What a route gives. */
export interface Page {
  readonly title: string
  /** Stays as it is when the page refreshes itself, so that nobody's typing is lost. */
  readonly controls?: Content
  readonly body: Content
}

const sections = { "/": "Runs", "/task-lists": "Task lists", "/retries": "Retries", "/schedules": "Schedules" }

/** A whole document. */
export const layout = (path: string, { body, controls, title }: Page): Html => markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · pulse</title><link rel="icon" href="data:,"><link rel="stylesheet" href="/style.css">
<script src="/refresh.js" defer></script></head>
<body><nav><strong>pulse</strong>${Object.entries(sections).map(
  ([href, name]) => markup`<a href="${href}" aria-current="${href === path ? "page" : "false"}">${name}</a>`
)}<span id="stale" hidden>Not up to date: the dashboard does not answer.</span></nav>
<header><h1>${title}</h1>${controls}</header><main>${body}</main></body></html>`

/** A status or a state, in its colour. */
export const badge = (status: string): Html => markup`<span class="badge ${status}">${status}</span>`

/** Findings, each with its evidence and its fix. */
export const findingCards = (findings: ReadonlyArray<Finding>): Content =>
  findings.map(
    ({ cause, evidence, fix }) =>
      markup`<article class="finding"><h3>${cause}</h3><p>${evidence}</p><p><b>Fix:</b> ${fix}</p></article>`
  )

/** Explains the colours of a picture. Each key is a class. */
export const legend = (entries: Readonly<Record<string, string>>): Html =>
  markup`<p class="legend">${Object.entries(entries).map(
    ([kind, name]) =>
      markup`<span><svg width="12" height="12"><rect class="${kind}" width="12" height="12" rx="2"/></svg>${name}</span>`
  )}</p>`
