// Tells a scroll, which gives new rows for the same token, from a loop. Pages are compared by their rows, which are the
// lists in their JSON, because other fields such as a time or a request id can differ between two copies of one page.
import { identity } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { shortHash } from "../../internal/ids.ts"
import { fromContent } from "../content.ts"
import type { StoredReply } from "./definitions.ts"
import { parseJson } from "./integers.ts"

/** What a page holds. */
export interface PageContent {
  /** The digest of the page's rows, or of its body if the body has no list. */
  readonly digest: string
  /** The digest of the body, if the page has lists and all of them are empty. */
  readonly ifEmpty?: string
}

/** The lists in some JSON, except HAL's and JSON:API's links, which change on an empty page too. */
const listsIn = (json: unknown): Array<ReadonlyArray<unknown>> => {
  if (Array.isArray(json)) return [json]
  if (!Predicate.isObject(json)) return []
  return Object.entries(json).flatMap(([name, value]) => (/^_?links$/.test(name) ? [] : listsIn(value)))
}

/** What a reply holds. `tokens` are the values that lead to the next page, which are no content. */
export const contentOf = ({ body }: StoredReply, tokens: ReadonlyArray<unknown>): PageContent => {
  const sent = body === undefined ? "[]" : fromContent(body)
  const json = Predicate.isString(sent) ? Result.getOrUndefined(Result.try(() => parseJson(sent, identity))) : undefined
  if (!Predicate.isObjectKeyword(json)) return { digest: shortHash(sent) }
  const lists = listsIn(json)
  if (lists.length === 0)
    return { digest: shortHash(JSON.stringify(json, (_, value: unknown) => (tokens.includes(value) ? null : value))) }
  const rows = lists.filter((list) => list.length > 0)
  return { digest: shortHash(JSON.stringify(rows)), ...(rows.length === 0 && { ifEmpty: shortHash(sent) }) }
}

/** The pages that one Stream has given. */
export class PageHistory {
  /** How many pages in a row have brought no new rows. */
  emptyPages = 0
  readonly #digests = new Set<string>()
  readonly #steps = new Set<string>()

  /** Adds a page. Gives `false` if the same page has led to the same `next` before, which is a loop. */
  add({ digest, ifEmpty }: PageContent, next: string): boolean {
    const isNew = ifEmpty === undefined && !this.#digests.has(digest)
    this.emptyPages = isNew ? 0 : this.emptyPages + 1
    if (isNew) this.#digests.add(digest)
    // A scroll may give the same empty page again after some rows.
    const step = shortHash(`${ifEmpty === undefined ? digest : `${ifEmpty} ${this.#digests.size}`} ${next}`)
    if (this.#steps.has(step)) return false
    this.#steps.add(step)
    return true
  }
}
