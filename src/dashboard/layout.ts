// What a page is, and the document around it.
import * as Effect from "effect/Effect"
import type { Engine } from "../runtime/contract/service.ts"
import type { StoreError, WorkflowError } from "../runtime/model/WorkflowError.ts"
import { type Content, type Html, markup } from "./html.ts"
import { address } from "./links.ts"

/** What a page is made from. */
export interface PageRequest {
  /** The query, without its empty parameters. */
  readonly query: URLSearchParams
  /** Whether actions are offered. */
  readonly actions: boolean
}

/** What a route gives. */
export interface Page {
  readonly title: string
  readonly body: Content
  /** The HTTP status, 200 by default. */
  readonly status?: number
  /**
   * `false` if the page does not refresh itself, or the address from which it refreshes if that differs from its own
   * address.
   */
  readonly live?: string | false
}

/** A read of the engine for a page. It throws a `RangeError` on a bad parameter. */
export type Read<A> = Effect.Effect<A, StoreError | WorkflowError, Engine>

/** The return type of a generator that makes a `Read`. */
export type Reading<A> = Effect.fn.Return<A, StoreError | WorkflowError, Engine>

/** Reads something else if a read throws a `RangeError`. */
export const onBadInput = <A>(read: Read<A>, instead: (message: string) => Read<A>): Read<A> =>
  Effect.catchDefect(read, (defect) => (defect instanceof RangeError ? instead(defect.message) : Effect.die(defect)))

const sections = {
  "": "Runs",
  "task-lists": "Task lists",
  retries: "Retries",
  schedules: "Schedules",
  watches: "Watches"
}

/** A whole document. `base` leads to the folder of the pages, if the document's own address is not in that folder. */
export const layout = (
  path: string,
  base: string | undefined,
  { body, live = "", title }: Page
): Html => markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
${base !== undefined && markup`<base href="${base}">`}<title>${title} · pulse</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="./style.css">
${live !== false && markup`<script type="module" src="./refresh.js"></script>`}</head>
<body><nav><strong>pulse</strong>${Object.entries(sections).map(
  ([page, name]) =>
    markup`<a href="${address(page)}" aria-current="${`/${page}` === path ? "page" : "false"}">${name}</a>`
)}</nav>
<main ${live !== false && markup`data-live="${live}"`}><h1>${title}</h1>${body}</main><p id="stale" hidden></p></body></html>`
