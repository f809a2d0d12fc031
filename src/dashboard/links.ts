// Addresses. All are relative, and all pages are in one folder, so the dashboard works under any path.
import { shortHash } from "../internal/ids.ts"
import { type Content, type Html, markup } from "./html.ts"

/** Parameters to set.  */
export type Query = Readonly<Record<string, string | number>>

/** The address of a page, with the parameters of `kept` that are not replaced. */
export const address = (page: string, parameters: Query = {}, kept?: URLSearchParams): string => {
  const query = new URLSearchParams(kept)
  for (const [name, value] of Object.entries(parameters)) query.set(name, String(value))
  return `./${page}${query.size > 0 ? `?${query}` : ""}`
}

/**
 * The id of the element that shows something. A refresh uses the id to find the element again, and leaves the element
 * in place.
 */
export const idFor = (...names: ReadonlyArray<string>): string => `id-${shortHash(names.join("\n"))}`

/** A link. */
export const link = (href: string, text: Content): Html => markup`<a href="${href}">${text}</a>`

/** A link that leads to an action's preview. */
export const button = (href: string, text: string): Html => markup`<a class="button" href="${href}">${text}</a>`

/** The address of a run. Its id goes in the query, where `..` and `/` mean nothing. */
export const runAddress = (id: string): string => address("run", { id })

/** A link to a run. */
export const runLink = (id: string, text: Content = id): Html => link(runAddress(id), text)

/** A link to the runs that match a filter. */
export const runsLink = (filter: Query, text: Content): Html => link(address("", filter), text)

/** The address of a task list's card, which is there even if the list has no worker and no work. */
export const taskListAddress = (name: string): string => `${address("task-lists", { name })}#${idFor(name)}`

/** A text in which each of these ids is a link, wherever it stands in quotes. */
export const withRunLinks = (text: string, [id, ...others]: ReadonlyArray<string> = []): Content =>
  id === undefined
    ? text
    : text.split(`"${id}"`).map((part, index) => [index > 0 && markup`"${runLink(id)}"`, withRunLinks(part, others)])
